"""Which finder reads the headings of which text files. A new kind of text is one row here."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from searchlab.ingest.extract.headings import commands, source_code, titles
from searchlab.ingest.extract.headings.markdown import markdown_headings
from searchlab.ingest.sections import PAGE_BREAK, Heading

Finder = Callable[[str], Iterable[Heading]]

_ROWS: dict[str, Finder] = {
    ".md .markdown .mdown .mkd .rmd .qmd": markdown_headings,
    ".rst .rest": titles.rst_headings,
    ".adoc .asciidoc": titles.asciidoc_headings,
    ".org": commands.ORG,
    ".tex .ltx": commands.LATEX,
    ".py .pyi .pyw .pyx": source_code.PYTHON,
    ".js .jsx .mjs .cjs .ts .tsx .mts .cts": source_code.JAVASCRIPT,
    ".go": source_code.GO,
    ".rs": source_code.RUST,
    ".java .cs .kt .kts .scala .swift": source_code.JAVA,
    ".c .h .cc .cpp .cxx .hh .hpp .cu": source_code.C,
    ".rb .rake": source_code.RUBY,
    ".sh .bash .zsh": source_code.SHELL,
    ".sql": source_code.SQL,
}
# For files whose names tell nothing: scripts, and manual pages.
_BY_FIRST_LINES: dict[str, Finder] = {
    r"#!.*\bpython": source_code.PYTHON,
    r"#!.*\bnode\b": source_code.JAVASCRIPT,
    r"#!.*\bruby\b": source_code.RUBY,
    r"#!.*\b(?:ba|da|k|z)?sh\b": source_code.SHELL,
    r"\s*+[.'](?s:.*?)(?<![^\n])\.S[Hh] |\.TH ": commands.ROFF,
}
_BY_SUFFIX = {suffix: finder for suffixes, finder in _ROWS.items() for suffix in suffixes.split()}
_HEAD = 10_000  # characters


def choose_finder(name: str, text: str) -> Finder:
    """A page's source is often published with ".txt" after its own suffix."""
    suffix = Path(name.lower().removesuffix(".gz").removesuffix(".txt")).suffix
    by_head = (finder for head, finder in _BY_FIRST_LINES.items() if re.match(head, text[:_HEAD]))
    return _BY_SUFFIX.get(suffix) or next(by_head, titles.text_headings)


def find_headings(finder: Finder, text: str, start: int = 0) -> list[Heading]:
    """Those after `start`, and a break at each form feed, which starts a page."""
    pages = [Heading(feed.start(), PAGE_BREAK) for feed in re.finditer("\f", text)]
    return pages + [
        Heading(start + place, level, unicodedata.normalize("NFC", title), anchor)
        for place, level, title, anchor, _ in finder(text[start:].replace("\f", "\n"))
    ]
