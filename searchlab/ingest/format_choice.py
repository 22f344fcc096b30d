"""Tell which format a file has, and call that format's reader."""

import logging
import re
import zipfile
from collections.abc import Iterator

from searchlab.errors import UnreadableError, UsageError
from searchlab.ingest.compression import GZIP_MAGIC
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.fields import Record, Wanted
from searchlab.ingest.formats import FORMATS, Format, imported
from searchlab.ingest.input_file import BINARY, InputFile, NotTextError, suffix_of
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.tables import typed_records

log = logging.getLogger(__name__)

MAX_DEPTH = 5  # of files within files

_USUAL = {name: row for name, row in FORMATS.items() if row.reader and not row.option}
_BY_SUFFIX = {suffix: row for row in FORMATS.values() for suffix in row.suffixes.split()}
# Records come first, since a collection of web pages starts much as a page does.
_WITH_HEAD = sorted((row for row in _USUAL.values() if row.head), key=lambda r: not r.has_records)
_ZIP_MAGIC = b"PK\3\4"
_SAVED_PAGES = ("", ".doc", ".xls")  # Under other names, a page is likely a program's template.
_OPENS_OVER_LINES = re.compile(r"\[|\{[ \t]*\n")
_SECOND_OBJECT = re.compile(r".*\}\s*\n\s*\ufeff?\{")


def optional_format(file: InputFile, options: ReaderOptions) -> Format | None:
    """The file's format if that needs an option. Raises NotTextError if the option is off."""
    for row in FORMATS.values():
        if row.option and row.match_magic(file.magic):
            if not row.is_enabled(options):
                cause = f"it is {row.description}, which only `update({row.option}=True)` reads"
                raise NotTextError(file.name, cause)
            return row
    named = _BY_SUFFIX.get(file.suffix)
    return named if named and named.option and named.is_enabled(options) else None


def choose_format(file: InputFile, read_as: str = "", records: bool = True) -> Format:
    """By the file's first bytes, its suffix and its first lines. Raises NotTextError.

    Without `records`, a text file of records is one document.
    """
    if read_as:
        if read_as not in _USUAL:
            raise UsageError(f"There is no format '{read_as}', only {', '.join(_USUAL)}.")
        return _USUAL[read_as]
    row = _by_bytes(file)
    if row and row.as_document and not records:
        row = FORMATS[row.as_document]
    if row and row.content != "text" and (records or not row.has_records):
        if row.content == "binary" and file.magic.startswith(GZIP_MAGIC):
            raise UnreadableError(file.name, "only text is read through gzip; unpack it first")
        return row
    if row and row.content == "binary" and b"\0" in file.magic:
        cure = "" if file.depth else ", which `update(records=True)` reads"
        raise NotTextError(file.name, f"it is {row.description}{cure}")
    head = _head(file)
    if not records:
        if row and not row.has_records:
            return row
        may_be_page = file.depth or file.suffix in _SAVED_PAGES
        return FORMATS["html" if may_be_page and re.match(FORMATS["html"].head, head) else "text"]
    if row and row.name in ("json", "jsonl"):  # Each is often saved under the other's name.
        is_lines = row.name == "jsonl" or _SECOND_OBJECT.match(head)
        return FORMATS["jsonl" if is_lines and not _OPENS_OVER_LINES.match(head) else "json"]
    return row or next((row for row in _WITH_HEAD if re.match(row.head, head)), FORMATS["text"])


def has_gained_reader(name: str, old_format: str) -> bool:
    """Whether a file was read as plain text, and its suffix now has a format of its own."""
    row = _BY_SUFFIX.get(suffix_of(name)) if old_format == "text" else None
    return row is not None and row.name in _USUAL and not row.has_records


def read_records(
    row: Format, file: InputFile, wanted: Wanted, options: ReaderOptions
) -> Iterator[Record]:
    if row.gives == "cells":
        with row.read(file, wanted, options) as table:
            yield from typed_records(table, wanted, options)
    else:
        yield from row.read(file, wanted, options)


def read_embedded(parent: InputFile, name: str, data: bytes) -> str:
    """The text of a file within a file. If it cannot be read, that is only a warning."""
    file = parent.embedded(name, data)
    try:
        if file.depth > MAX_DEPTH:
            raise UnreadableError(name, f"it lies within more than {MAX_DEPTH} files")
        found: Extracted = choose_format(file, records=False).read(file)
    except UnreadableError as error:
        log.warning("%s: %s is not read: %s.", parent.name, name, error.args[1])
        return ""
    return found.text if found.title in found.text else f"{found.title}\n{found.text}"


def _by_bytes(file: InputFile) -> Format | None:
    """What can be told before the file is decoded as text."""
    rows, named = _USUAL.values(), _BY_SUFFIX.get(file.suffix)
    return (
        next((row for row in rows if row.match_magic(file.magic)), None)
        or _by_members(file)
        or (named and _USUAL.get(named.name))
        or next((row for row in rows if row.sniffer and imported(row.sniffer)(file)), None)
    )


def _by_members(file: InputFile) -> Format | None:
    """Office files and books are all zip archives, and are often saved under another's name."""
    if not file.magic.startswith(_ZIP_MAGIC):
        return None
    try:
        with zipfile.ZipFile(file.raw) as archive:
            members = set(archive.namelist())
    except (zipfile.BadZipFile, OSError, RuntimeError, ValueError):  # Its reader will say so.
        return None
    rows = [_BY_SUFFIX.get(file.suffix), *_USUAL.values()]
    return next((row for row in rows if row and row.member and row.member in members), None)


def _head(file: InputFile) -> str:
    try:
        if file.magic.startswith(_ZIP_MAGIC):  # Text that is merely stored there passes for UTF-16.
            raise NotTextError(file.name, BINARY)
        return file.head
    except NotTextError:
        if (row := _BY_SUFFIX.get(file.suffix)) and not row.reader:
            raise NotTextError(file.name, f"it is {row.description}") from None
        raise
