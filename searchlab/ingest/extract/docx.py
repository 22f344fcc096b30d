"""A Word document's paragraphs, tables and notes, each paragraph on a line."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from searchlab.errors import UnreadableError
from searchlab.ingest.compression import open_zip
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.input_file import InputFile

_TEXT_PART = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
_PROPERTIES = "docProps/core.xml"
_SIGNS = {"tab": "\t", "br": " ", "cr": " ", "noBreakHyphen": "-"}
# Formatting, text that tracked changes moved away, and the second copy of a text box.
_PASSED_OVER = {"pPr", "moveFrom", "Fallback"}


def read_docx(file: InputFile) -> Extracted:
    with open_zip(file.name, file.raw) as archive:
        names = sorted(filter(_TEXT_PART.fullmatch, archive.namelist()))
        if not names:
            raise UnreadableError(file.name, "it is not a Word document")
        try:
            parts = (ElementTree.fromstring(archive.read(name)) for name in names)
            text = "".join(piece for part in parts for piece in _pieces(part))
            title = ""
            if _PROPERTIES in archive.namelist():
                title = ElementTree.fromstring(archive.read(_PROPERTIES)).findtext("{*}title", "")
        except ElementTree.ParseError as error:
            raise UnreadableError(file.name, f"it is damaged ({error})") from None
    return Extracted(title.strip(), text.rstrip())


def _pieces(element: ElementTree.Element) -> Iterator[str]:
    name = element.tag.rpartition("}")[2]
    if name in _PASSED_OVER:
        return
    yield element.text or "" if name == "t" else _SIGNS.get(name, "")
    for child in element:
        yield from _pieces(child)
    if name == "p":
        yield "\n"
