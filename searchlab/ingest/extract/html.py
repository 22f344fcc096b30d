"""A web page's title and visible text."""

import re
from collections import Counter
from html.parser import HTMLParser

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.input_file import InputFile

_UNSEEN = {"script", "style", "template", "noscript", "title", "iframe"}
_EMPTY = {
    "area",
    "base",
    "br",
    "col",
    "embed",
    "hr",
    "img",
    "input",
    "link",
    "meta",
    "source",
    "wbr",
}
# These may stand inside a word. Any other tag separates words.
_INLINE = {
    *("a", "abbr", "b", "bdi", "big", "cite", "code", "del", "dfn", "em", "font", "i", "ins"),
    *("kbd", "mark", "q", "s", "samp", "small", "span", "strong", "sub", "tt", "u", "var", "wbr"),
}
_ON_ONE_LINE = {"td", "th", "img", "sup", "label", "button", "input", "time"}
# HTML lets these go unclosed: a tag ends those that it names, if they are innermost.
_CELLS, _ITEMS = {"td", "th", "p"}, {"dt", "dd", "p"}
_ENDS = {
    "li": {"li", "p"},
    "dt": _ITEMS,
    "dd": _ITEMS,
    "option": {"option"},
    "td": _CELLS,
    "th": _CELLS,
    "tr": {"tr", *_CELLS},
    "tbody": {"thead", "tbody", "tr", *_CELLS},
}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_SPACES = re.compile(r"\s+")


def read_html(file: InputFile) -> Extracted:
    page = _Page()
    try:
        page.feed(file.read())
        page.close()
    except AssertionError as error:  # How the parser refuses a malformed <![ section.
        raise UnreadableError(file.name, f"it is not sound HTML ({error})") from None
    title = " ".join("".join(page.title).split())
    return Extracted(title, "".join(page.parts).rstrip(), Layout("line", page.line_starts))


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.title: list[str] = []
        self.parts: list[str] = []
        self.line_starts: list[int] = []  # for each line of the file, where its text begins
        self._size = 0
        self._open: list[tuple[str, bool]] = []  # each element, and whether it is unseen
        self._open_counts: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_block = tag not in _INLINE | _ON_ONE_LINE | _EMPTY | _UNSEEN
        while self._open and self._open[-1][0] in _ENDS.get(tag, {"p"} if is_block else ()):
            self.handle_endtag(self._open[-1][0])
        self._separate(tag)
        if tag not in _EMPTY:
            own = dict(attrs)
            is_hidden = "hidden" in own or bool(_HIDING_STYLE.search(own.get("style") or ""))
            # Pages hide their whole body until a script has run.
            is_hidden &= tag not in ("html", "body")
            self._open.append((tag, is_hidden or tag in _UNSEEN or self._is_unseen()))
            self._open_counts[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        closed = None
        while closed != tag and self._open_counts[tag]:
            closed, _ = self._open.pop()
            self._open_counts[closed] -= 1
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if self._open_counts["title"] and not self._open_counts["svg"]:
            self.title.append(data)
        if self._is_unseen():
            return
        first_line = self.getpos()[0]
        for line, text in enumerate(data.split("\n"), first_line):
            if line > first_line:
                self._add("\n" if self._open_counts["pre"] else " ")
            self.line_starts += [self._size] * (line - len(self.line_starts))
            self._add(text if self._open_counts["pre"] else _SPACES.sub(" ", text))

    def _is_unseen(self) -> bool:
        return bool(self._open) and self._open[-1][1]

    def _separate(self, tag: str) -> None:
        if tag in _ON_ONE_LINE:
            self._add(" ")
        elif tag not in _INLINE and self.parts and not self.parts[-1].endswith("\n"):
            self._add("\n")

    def _add(self, text: str) -> None:
        if not self._open_counts["pre"] and (not self.parts or self.parts[-1][-1].isspace()):
            text = text.lstrip(" ")
        if text:
            self.parts.append(text)
            self._size += len(text)
