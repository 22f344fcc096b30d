"""A web page's title and main text, with words apart wherever a reader sees them apart."""

import re
from collections import defaultdict
from collections.abc import Container
from itertools import islice

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.extract.main_content import find_boilerplate
from searchlab.ingest.extract.page_headings import Spans, find_headings
from searchlab.ingest.extract.page_tags import WRITTEN_BREAK
from searchlab.ingest.extract.page_tree import (
    INLINE,
    MAX_ANCESTORS,
    ON_ONE_LINE,
    Element,
    Page,
    SheetReader,
    Text,
    parse_page,
)
from searchlab.ingest.extract.style_sheets import Names
from searchlab.ingest.input_file import InputFile

_WHOLE_ITEMS = {"a", "kbd", "code", "del", "s", "strike", "abbr", "cite"}
_MENUS = ("nav", "menu")
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ème")


def read_html(file: InputFile) -> Extracted:
    return read_page(file.name, file.read())


def read_page(name: str, source: str, keeps_boilerplate: bool = False) -> Extracted:
    return _read(name, source, keeps_boilerplate)[0]


def read_page_with_targets(
    name: str, source: str, read_sheets: SheetReader
) -> tuple[Extracted, dict[str, int]]:
    """All of a page, and the place in its text that each fragment of a URL leads to."""
    extracted, spans = _read(name, source, keeps_boilerplate=True, read_sheets=read_sheets)
    targets = {
        element.get(attribute): start
        for attribute in ("name", "id")
        for element, (start, _) in reversed(spans.items())  # The first of a name wins.
        if element.get(attribute)
    }
    return extracted, targets


def _read(
    name: str, source: str, keeps_boilerplate: bool, read_sheets: SheetReader | None = None
) -> tuple[Extracted, Spans]:
    try:
        page = parse_page(source, read_sheets)
    except ValueError:  # Python refuses to convert so many digits.
        raise UnreadableError(name, "it has a character's number of thousands of digits") from None
    writer = _TextWriter(page, () if keeps_boilerplate else find_boilerplate(page, name))
    text = "".join(writer.parts).rstrip()
    headings = find_headings(page, text, writer.spans)
    layout = Layout("line", writer.line_starts)
    return Extracted(page.title, text, layout, headings=headings), writer.spans


class _TextWriter:
    def __init__(self, page: Page, left_out: Container[Element]) -> None:
        self.parts: list[str] = []
        self.line_starts: list[int] = []  # for each line of the file, where its text begins
        self.spans: Spans = {}
        self._size = 0
        self._last = "\n"  # character
        self._styles = page.styles
        self._open: list[Element] = []
        self._open_counts: defaultdict[str, int] = defaultdict(int)
        # The inline elements that have ended and begun since the last text.
        self._ended: list[Element] = []
        self._begun: list[Element] = []
        self._is_cut = False  # whether an element was left out since then
        self._readings: list[str] = []  # Ruby text waits for the line's end, to split no word.
        self._write(page, left_out)

    def _write(self, page: Page, left_out: Container[Element]) -> None:
        nodes = iter(page.nodes)
        for node in nodes:
            if node is None:
                element = self._open.pop()
                self._open_counts[element.tag] -= 1
                self.spans[element][1] = self._size
                self._separate(element, self._ended)
            elif isinstance(node, Text):
                self._write_text(node)
            elif node in left_out:
                next(islice(nodes, node.last - node.first - 1, None))  # Go on after its end.
                self._is_cut = True
                if node.tag != "button":
                    self._separate(node, [])
            else:
                self._separate(node, self._begun)
                self.spans[node] = [self._size, self._size]
                self._open.append(node)
                self._open_counts[node.tag] += 1

    def _write_text(self, node: Text) -> None:
        data, line = node.data, node.line
        if self._open_counts["rt"]:
            self._readings.append(_collapsed(data.strip()))
            return
        if self._ended or self._begun or self._is_cut:
            if self._last.isalnum() and data[:1].isalnum() and self._is_apart(data):
                self._add(" ")
            self._ended, self._begun, self._is_cut = [], [], False
        is_verbatim = self._open_counts["pre"]
        for text in data.split("\n"):
            if line > node.line:
                self._add("\n" if is_verbatim else " ")
            if line > len(self.line_starts):
                self.line_starts += [self._size] * (line - len(self.line_starts))
            if text:
                self._add(text.replace(WRITTEN_BREAK, "\n") if is_verbatim else _collapsed(text))
            line += 1

    def _is_apart(self, after: str) -> bool:
        """Whether letters or digits with only inline tags between them belong to two words."""
        before, last, first = self.parts[-1], self._last, after[0]
        if self._is_cut:
            return True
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

    def _enclosing(self) -> list[Element]:
        depth = len(self._open) - len(self._begun)
        return self._open[max(depth - MAX_ANCESTORS, 0) : depth]

    def _separate(self, element: Element, inline: list[Element]) -> None:
        if element.tag in INLINE:
            if element.tag != "wbr":
                inline.append(element)
        elif element.tag in ON_ONE_LINE:
            self._add(" ")
        else:
            self._end_line()

    def _end_line(self) -> None:
        if self._readings:
            self._add(" " + " ".join(self._readings))
            self._readings = []
        if self._last != "\n":
            self._add("\n")

    def _add(self, text: str) -> None:
        if self._last.isspace() and not self._open_counts["pre"]:
            text = text.lstrip(" ")
        if text:
            self.parts.append(text)
            self._size += len(text)
            self._last = text[-1]


def _collapsed(text: str) -> str:
    """With one blank for each run of white space."""
    if text.isprintable() and "  " not in text:
        return text
    return " ".join(f"|{text}|".split())[1:-1]  # The bars keep a blank at either end.
