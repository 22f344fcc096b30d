"""All the text that Word shows of a document, each paragraph on a line. The body comes first."""

import logging
import posixpath
import re
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from xml.etree.ElementTree import Element

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.drawings import drawing_text, one_alternative
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.headings.styles import ParagraphStyle, heading_level
from searchlab.ingest.extract.package import Package, open_package
from searchlab.ingest.format_choice import read_embedded
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.sections import Heading

log = logging.getLogger(__name__)

_SIDE_PARTS = ("footnotes", "endnotes", "comments", "header", "footer")
_SIGNS = {"tab": "\t", "ptab": "\t", "br": " ", "cr": " ", "noBreakHyphen": "-"}
_NOTE_MARKS = ("footnoteReference", "endnoteReference", "commentReference")
_FORMATTING = ("pPr", "rPr", "sdtPr", "tblPr", "trPr", "tcPr", "sectPr")
# What takes up room between two words: marks, pictures, and the parts of an equation.
_GAPS = {
    *("footnoteReference", "endnoteReference", "footnoteRef", "endnoteRef", "sym", "object"),
    *("inline", "oMath", "e", "num", "den", "fName"),
}
_FLOATING = ("txbxContent", "rt")  # Text boxes, and the reading that is set over a word.
_ENDS_IN_A_WORD = re.compile(r"[^\W\d]{3}\Z")
_OFF = ("0", "false", "off")


def read_docx(file: InputFile) -> Extracted:
    with open_package(file) as package:
        main = package.linked("", "officeDocument", "word/document.xml")
        if (body := package.parse(main).find("body")) is None:
            raise UnreadableError(file.name, "it is not a Word document")
        text, headings = _WordDocument(file, package, main).read(body)
        return Extracted(package.office_title(), text.rstrip(), headings=headings)


class _Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId"): style for style in root.iter("style")}
        self._defaults = {
            style.get("type"): key
            for key, style in self._styles.items()
            if style.get("default", "0") not in _OFF
        }
        self._hides_all = bool(_switch(root.find("docDefaults/rPrDefault/rPr/vanish")))
        self._style_hides = cache(self._look_up)
        outline_styles = {
            key or "": ParagraphStyle(
                _value(style, "name"), _outline_level(style), _value(style, "basedOn")
            )
            for key, style in self._styles.items()
        }
        self._level = cache(lambda own, key: heading_level(own, key, outline_styles))

    def level(self, paragraph: Element) -> int:
        """As a heading, or 0."""
        return self._level(_outline_level(paragraph), _value(paragraph, "pPr/pStyle"))

    def hides(self, kind: str, reference: Element | None) -> bool:
        """Whether a paragraph, character or table style, or one that it is based on, hides text."""
        key = self._defaults.get(kind) if reference is None else reference.get("val")
        return self._style_hides(key)

    def hides_run(self, properties: Element | None, by_outer_styles: bool) -> bool:
        """A run's direct setting decides. Otherwise each style that hides toggles it."""
        if properties is None:
            return self._hides_all or by_outer_styles
        if (direct := _switch(properties.find("vanish"))) is not None:
            return direct
        by_style = self.hides("character", properties.find("rStyle"))
        return self._hides_all or by_outer_styles != by_style

    def _look_up(self, key: str | None) -> bool:
        seen = set()
        while key in self._styles and key not in seen:
            seen.add(key)
            if (hidden := _switch(self._styles[key].find("rPr/vanish"))) is not None:
                return hidden
            parent = self._styles[key].find("basedOn")
            key = None if parent is None else parent.get("val")
        return False


def _value(element: Element, path: str) -> str:
    return "" if (found := element.find(path)) is None else found.get("val", "")


def _outline_level(element: Element) -> int | None:
    level = _value(element, "pPr/outlineLvl")
    return int(level) if level.isdecimal() else None


def _switch(element: Element | None) -> bool | None:
    """A setting that is on, off or not given."""
    return None if element is None else element.get("val", "1") not in _OFF


class _WordDocument:
    def __init__(self, file: InputFile, package: Package, main: str) -> None:
        self._file = file
        self._package = package
        self._main = self._part = main
        self._styles = _Styles(package.parse(package.linked(main, "styles", "word/styles.xml")))
        self._pieces: list[str] = []
        self._floating: list[str] = []  # It follows its paragraph, so as to split no sentence.
        self._headings: list[tuple[int, int, int]] = []  # the level, first piece and end of each
        self._has_gap = False
        self._in_code: list[bool] = []  # for each open field, whether its result is yet to come
        self._hidden_notes: set[tuple[str, str | None]] = set()
        self._embedded: set[str] = set()
        self._embedded_size = 0

    def read(self, body: Element) -> tuple[str, list[Heading]]:
        for element in body:
            self._visit(element, False, False)
        starts = [0, *accumulate(map(len, self._pieces))]
        texts = ["".join(self._pieces + self._floating)]
        headings = [
            Heading(starts[first], level, title)
            for level, first, end in self._headings
            if (title := texts[0][starts[first] : starts[end]].strip())
        ]
        if headings:  # The notes and headers do not lie under the last one.
            headings.append(Heading(len(texts[0]), 1))
        self._has_gap = False
        for part in self._side_parts(body):
            self._part, self._in_code = part, []
            shown = (
                block
                for block in self._package.parse(part)
                if (f"{block.tag}Reference", block.get("id")) not in self._hidden_notes
            )
            texts.append(self._text_of(shown).lstrip())
        return "".join(dict.fromkeys(texts)), headings  # Each section may repeat a header.

    def _side_parts(self, body: Element) -> list[str]:
        links = self._package.links(self._main)
        kinds = {link.part: link.kind for link in links.values()}
        for name in self._package.members:
            if usual := re.fullmatch(r"word/([a-z]+)\d*\.xml", name):
                kinds.setdefault(name, usual[1] if usual[1].endswith("notes") or not links else "")
        # Word keeps the headers of first and even pages after they are switched off.
        settings = self._package.linked(self._main, "settings", "word/settings.xml")
        is_used = {
            "first": any(map(_switch, body.iterfind(".//sectPr/titlePg"))),
            "even": _switch(self._package.parse(settings).find("evenAndOddHeaders")),
        }
        uses = [
            (links[use.attrib["id"]].part, is_used.get(use.get("type", ""), True))
            for use in body.iterfind(".//sectPr/*[@id]")
            if use.attrib["id"] in links
        ]
        unused = {part for part, _ in uses} - {part for part, shown in uses if shown}
        used = [part for part in kinds if part not in unused]
        return [part for kind in _SIDE_PARTS for part in used if kinds[part] == kind]

    def _text_of(self, elements: Iterable[Element]) -> str:
        """Of a text box or a side part, whose headings are not the document's."""
        outer = self._pieces, self._floating, self._headings, self._has_gap
        self._pieces, self._floating, self._headings = [], [], []
        for element in elements:
            self._visit(element, False, False)
        text = "".join(self._pieces + self._floating)
        self._pieces, self._floating, self._headings, self._has_gap = outer
        return text

    def _visit(self, element: Element, by_table: bool, by_styles: bool) -> None:
        """The flags say whether its table's style hides text, and whether all its styles do."""
        tag = element.tag
        children: Iterable[Element] = element
        if tag in _FORMATTING:
            return
        if self._is_hidden(element, by_styles):
            marks = (mark for mark in element.iter() if mark.tag in _NOTE_MARKS)
            self._hidden_notes.update((mark.tag, mark.get("id")) for mark in marks)
            for mark in element.iter("fldChar"):
                self._follow_field(mark, is_shown=False)
            return
        if tag == "t":
            self._add(element.text or "")
        elif tag in _SIGNS:
            self._add(_SIGNS[tag])
        elif tag == "r":
            self._has_gap |= self._is_raised_number(element)
        elif tag == "p":
            by_styles = by_table != self._styles.hides("paragraph", element.find("pPr/pStyle"))
        elif tag == "tbl":
            by_table = self._styles.hides("table", element.find("tblPr/tblStyle"))
        elif tag == "fldChar":
            self._follow_field(element)
        elif tag == "AlternateContent":
            children = one_alternative(element)
        elif tag in _FLOATING:
            self._floating.append(self._text_of(element).rstrip() + "\n")
            return
        elif tag == "textpath" and element.get("string"):  # WordArt and watermarks
            self._floating.append(element.attrib["string"] + "\n")
        elif tag in ("altChunk", "chart", "relIds", "OLEObject"):
            self._follow_link(element)
        self._has_gap |= tag in _GAPS
        first = len(self._pieces)
        for child in children:
            self._visit(child, by_table, by_styles)
        if tag == "p" and (level := self._styles.level(element)):
            self._headings.append((level, first, len(self._pieces)))
        self._has_gap |= tag in _GAPS
        if tag in ("p", "altChunk"):
            self._pieces += ["\n"] * (tag == "p") + self._floating
            self._floating.clear()

    def _is_hidden(self, element: Element, by_styles: bool) -> bool:
        match element.tag:
            case "r":  # A run of an equation has a second set of properties before Word's.
                return self._styles.hides_run(([None, *element.findall("rPr")])[-1], by_styles)
            case "tr":
                return element.find("trPr/del") is not None
            case "anchor" | "inline":
                return any(tag.get("hidden") in ("1", "true") for tag in element.iterfind("docPr"))
            case "shape" | "rect":
                return "visibility:hidden" in element.get("style", "")
        return element.tag in ("del", "moveFrom")

    def _is_raised_number(self, run: Element) -> bool:
        """A note's number that was typed by hand, as after an author's name."""
        return (
            run.find("rPr/vertAlign[@val='superscript']") is not None
            and run.findtext("t", "")[:1].isdigit()
            and bool(self._pieces and _ENDS_IN_A_WORD.match(self._pieces[-1][-3:]))
        )

    def _follow_field(self, mark: Element, is_shown: bool = True) -> None:
        kind = mark.get("fldCharType")
        if kind == "begin":
            if is_shown and (choices := mark.findall("ffData/ddList/listEntry")):
                result = mark.find("ffData/ddList/result")
                chosen = 0 if result is None else int(result.get("val", "0"))
                self._add("".join(entry.get("val", "") for entry in choices[chosen : chosen + 1]))
            self._in_code.append(True)
        elif self._in_code:
            self._in_code[-1:] = [False] if kind == "separate" else []

    def _follow_link(self, element: Element) -> None:
        link = self._package.links(self._part).get(element.get("dm") or element.get("id", ""))
        if link is None or link.part in self._embedded:
            return
        self._embedded.add(link.part)
        name = posixpath.basename(link.part)
        if element.tag in ("chart", "relIds"):
            text = drawing_text(self._package.parse(link.part))
        elif link.part not in self._package.members:
            log.warning("%s: %s is not read, since it lies outside.", self._file.name, name)
            return
        else:
            text = read_embedded(self._file, name, self._package.read(link.part))
        self._embedded_size += len(text)
        self._file.check_length(self._embedded_size)
        self._floating += [text.rstrip() + "\n"] * bool(text)

    def _add(self, text: str) -> None:
        if not text or any(self._in_code):
            return
        if self._has_gap and self._pieces and self._pieces[-1][-1].isalnum() and text[0].isalnum():
            self._pieces.append(" ")
        self._pieces.append(text)
        self._has_gap = False
