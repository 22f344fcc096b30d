"""Queries and their answers, from a manual's own index. Each reader takes that index's file."""

import html
import re
import zlib
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
Attributes = list[tuple[str, str | None]]


class Target(NamedTuple):
    page: str
    anchor: str


class Entry(NamedTuple):
    query: str
    targets: tuple[Target, ...]  # any of them is right
    is_label: bool = False  # in Sphinx's `std` domain: a section's label, a page's name, an option


def target_of(link: str) -> Target:
    page, _, anchor = link.partition("#")
    return Target(unquote(page), unquote(anchor))


def sphinx_entries(path: Path) -> list[Entry]:
    """The last two dotted parts of each name in objects.inv, whatever its role."""
    inventory = zlib.decompress(path.read_bytes().split(b"\n", 4)[4]).decode()
    return [
        Entry(
            ".".join(name.split(".")[-2:]), (target_of(link.replace("$", name)),), domain == "std"
        )
        for name, domain, link in re.findall(r"(?m)^(.+?) (\w+):\S+ -?\d+ (\S*) ", inventory)
    ]


def docbook_entries(path: Path) -> list[Entry]:
    """A sub-entry follows its parent's words. An entry with no link of its own is left out."""
    entries: list[Entry] = []
    words: list[str] = []  # those of the latest entry at each depth
    for tag, item in re.findall(r"(?s)(</?dl)\b|<dt\b[^>]*>(.*?)</dt>", path.read_text("utf-8")):
        if tag:
            words = words[:-1] if tag == "</dl" else [*words, ""]
            continue
        term = re.split(r',\s*<a class="indexterm"|\(see\s', item)[0]
        words[-1] = _text_of(term)
        if links := re.findall(r'<a class="indexterm" href="([^"]+)"', item):
            entries.append(Entry(" ".join(words), tuple(map(target_of, links))))
    return entries


def keyword_entries(path: Path) -> list[Entry]:
    """The links of SQLite's keyword index."""
    _, _, listing = path.read_text("utf-8").partition("<ul class='lessindent'>")
    return [
        Entry(_text_of(keyword), (target_of(html.unescape(link)),))
        for link, keyword in re.findall(r'<li> <a href="([^"]+)">(.*?)</a>', listing)
    ]


def _text_of(markup: str) -> str:
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


class Anchors(HTMLParser):
    """The section of each anchor in a page, found without searchlab's own reader.

    A section starts at each heading or <dt> that an anchor leads to. An anchor lies in the section
    that holds the first text after it.
    """

    def __init__(self, page: Path) -> None:
        super().__init__()
        self.sections: dict[str, tuple[int, ...]] = {}  # by number, from the outermost to its own
        self._scope: list[tuple[int, int]] = []  # each open section's level and number
        self._waiting: list[str] = []
        self._level = 0  # of the heading or <dt> whose text is next
        self._lists = 0
        self._is_in_terms = False  # Terms with one definition share a section.
        self.feed(page.read_text("utf-8", "replace"))

    def handle_starttag(self, tag: str, attrs: Attributes) -> None:
        names = ("id", "name") if tag == "a" else ("id",)
        self._waiting += [value for name, value in attrs if name in names and value]
        self._lists += tag == "dl"
        if tag in HEADINGS:
            self._level = int(tag[1])
        elif tag == "dt" and not self._is_in_terms:
            self._level = len(HEADINGS) + self._lists
        elif tag == "dd":
            self._is_in_terms = False

    def handle_endtag(self, tag: str) -> None:
        if tag == "dl" and self._lists:
            self._close(len(HEADINGS) + self._lists)
            self._lists -= 1
            self._is_in_terms = False

    def handle_data(self, data: str) -> None:
        if not data.strip():
            return
        if self._level and self._waiting:
            self._close(self._level)
            self._scope.append((self._level, len(self.sections)))
            self._is_in_terms = self._level > len(HEADINGS)
        for anchor in self._waiting:
            self.sections.setdefault(anchor, tuple(number for _, number in self._scope))
        self._waiting, self._level = [], 0

    def _close(self, level: int) -> None:
        self._scope = [section for section in self._scope if section[0] < level]
