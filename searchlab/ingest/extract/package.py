"""A zip archive of XML parts, as Office files, OpenDocument files and EPUB books are."""

import posixpath
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers import expat

from searchlab.errors import UnreadableError
from searchlab.ingest.compression import check_expansion, open_zip
from searchlab.ingest.input_file import InputFile

MAX_PART_BYTES = 200_000_000
# A tag takes a hundred times more memory than its bytes, so tags have a limit of their own.
FREE_TAGS = 1_000_000
MAX_TAGS_A_BYTE = 10  # of the packed file
XML_ERRORS = (ParseError, expat.ExpatError, LookupError, ValueError)
_PROLOGUE_BYTES = 1 << 16  # The root element starts within so many.

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # Office keeps an encrypted package in its older container.
_UTF_8_NAME = 0x800  # a flag of a zip's member


class Link(NamedTuple):
    kind: str  # such as "header"
    part: str


class Package:
    """Its parts, by names in lower case, and the links between those of an Office file."""

    def __init__(self, file: InputFile, archive: zipfile.ZipFile) -> None:
        self.file = file
        self.archive = archive
        self.members = {part_name(_file_name(member)): member for member in archive.infolist()}
        self.links = cache(self._read_links)
        self._packed = file.raw.seek(0, 2)
        self._bytes_read = self._tags_read = 0  # Many links may lead to one part.

    def read(self, part: str) -> bytes:
        """Empty if there is no such part."""
        if (member := self.members.get(part)) is None:
            return b""
        if member.file_size > MAX_PART_BYTES:
            raise UnreadableError(self.file.name, f"a part cannot exceed {MAX_PART_BYTES:,} bytes")
        self._bytes_read += member.file_size
        check_expansion(self.file.name, self._packed, self._bytes_read)
        with self.archive.open(member) as stream:
            return stream.read(member.file_size)

    def read_markup(self, part: str) -> bytes:
        self._count_tags(data := self.read(part))
        return data

    def check_xml(self) -> None:
        """Apply the limits of `parse` to all parts, for a library that parses them itself."""
        for part, member in self.members.items():
            if part.endswith((".xml", ".rels")):
                with self.archive.open(member) as stream:
                    _check_prologue(block := stream.read(_PROLOGUE_BYTES))
                    while block:
                        self._count_tags(block)
                        block = stream.read(_PROLOGUE_BYTES)

    def parse(self, part: str) -> Element:
        """A missing part is an empty element."""
        return parse_xml(self.read_markup(part)) if part in self.members else Element("")

    def linked(self, part: str, kind: str, usual: str = "") -> str:
        return next(iter(self.all_linked(part, kind)), usual)

    def all_linked(self, part: str, kind: str) -> list[str]:
        return [link.part for link in self.links(part).values() if link.kind == kind]

    def office_title(self) -> str:
        facts = self.parse(self.linked("", "core-properties", "docprops/core.xml"))
        return facts.findtext("title", "").strip()

    def _count_tags(self, data: bytes) -> None:
        self._tags_read += data.count(b"<")
        if self._tags_read > max(FREE_TAGS, MAX_TAGS_A_BYTE * self._packed):
            cause = f"it has over {MAX_TAGS_A_BYTE} tags for each of its bytes, which is the limit"
            raise UnreadableError(self.file.name, cause)

    def _read_links(self, part: str) -> dict[str, Link]:
        """By their ids. The part "" is the package itself."""
        folder, name = posixpath.split(part)
        return {
            link.get("Id", ""): Link(
                link.get("Type", "").rpartition("/")[2], resolve(part, link.get("Target", ""))
            )
            for link in self.parse(posixpath.join(folder, "_rels", f"{name}.rels"))
        }


@contextmanager
def open_package(file: InputFile) -> Iterator[Package]:
    if not file.magic:
        raise UnreadableError(file.name, "it is empty")
    if file.magic.startswith(_COMPOUND_FILE):
        cause = "it is encrypted with a password, or is in an older format than its name says"
        raise UnreadableError(file.name, cause)
    with open_zip(file.name, file.raw) as archive, naming_damage(file):
        # The formats allow no other method, and zipfile would unpack one without a bound.
        if any(member.compress_type > zipfile.ZIP_DEFLATED for member in archive.infolist()):
            raise UnreadableError(file.name, "it is encrypted, or packed by an unusual method")
        yield Package(file, archive)


@contextmanager
def naming_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise UnreadableError(file.name, "it is damaged (its elements nest too deeply)") from None
    except (*XML_ERRORS, OSError) as error:
        raise UnreadableError(file.name, f"it is damaged ({error})") from None


def parse_xml(data: bytes) -> Element:
    """With no namespaces in its names, since the versions of a format differ in those."""
    data = data.lstrip()
    _check_prologue(data)
    root = fromstring(data)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.attrib:  # Sorted, so that a slide's `r:id` outweighs its `id`.
            pairs = sorted(element.items())
            element.attrib = {key.rpartition("}")[2]: value for key, value in pairs}
    return root


def _check_prologue(data: bytes) -> None:
    """Refuse XML that declares entities, by which a few bytes can stand for billions."""

    def refuse(*_: object) -> None:
        raise ValueError("its XML declares entities")

    def stop(*_: object) -> None:
        raise StopIteration

    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.StartElementHandler = refuse, stop
    with suppress(StopIteration, expat.ExpatError):  # The real parser reports the latter.
        parser.Parse(data[:_PROLOGUE_BYTES])
        if len(data) >= _PROLOGUE_BYTES:
            raise ValueError("its XML has no element near its start")


def resolve(part: str, address: str) -> str:
    """The part that a link in `part` leads to."""
    target = posixpath.join(posixpath.dirname(part), part_name(address))
    return posixpath.normpath(target).lstrip("/")


def part_name(written: str) -> str:
    """Writers differ in letter case, percent signs and accents, and some use backslashes."""
    return unicodedata.normalize("NFC", unquote(written)).lower().replace("\\", "/")


def _file_name(member: zipfile.ZipInfo) -> str:
    """These formats prescribe UTF-8, which not every zip program declares."""
    if member.flag_bits & _UTF_8_NAME:
        return member.filename
    return member.filename.encode("cp437", "replace").decode(errors="replace")
