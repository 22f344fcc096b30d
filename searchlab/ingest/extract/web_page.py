"""A web page's title and visible text, with words apart wherever a reader sees them apart."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple, Self

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.extract.style_sheets import Look, Names, StyleSheets
from searchlab.ingest.input_file import InputFile

_UNSEEN = {
    *("script", "style", "template", "noscript", "title", "iframe", "noframes", "noembed"),
    *("datalist", "rp", "audio", "video", "desc", "metadata", "annotation", "annotation-xml"),
}
_EMPTY = {
    *("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param"),
    *("source", "track", "wbr"),
}
# These may stand inside a word. Any other tag separates words.
_INLINE = {
    *("a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "del", "dfn", "em"),
    *("font", "i", "ins", "kbd", "mark", "nobr", "rb", "rt", "ruby", "s", "samp", "small", "span"),
    *("strike", "strong", "sub", "sup", "tspan", "tt", "u", "var", "wbr"),
}
_ON_ONE_LINE = {"td", "th", "img", "label", "button", "input", "time", "q", "data", "select"}
_NOT_BLOCKS = _INLINE | _ON_ONE_LINE | _EMPTY | _UNSEEN
_WHOLE_ITEMS = {"a", "kbd", "code", "del", "s", "strike", "abbr", "cite"}
_MENUS = ("nav", "menu")
# HTML lets these go unclosed: a tag ends those that it names, if they are innermost.
_CELLS, _ITEMS = {"td", "th", "p"}, {"dt", "dd", "p"}
_ENDS = {
    "a": {"a"},
    "li": {"li", "p"},
    "dt": _ITEMS,
    "dd": _ITEMS,
    "option": {"option"},
    "rt": {"rb", "rt", "rp"},
    "rp": {"rb", "rt"},
    "td": _CELLS,
    "th": _CELLS,
    "tr": {"tr", *_CELLS},
    "tbody": {"thead", "tbody", "tr", *_CELLS},
}
_UNSEEN_INPUTS = ("hidden", "password", "checkbox", "radio", "file", "image", "range", "color")
_FLEX_CLASSES = {".flex", ".grid", ".inline-flex", ".d-flex", ".d-inline-flex", ".d-grid"}
_MAX_ANCESTORS = 64
_SPACES = re.compile(r"\s+")
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ème")


def read_html(file: InputFile) -> Extracted:
    return read_page(file.name, file.read())


def read_page(name: str, source: str) -> Extracted:
    styles = StyleSheets()
    try:
        page = _PageParser(styles).read(source)
        if page.has_late_styles:  # They hold for what comes before them too.
            page = _PageParser(styles).read(source)
    except AssertionError as error:  # How the parser refuses a malformed <![ section.
        raise UnreadableError(name, f"it is not sound HTML ({error})") from None
    title = " ".join("".join(page.title).split())
    return Extracted(title, "".join(page.parts).rstrip(), Layout("line", page.line_starts))


class _Element(NamedTuple):
    tag: str
    attributes: dict[str, str | None]
    names: Names
    look: Look  # `hides` is inherited, and `is_box` holds for the child of a flex or grid.


class _PageParser(HTMLParser):
    def __init__(self, styles: StyleSheets) -> None:
        super().__init__()
        self.title: list[str] = []
        self.parts: list[str] = []
        self.line_starts: list[int] = []  # for each line of the file, where its text begins
        self.has_late_styles = False
        self._size = 0
        self._styles = styles
        self._open: list[_Element] = []
        self._open_counts: Counter[str] = Counter()
        # The inline elements that have ended and begun since the last text.
        self._ended: list[_Element] = []
        self._begun: list[_Element] = []
        self._readings: list[str] = []  # Ruby text waits for the line's end, to split no word.

    def read(self, source: str) -> Self:
        self.feed(source)
        self.close()
        self._end_line()
        return self

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        ends = _ENDS.get(tag, () if tag in _NOT_BLOCKS else {"p"})
        while self._open and self._open[-1].tag in ends:
            self.handle_endtag(self._open[-1].tag)
        element = self._element(tag, dict(attrs))
        self._separate(element, self._begun)
        if tag not in _EMPTY:
            self._open.append(element)
            self._open_counts[tag] += 1
        elif tag == "input" and not element.look.hides:
            kind = (element.attributes.get("type") or "").lower()
            if kind not in _UNSEEN_INPUTS and (value := element.attributes.get("value")):
                self.handle_data(value + " ")

    def handle_endtag(self, tag: str) -> None:
        if not self._open_counts[tag] and tag in ("p", "br") and not self._is_unseen():
            self._end_line()  # Browsers take these for elements of their own.
        closed = None
        while closed != tag and self._open_counts[tag]:
            element = self._open.pop()
            closed = element.tag
            self._open_counts[closed] -= 1
            self._separate(element, self._ended)

    def handle_data(self, data: str) -> None:
        if self._open_counts["title"] and not self._open_counts["svg"]:
            self.title.append(data)
        elif self._open_counts["style"] and not self._open_counts["noscript"]:
            self._styles.add(data, self._open[-1].attributes.get("media") or "")
            self.has_late_styles |= bool(self.parts)
        if self._is_unseen():
            return
        if self._open_counts["rt"]:
            self._readings.append(data.strip())
            return
        if (self._ended or self._begun) and self.parts and self._is_apart(self.parts[-1], data):
            self._add(" ")
        self._ended, self._begun = [], []
        first_line, is_verbatim = self.getpos()[0], self._open_counts["pre"]
        for line, text in enumerate(data.split("\n"), first_line):
            if line > first_line:
                self._add("\n" if is_verbatim else " ")
            self.line_starts += [self._size] * (line - len(self.line_starts))
            self._add(text if is_verbatim else _SPACES.sub(" ", text))

    def _element(self, tag: str, attributes: dict[str, str | None]) -> _Element:
        classes = ("." + name for name in (attributes.get("class") or "").split())
        names = Names([tag, f"#{attributes.get('id') or ''}", *classes])
        ancestors = [element.names for element in self._open[-_MAX_ANCESTORS:]]
        look = self._styles.look(names, ancestors, attributes.get("style") or "")
        hides = (
            look.hides
            or attributes.get("hidden", "until-found") != "until-found"
            or (tag == "dialog" and "open" not in attributes)
        )
        # Pages hide their whole body until a script has run.
        hides = (hides and tag not in ("html", "body")) or tag in _UNSEEN or self._is_unseen()
        is_box = look.is_box or (bool(self._open) and self._open[-1].look.has_boxes)
        is_box |= tag == "tspan" and "x" in attributes  # SVG starts each line so.
        has_boxes = look.has_boxes or not names.isdisjoint(_FLEX_CLASSES)
        return _Element(tag, attributes, names, Look(hides, look.shows, is_box, has_boxes))

    def _is_unseen(self) -> bool:
        return bool(self._open) and self._open[-1].look.hides

    def _is_apart(self, before: str, after: str) -> bool:
        """Whether two texts with only inline tags between them are two words."""
        last, first = before[-1], after[:1]
        if not (last.isalnum() and first.isalnum()):
            return False
        edges = self._ended + self._begun
        tags = {element.tag for element in edges}
        links = [element.attributes.get("href") for element in edges if element.tag == "a"]
        if "sup" in tags:
            return not (last.isdigit() and _ORDINAL.fullmatch(after))
        if len(links) == 2:  # Editors cut one link in two where its formatting changes.
            return links[0] != links[1] or links[0] in (None, "", "#")
        is_initial = last.isalpha() and sum(map(str.isalnum, before)) == 1
        if is_initial and "kbd" not in tags:  # A drop cap, or a word that is set letter by letter.
            return False
        if any(element.look.is_box for element in edges if element.tag != "mark"):
            return True
        if self._open_counts["pre"] or any(e.tag == "code" for e in self._enclosing()):
            return False
        starts_anew = (last.islower() and first.isupper()) or last.isdigit() != first.isdigit()
        if not (self._ended and self._begun):
            return starts_anew and any(links)
        if "sub" in tags:
            return False
        # Menus and labels are spaced by style sheets that lie in other files.
        left, right = self._ended[-1], self._begun[0]
        shared = Names(name for name in left.names & right.names if name.startswith("."))
        return (
            starts_anew
            or any(links)
            or not _WHOLE_ITEMS.isdisjoint({left.tag, right.tag} - {"a"})
            or any(self._open_counts[tag] for tag in _MENUS)
            or (bool(shared) and not self._styles.describes(shared))
        )

    def _enclosing(self) -> list[_Element]:
        return self._open[: len(self._open) - len(self._begun)][-_MAX_ANCESTORS:]

    def _separate(self, element: _Element, inline: list[_Element]) -> None:
        if element.look.hides:
            return
        if element.tag in _INLINE:
            if element.tag != "wbr":
                inline.append(element)
        elif element.tag in _ON_ONE_LINE:
            self._add(" ")
        else:
            self._end_line()

    def _end_line(self) -> None:
        if self._readings:
            self._add(" " + " ".join(self._readings))
            self._readings = []
        if self.parts and not self.parts[-1].endswith("\n"):
            self._add("\n")

    def _add(self, text: str) -> None:
        if not self._open_counts["pre"] and (not self.parts or self.parts[-1][-1].isspace()):
            text = text.lstrip(" ")
        if text:
            self.parts.append(text)
            self._size += len(text)
