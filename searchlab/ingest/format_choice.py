"""The table of formats, and which one a file has. A new reader is one file and one row here."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial

from searchlab.errors import UnreadableError, UsageError
from searchlab.ingest.compression import GZIP_MAGIC
from searchlab.ingest.extract.docx.docx_reader import read_docx
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.html.html_reader import read_html
from searchlab.ingest.extract.mail import read_mail
from searchlab.ingest.extract.pdf.pdf_reader import read_pdf
from searchlab.ingest.extract.plain import read_markdown, read_rst, read_text
from searchlab.ingest.extract.rtf import read_rtf
from searchlab.ingest.fields import Record, Wanted
from searchlab.ingest.input_file import BINARY, InputFile, NotTextError
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.delimited import read_delimited
from searchlab.ingest.records.json_values import read_json
from searchlab.ingest.records.jsonl import read_jsonl
from searchlab.ingest.records.parquet import read_parquet
from searchlab.ingest.records.smart import read_smart
from searchlab.ingest.records.sqlite import read_sqlite
from searchlab.ingest.records.trec import read_topics, read_trec
from searchlab.ingest.records.xlsx import read_xlsx

log = logging.getLogger(__name__)

MAX_DEPTH = 5  # of files within files


class UnreadFormatError(NotTextError):
    """A file that holds words, in a format that is not read. Its owner will want to know."""


def _read_embedded(parent: InputFile, name: str, data: bytes) -> str:
    file = parent.embedded(name, data)
    try:
        if file.depth > MAX_DEPTH:
            raise UnreadableError(name, f"it lies within more than {MAX_DEPTH} files")
        title, text, _ = EXTRACTORS[choose_format(file, records=False)](file)
    except UnreadableError as error:
        log.warning("%s: %s is not read: %s.", parent.name, name, error.args[1])
        return ""
    return f"{title}\n{text}" if title not in text else text


EXTRACTORS: dict[str, Callable[[InputFile], Extracted]] = {
    "text": read_text,
    "markdown": read_markdown,
    "rst": read_rst,
    "html": read_html,
    "pdf": read_pdf,
    "docx": partial(read_docx, read_embedded=_read_embedded),
    "rtf": read_rtf,
    "mail": partial(read_mail, read_embedded=_read_embedded),
}
RECORD_READERS: dict[str, Callable[[InputFile, Wanted, ReaderOptions], Iterator[Record]]] = {
    "jsonl": read_jsonl,
    "json": read_json,
    "csv": read_delimited,
    "tsv": read_delimited,
    "xlsx": read_xlsx,
    "parquet": read_parquet,
    "sqlite": read_sqlite,
    "trec": read_trec,
    "topics": read_topics,
    "smart": read_smart,
}
_BINARY = ("pdf", "docx", "xlsx", "parquet", "sqlite")
# Each asks for more than prose about the format would start with.
_BY_MAGIC = {
    "pdf": re.compile(rb"%PDF-\d\.\d\s*?(?:[\r\n]\s*%[\x80-\xff]|.*?\d\s+obj\b)", re.DOTALL),
    "sqlite": re.compile(rb"SQLite format 3\0"),
    "parquet": re.compile(rb"PAR1\x15"),
    "rtf": re.compile(rb"\s*\{\\rtf\d?\s*[\\{]"),
}
_BY_SUFFIX = {
    **{f".{name}": name for name in ("rst", "pdf", "docx", "csv", "tsv", "xlsx", "parquet")},
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".docm", ".dotx", ".dotm"), "docx"),
    **dict.fromkeys((".eml", ".emlx", ".mbox", ".mht", ".mhtml"), "mail"),
    ".json": "json",
    ".tab": "tsv",
    ".xlsm": "xlsx",
}
_HOLDS_RECORDS = {"xlsx": "a workbook", "parquet": "a Parquet table", "sqlite": "a SQLite database"}
_UNREAD = {
    ".doc": "it is an old Word file; save it as .docx",
    **dict.fromkeys((".odt", ".pages"), "it is an OpenDocument or Pages file; save it as .docx"),
    **dict.fromkeys((".ppt", ".pptx", ".odp"), "it is a presentation; save it as PDF"),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "it is a workbook; save it as .xlsx"),
    **dict.fromkeys((".msg", ".pst", ".ost"), "it is Outlook's mail; save each message as .eml"),
    **dict.fromkeys((".epub", ".mobi", ".djvu"), "it is an e-book; save it as PDF or text"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar"), "it is an archive; unpack it first"),
}
_HEADERS_WITHIN = 1 << 16
_HEADER = r"[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+"
_MAIL = re.compile(
    rf"From \S+ .*\d:\d\d.*+\n{_HEADER}"
    rf"|(?=(?:{_HEADER})*?(?:From|Message-ID|Date):)(?:{_HEADER})*?(?:MIME-Version|Content-Type):",
    re.IGNORECASE,
)
_PATCHES = (".patch", ".diff")  # git writes them as mail, but their lines matter.
_SAVED_PAGES = ("", ".doc", ".xls")  # Under other names, a page is likely a program's template.
_PROLOGUE = r"(?:<[^<>]*+>\s*+){0,3}?"
_BY_HEAD = {
    "smart": re.compile(r"\.I[ \t]+\S+\s*\n\.[A-Z]\s"),
    "trec": re.compile(_PROLOGUE + r"<DOC(?:\s[^<>]*+)?>(?s:.{0,2000}?)<DOCNO>", re.IGNORECASE),
    "topics": re.compile(_PROLOGUE + r"<top>|" + _PROLOGUE + r"<topic\s+number", re.IGNORECASE),
    "html": re.compile(r"<!DOCTYPE html|<html[\s>]", re.IGNORECASE),
    "jsonl": re.compile(r'\{[ \t]*"'),
    "json": re.compile(r'(?:\[\s*+)?\{\s*+"'),
}
_OPENS_OVER_LINES = re.compile(r"\[|\{[ \t]*\n")
_SECOND_OBJECT = re.compile(r".*\}\s*\n\s*\ufeff?\{")


def choose_format(file: InputFile, read_as: str = "", records: bool = True) -> str:
    """By the file's first bytes, its suffix and its first lines. Raises NotTextError."""
    if read_as and read_as not in EXTRACTORS | RECORD_READERS:
        known = ", ".join([*EXTRACTORS, *RECORD_READERS])
        raise UsageError(f"There is no format '{read_as}', only {known}.")
    if read_as:
        return read_as
    by_magic = (name for name, magic in _BY_MAGIC.items() if magic.match(file.magic))
    name = next(by_magic, None) or _BY_SUFFIX.get(file.suffix)
    if name in ("mail", "rtf"):  # These name their own encodings.
        return name
    if name is not None and name in _BINARY and (records or name in EXTRACTORS):
        if file.magic.startswith(GZIP_MAGIC):
            raise UnreadableError(file.name, "only text is read through gzip; unpack it first")
        return name
    if name in _HOLDS_RECORDS and b"\0" in file.magic:
        cure = "" if file.depth else ", which `index --records` reads"
        raise UnreadFormatError(file.name, f"it is {_HOLDS_RECORDS[name]}{cure}")
    if name is None and file.suffix not in _PATCHES and _starts_as_mail(file):
        return "mail"
    head = _head(file)
    if not records:
        is_page = (file.depth or file.suffix in _SAVED_PAGES) and _BY_HEAD["html"].match(head)
        return name if name in EXTRACTORS else "html" if is_page else "text"
    if name in ("json", "jsonl"):  # Each is often saved under the other's name.
        is_lines = _SECOND_OBJECT.match(head) if name == "json" else True
        return "jsonl" if is_lines and not _OPENS_OVER_LINES.match(head) else "json"
    by_head = (name for name, pattern in _BY_HEAD.items() if pattern.match(head))
    return name or next(by_head, "text")


def _starts_as_mail(file: InputFile) -> bool:
    """By its bytes, since each part of a message may have another encoding."""
    return bool(_MAIL.match(file.first_bytes(_HEADERS_WITHIN).decode("latin-1")))


def _head(file: InputFile) -> str:
    try:
        if file.magic.startswith(
            b"PK\3\4"
        ):  # Text that a ZIP file merely stores passes for UTF-16.
            raise NotTextError(file.name, BINARY)
        return file.head
    except NotTextError:
        if file.suffix in _UNREAD:
            raise UnreadFormatError(file.name, _UNREAD[file.suffix]) from None
        raise
