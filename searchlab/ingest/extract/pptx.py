"""A PowerPoint file's slides with their notes and comments. Masters and layouts are not read."""

import logging
import posixpath
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.drawings import drawing_text, one_alternative, paragraph_text
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.package import Package, open_package
from searchlab.ingest.extract.pieces import Slide, join_slides, table_row
from searchlab.ingest.format_choice import read_embedded
from searchlab.ingest.input_file import InputFile

log = logging.getLogger(__name__)

_TITLES = ("title", "ctrTitle")
_FROM_THE_MASTER = ("dt", "ftr", "hdr", "sldNum")  # Each slide has a copy of these placeholders.
_ON = ("1", "true")


def read_pptx(file: InputFile) -> Extracted:
    with open_package(file) as package:
        main = package.linked("", "officeDocument", "ppt/presentation.xml")
        if (presentation := package.parse(main)).tag != "presentation":
            raise UnreadableError(file.name, "it is not a PowerPoint file")
        return join_slides(file, package.office_title(), _slides(package, main, presentation))


def _slides(package: Package, main: str, presentation: Element) -> Iterator[Slide]:
    """In the order of the show. A slide that is moved keeps the name of its part."""
    for number, entry in enumerate(presentation.iterfind("sldIdLst/sldId"), 1):
        link = package.links(main).get(entry.get("id", ""))
        if link and link.part in package.members:
            yield _SlideReader(package, link.part).read()
        else:
            log.warning("%s: slide %d is missing from the file.", package.file.name, number)
            yield Slide("", [])


class _SlideReader:
    def __init__(self, package: Package, part: str) -> None:
        self._package = package
        self._part = part
        self._title = ""
        self._followed: set[str] = set()

    def read(self) -> Slide:
        package = self._package
        root = package.parse(self._part)
        lines = list(self._lines(root))
        title = self._title
        for notes in package.all_linked(self._part, "notesSlide"):
            lines += _SlideReader(package, notes)._lines(package.parse(notes))
        for comments in map(package.parse, package.all_linked(self._part, "comments")):
            lines += (comment.text or "" for comment in comments.iter("text"))  # the older kind
            lines += map(paragraph_text, comments.iter("p"))
        return Slide(title, lines, root.get("show", "1") not in _ON)

    def _lines(self, element: Element) -> Iterator[str]:
        """Of the shapes within it, in the order in which a screen reader speaks them."""
        for child in one_alternative(element) if element.tag == "AlternateContent" else element:
            match child.tag:
                case "p":
                    yield paragraph_text(child)
                case "tr":
                    shown = (cell for cell in child.iterfind("tc") if not _is_covered(cell))
                    yield table_row(" ".join(self._lines(cell)) for cell in shown)
                case "chart" | "relIds" | "oleObj":
                    yield self._linked_text(child)
                case "sp" | "grpSp" | "graphicFrame":
                    yield from self._shape(child)
                case _:
                    yield from self._lines(child)

    def _shape(self, shape: Element) -> Iterator[str]:
        role = "".join(found.get("type", "") for found in shape.iterfind("*/nvPr/ph"))
        is_hidden = any(found.get("hidden") in _ON for found in shape.iterfind("*/cNvPr"))
        if role in _FROM_THE_MASTER or is_hidden:
            return
        if role in _TITLES and not self._title:
            self._title = " ".join(self._lines(shape)).strip()
        else:
            yield from self._lines(shape)

    def _linked_text(self, element: Element) -> str:
        """Of a chart, a SmartArt diagram or an embedded file."""
        package = self._package
        link = package.links(self._part).get(element.get("dm") or element.get("id", ""))
        if link is None or link.part in self._followed or link.part not in package.members:
            return ""
        self._followed.add(link.part)
        if element.tag == "oleObj":
            name = posixpath.basename(link.part)
            return read_embedded(package.file, name, package.read(link.part))
        return drawing_text(package.parse(link.part))


def _is_covered(cell: Element) -> bool:
    return cell.get("hMerge") in _ON or cell.get("vMerge") in _ON
