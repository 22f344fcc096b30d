"""A web page's visible elements and texts, in the order of its source."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from searchlab.ingest.extract.page_tags import (
    PLAIN_TEXT,
    RANKS,
    UNSEEN,
    Markup,
    Tag,
    split_markup,
    unescape,
)
from searchlab.ingest.extract.style_sheets import PLAIN, Look, Names, StyleSheets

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
# HTML lets these go unclosed: a tag ends those that it names, if they are innermost.
# Any other tag starts a block, and ends a paragraph.
_CELLS, _ITEMS = {"td", "th", "p"}, {"dt", "dd", "p"}
_ENDS: dict[str, Container[str]] = {
    **dict.fromkeys(INLINE | ON_ONE_LINE | _EMPTY | UNSEEN, ()),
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
_LINE_BREAK = split_markup("<br>").tags[-1]
_MAX_NODES = 1000
MAX_ANCESTORS = 64

SheetReader = Callable[[list[str]], str]  # the CSS at the addresses that a page links to


@dataclass(slots=True, eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    names: Names
    rank: int  # from 1 to 6 for a heading, and 0 for any other element
    look: Look  # `hides` is inherited, and `is_box` holds for the child of a flex or grid.
    parent: "Element | None"
    first: int  # its place in `Page.nodes`
    position: int  # how many visible characters come before it
    last: int = 0  # the place of its end
    size: int = 0  # how many visible characters it holds

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "")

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


@dataclass(slots=True)
class Text:
    line: int
    data: str
    parent: Element


class Page(NamedTuple):
    title: str
    nodes: list[Element | Text | None]  # None ends the innermost element.
    elements: list[Element]  # The first holds the whole page.
    styles: StyleSheets

    def inner(self, element: Element) -> list[Element]:
        """The first elements within it, at any depth."""
        return [node for node in self._opening(element) if type(node) is Element]

    def texts(self, element: Element) -> list[Text]:
        """The first texts within it, at any depth."""
        return [node for node in self._opening(element) if type(node) is Text]

    def text(self, element: Element) -> str:
        return " ".join("".join([text.data for text in self.texts(element)]).split())

    def children(self, element: Element) -> Iterator[Element | Text]:
        place = element.first + 1
        while (node := self.nodes[place]) is not None:
            yield node
            place = 1 + (node.last if isinstance(node, Element) else place)

    def _opening(self, element: Element) -> list[Element | Text | None]:
        # With missing end tags, each element may hold the rest of the page.
        return self.nodes[element.first + 1 : min(element.last, element.first + _MAX_NODES)]


def parse_page(source: str, read_sheets: SheetReader | None = None) -> Page:
    markup = split_markup(source)
    styles = _style_sheets(markup.tags)  # First, since they hold for what comes before them too.
    if read_sheets:
        links = (tag.attributes for tag in markup.tags if tag.name == "link")
        addresses = [link.get("href", "") for link in links if link.get("rel") == "stylesheet"]
        # A book's sheets hide notes that pop up, and the targets of its table of contents.
        styles.add(read_sheets(addresses), may_hide=False)
    tree = _TreeBuilder(markup, styles)
    return Page(" ".join("".join(tree.title).split()), tree.nodes, tree.elements, styles)


def _style_sheets(tags: list[Tag]) -> StyleSheets:
    styles, is_for_no_scripts = StyleSheets(), False
    for tag in tags:
        if tag.name == "noscript":
            is_for_no_scripts = not tag.ends
        elif tag.content and tag.name == "style" and not is_for_no_scripts:
            styles.add(tag.content, tag.attributes.get("media", ""))
    return styles


class _TreeBuilder:
    def __init__(self, markup: Markup, styles: StyleSheets) -> None:
        root = Element("body", {}, Names(), 0, PLAIN, None, 0, 0)
        self.title: list[str] = []
        self.nodes: list[Element | Text | None] = [root]
        self.elements = [root]
        self._position = 0
        self._styles = styles
        self._open = [root]
        self._open_counts: defaultdict[str, int] = defaultdict(int)
        for tag, text, line in zip(*markup, strict=True):
            if tag.starts:
                self._start(tag, line)
            if tag.ends:
                self._end(tag.name, line)
            if text:
                self._add_text(unescape(text) if "&" in text else text, line)
        while self._open:
            self._end_innermost()

    def _start(self, tag: Tag, line: int) -> None:
        name = tag.name
        ends = _ENDS.get(name, ("p",))
        while (parent := self._open[-1]).tag in ends:
            self._end_innermost()
        look = tag.look
        if not (look is parent.look is PLAIN and self._styles.subjects.isdisjoint(tag.names)):
            look = self._look(tag, parent)
        first = len(self.nodes)
        element = Element(
            name, tag.attributes, tag.names, tag.rank, look, parent, first, self._position
        )
        if not look.hides:
            self.nodes.append(element)
            self.elements.append(element)
        self._open.append(element)
        self._open_counts[name] += 1
        if name in _EMPTY:
            self._end_innermost()
            is_field = name == "input" and element.get("type").lower() not in _UNSEEN_INPUTS
            if is_field and element.get("value") and not look.hides:
                self._add_text(element.get("value").replace("\n", " ") + " ", line)
        elif tag.content and name in PLAIN_TEXT:
            self._add_text(unescape(tag.content), line - tag.content.count("\n"))

    def _end(self, name: str, line: int) -> None:
        if not self._open_counts[name]:
            if name in ("p", "br"):  # Browsers take these for elements of their own.
                self._start(_LINE_BREAK, line)
            # Any heading's end tag ends a heading.
            others = (other for other in RANKS if name in RANKS and self._open_counts[other])
            if not (name := next(others, "")):
                return
        while self._end_innermost() != name:
            pass

    def _end_innermost(self) -> str:
        """Returns its tag."""
        element = self._open.pop()
        self._open_counts[element.tag] -= 1
        if not element.look.hides:
            element.last = len(self.nodes)
            element.size = self._position - element.position
            self.nodes.append(None)
        return element.tag

    def _add_text(self, data: str, line: int) -> None:
        parent = self._open[-1]
        if not parent.look.hides:
            self.nodes.append(Text(line, data, parent))
            self._position += len(data.strip())
        elif self._open_counts["title"] and not self._open_counts["svg"]:
            self.title.append(data)

    def _look(self, tag: Tag, parent: Element) -> Look:
        if parent.look.hides:
            return parent.look
        ancestors = (element.names for element in islice(reversed(self._open), MAX_ANCESTORS))
        hides, shows, is_box, has_boxes = self._styles.look(tag.names, ancestors, tag.look)
        hides &= tag.name not in ("html", "body")  # Pages hide these until a script has run.
        is_box |= parent.look.has_boxes
        return Look(hides, shows, is_box, has_boxes) if hides | is_box | has_boxes else PLAIN
