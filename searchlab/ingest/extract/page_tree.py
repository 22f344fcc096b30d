"""A web page's visible elements and texts, in the order of its source."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from html.parser import HTMLParser
from typing import NamedTuple, Self

from searchlab.ingest.extract.style_sheets import Look, Names, StyleSheets

_UNSEEN = {
    *("script", "style", "template", "noscript", "title", "iframe", "noframes", "noembed"),
    *("datalist", "rp", "audio", "video", "desc", "metadata", "annotation", "annotation-xml"),
}
_EMPTY = {
    *("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param"),
    *("source", "track", "wbr"),
}
# These may stand inside a word. Any other tag separates words.
INLINE = {
    *("a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "del", "dfn", "em"),
    *("font", "i", "ins", "kbd", "mark", "nobr", "rb", "rt", "ruby", "s", "samp", "small", "span"),
    *("strike", "strong", "sub", "sup", "tspan", "tt", "u", "var", "wbr"),
}
ON_ONE_LINE = {"td", "th", "img", "label", "button", "input", "time", "q", "data", "select"}
_NOT_BLOCKS = INLINE | ON_ONE_LINE | _EMPTY | _UNSEEN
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
_RANKS = {f"h{rank}": rank for rank in range(1, 7)}
_PLAIN = Look()
_MAX_NODES = 1000
MAX_ANCESTORS = 64


@dataclass(slots=True, eq=False)
class Element:
    tag: str
    attributes: dict[str, str | None]
    names: Names
    look: Look  # `hides` is inherited, and `is_box` holds for the child of a flex or grid.
    parent: "Element | None"
    first: int  # its place in `Page.nodes`
    position: int  # how many visible characters come before it
    last: int = 0  # the place of its end
    size: int = 0  # how many visible characters it holds

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute) or ""

    def holds(self, other: "Element") -> bool:
        return self.first <= other.first <= self.last

    def ancestors(self) -> Iterator["Element"]:
        """The nearest ones, from its parent outwards."""
        element = self
        for _ in range(MAX_ANCESTORS):
            if element.parent is None:
                return
            yield (element := element.parent)

    @property
    def end(self) -> int:
        return self.position + self.size

    @property
    def rank(self) -> int:
        """From 1 to 6 for a heading, and 0 for any other element."""
        if self.tag in _RANKS or self.attributes.get("role") == "heading":
            return _RANKS.get("h" + self.get("aria-level")) or _RANKS.get(self.tag, 2)
        return 0


class Text(NamedTuple):
    line: int
    data: str
    parent: Element


class Page(NamedTuple):
    title: str
    nodes: list[Element | Text | None]  # None ends the innermost element.
    elements: list[Element]  # The first holds the whole page.
    styles: StyleSheets

    def inner(self, element: Element) -> Iterator[Element]:
        """The first elements within it, at any depth."""
        return (node for node in self._opening(element) if isinstance(node, Element))

    def texts(self, element: Element) -> Iterator[Text]:
        """The first texts within it, at any depth."""
        return (node for node in self._opening(element) if isinstance(node, Text))

    def text(self, element: Element) -> str:
        return " ".join("".join(text.data for text in self.texts(element)).split())

    def children(self, element: Element) -> Iterator[Element | Text]:
        place = element.first + 1
        while (node := self.nodes[place]) is not None:
            yield node
            place = 1 + (node.last if isinstance(node, Element) else place)

    def _opening(self, element: Element) -> list[Element | Text | None]:
        # With missing end tags, each element may hold the rest of the page.
        return self.nodes[element.first + 1 : min(element.last, element.first + _MAX_NODES)]


def parse_page(source: str) -> Page:
    styles = StyleSheets()
    parser = _PageParser(styles).read(source)
    if parser.has_late_styles:  # They hold for what comes before them too.
        parser = _PageParser(styles).read(source)
    return Page(" ".join("".join(parser.title).split()), parser.nodes, parser.elements, styles)


class _PageParser(HTMLParser):
    def __init__(self, styles: StyleSheets) -> None:
        super().__init__()
        root = Element("body", {}, Names(), _PLAIN, None, 0, 0)
        self.title: list[str] = []
        self.nodes: list[Element | Text | None] = [root]
        self.elements = [root]
        self.has_late_styles = False
        self._position = 0
        self._styles = styles
        self._open = [root]
        self._open_counts: Counter[str] = Counter()

    def read(self, source: str) -> Self:
        self.feed(source)
        self.close()
        while self._open:
            self._end(self._open.pop())
        return self

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        ends = _ENDS.get(tag, () if tag in _NOT_BLOCKS else ("p",))
        while self._open[-1].tag in ends:
            self.handle_endtag(self._open[-1].tag)
        element = self._element(tag, dict(attrs))
        if not element.look.hides:
            self.nodes.append(element)
            self.elements.append(element)
        if tag not in _EMPTY:
            self._open.append(element)
            self._open_counts[tag] += 1
            return
        self._end(element)
        if tag == "input" and not element.look.hides:
            value = element.get("value")
            if value and element.get("type").lower() not in _UNSEEN_INPUTS:
                self.handle_data(value + " ")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("p", "br") and not self._open_counts[tag]:
            self.handle_starttag("br", [])  # Browsers take these for elements of their own.
        if tag in _RANKS and not self._open_counts[tag]:  # Any heading's end tag ends a heading.
            tag = next((other for other in _RANKS if self._open_counts[other]), tag)
        closed = None
        while closed != tag and self._open_counts[tag]:
            element = self._open.pop()
            closed = element.tag
            self._open_counts[closed] -= 1
            self._end(element)

    def handle_data(self, data: str) -> None:
        parent = self._open[-1]
        if not parent.look.hides:
            self.nodes.append(Text(self.getpos()[0], data, parent))
            self._position += len(data.strip())
        elif self._open_counts["title"] and not self._open_counts["svg"]:
            self.title.append(data)
        elif self._open_counts["style"] and not self._open_counts["noscript"]:
            self._styles.add(data, parent.get("media"))
            self.has_late_styles |= self._position > 0

    def _end(self, element: Element) -> None:
        if not element.look.hides:
            element.last, element.size = len(self.nodes), self._position - element.position
            self.nodes.append(None)

    def _element(self, tag: str, attributes: dict[str, str | None]) -> Element:
        parent = self._open[-1]
        names = _names(tag, attributes.get("id") or "", attributes.get("class") or "")
        look, style = _PLAIN, attributes.get("style") or ""
        if style or self._styles.may_match(names):
            ancestors = [element.names for element in self._open[-MAX_ANCESTORS:]]
            look = self._styles.look(names, ancestors, style)
        hides = (
            look.hides
            or attributes.get("hidden", "until-found") != "until-found"
            or (tag == "dialog" and "open" not in attributes)
        )
        # Pages hide their whole body until a script has run.
        hides = (hides and tag not in ("html", "body")) or tag in _UNSEEN or parent.look.hides
        is_box = look.is_box or parent.look.has_boxes
        is_box |= tag == "tspan" and "x" in attributes  # SVG starts each line so.
        has_boxes = look.has_boxes or not names.isdisjoint(_FLEX_CLASSES)
        look = Look(hides, look.shows, is_box, has_boxes) if hides | is_box | has_boxes else _PLAIN
        return Element(tag, attributes, names, look, parent, len(self.nodes), self._position)


@lru_cache(1024)
def _names(tag: str, identifier: str, classes: str) -> Names:
    return Names([tag, f"#{identifier}", *("." + name for name in classes.split())])
