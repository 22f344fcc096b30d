"""An EPUB 2 or 3 book: its pages in reading order, under the names in its table of contents.

A page is one XHTML file. It may hold several chapters, and a long chapter may fill several pages.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.package import XML_ERRORS, Package, open_package, resolve
from searchlab.ingest.extract.page_tree import parse_page
from searchlab.ingest.extract.pieces import JoinedText
from searchlab.ingest.extract.web_page import read_page_with_targets
from searchlab.ingest.input_file import InputFile, NotTextError
from searchlab.ingest.sections import DEEPEST_HEADING, Heading

log = logging.getLogger(__name__)

MAX_STYLE_BYTES = 200_000  # of the sheets that a page links to, since each page applies them anew

_DEEPEST_ENTRY = 10  # A page's other headings lie below all entries of the table of contents.
_NOT_LETTERS = re.compile(r"[\W_]+")
_BLANKS = re.compile(r"\s*")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_HIDDEN_ATTRIBUTE = re.compile(r"\shidden(?==|>)")
_DRM = "it is protected by DRM, so only its seller's program can open it"


class _Entry(NamedTuple):
    """Of the table of contents."""

    part: str
    fragment: str
    level: int
    name: str


def read_epub(file: InputFile) -> Extracted:
    with open_package(file) as package:
        root = package.parse("meta-inf/container.xml").find("rootfiles/rootfile")
        main = "" if root is None else resolve("", root.get("full-path", ""))
        if (spine := (book := package.parse(main)).find("spine")) is None:
            raise UnreadableError(file.name, "it is not an EPUB book")
        items = {item.get("id"): item for item in book.iterfind("manifest/item")}

        def parts(chosen: Iterator[Element]) -> list[str]:
            return list(dict.fromkeys(resolve(main, item.get("href", "")) for item in chosen))

        navs = parts(item for item in items.values() if "nav" in item.get("properties", "").split())
        ncxs = parts(item for item in items.values() if "dtbncx" in item.get("media-type", ""))
        listed = (items[key] for entry in spine if (key := entry.get("idref")) in items)
        pages = parts(item for item in listed if "ml" in item.get("media-type", "xhtml"))
        # Books without DRM list their fonts there, which are only obfuscated.
        encrypted = package.parse("meta-inf/encryption.xml").iter("CipherReference")
        if {resolve("", found.get("URI", "")) for found in encrypted}.intersection(pages):
            raise UnreadableError(file.name, _DRM)
        chapters = _Chapters(package, _contents(package, navs, ncxs))
        # All are unpacked first, so that a book past a limit is refused before any is parsed.
        unpacked = {part: package.read_markup(part) for part in pages if part not in navs}
        for part, data in unpacked.items():
            chapters.add_page(part, data)
        if not chapters.text.size:
            raise UnreadableError(file.name, "it has no text; its pages may be pictures")
        return chapters.text.extracted(" ".join(book.findtext("metadata//title", "").split()))


def _contents(package: Package, navs: list[str], ncxs: list[str]) -> list[_Entry]:
    """From EPUB 3's navigation page, or else from EPUB 2's NCX."""
    try:
        return [entry for part in navs for entry in _nav_entries(package, part)] or [
            entry
            for part in ncxs
            for top in package.parse(part).iterfind("navMap")
            for entry in _ncx_entries(part, top, 1)
        ]
    except (*XML_ERRORS, NotTextError):
        log.warning("%s: its table of contents is damaged, and is not used.", package.file.name)
        return []


def _nav_entries(package: Package, part: str) -> Iterator[_Entry]:
    # The list is often hidden, since the reading program shows it in a menu of its own.
    source = _HIDDEN_ATTRIBUTE.sub(
        " data-hidden", _source(package, part, package.read_markup(part))
    )
    page = parse_page(source.replace("<br", " <br"))
    navs = [element for element in page.elements if element.tag == "nav"]
    contents = [nav for nav in navs if "toc" in nav.get("epub:type").split()] or navs
    for label in page.elements:
        names_list = label.parent and label.parent.tag == "li" and label.tag in ("a", "span")
        if (label.get("href") or names_list) and contents and contents[0].holds(label):
            level = sum(outer.tag == "li" for outer in label.ancestors())
            yield _entry(part, label.get("href"), level, page.text(label))


def _ncx_entries(part: str, parent: Element, level: int) -> Iterator[_Entry]:
    for point in parent.iterfind("navPoint"):
        for target in point.findall("content")[:1]:
            yield _entry(part, target.get("src", ""), level, point.findtext("navLabel/text", ""))
        yield from _ncx_entries(part, point, level + 1)


def _entry(part: str, address: str, level: int, name: str) -> _Entry:
    path, _, fragment = address.partition("#")
    level = min(max(level, 1), _DEEPEST_ENTRY)
    return _Entry(resolve(part, path), unquote(fragment), level, name.strip())


def _with_targets(package: Package, contents: list[_Entry]) -> list[_Entry]:
    """An entry that leads nowhere, as a part's name may, starts where the first below it does."""
    found: list[_Entry] = []
    for entry in reversed([entry for entry in contents if entry.name]):
        if entry.part in package.members:
            found.append(entry)
        elif found and found[-1].level > entry.level:
            found.append(entry._replace(part=found[-1].part, fragment=found[-1].fragment))
    return found[::-1]


def _source(package: Package, part: str, data: bytes) -> str:
    """As HTML, which would take XHTML's CDATA for a comment."""
    source = package.file.embedded(part, data).read()
    return _CDATA.sub(lambda found: found[1].replace("&", "&amp;").replace("<", "&lt;"), source)


class _Chapters:
    def __init__(self, package: Package, contents: list[_Entry]) -> None:
        self._package = package
        self.text = JoinedText(package.file)
        self._entries: defaultdict[str, list[_Entry]] = defaultdict(list)
        for entry in _with_targets(package, contents):
            self._entries[entry.part].append(entry)
        self._count = 0
        self._sheet = cache(package.read)
        # By the level of each open entry, the rank of the heading with which its page shows it.
        self._ranks: dict[int, int] = {}

    def add_page(self, part: str, data: bytes) -> None:
        name = self._package.file.name
        if part not in self._package.members:
            log.warning("%s: its page %s is missing from the file.", name, part)
            return
        try:
            source = _source(self._package, part, data)
            page, targets = read_page_with_targets(name, source, partial(self._styles, part))
        except NotTextError:
            if self._package.members.keys() & {"meta-inf/rights.xml", "rights.xml"}:
                raise UnreadableError(name, _DRM) from None
            log.warning("%s: its page %s is not text, and is not read.", name, part)
            return
        headings = [Heading(*each[:3]) for each in page.headings]  # No URL leads into a book.
        if entries := self._entries.get(part):
            headings = self._under_entries(page.text, headings, entries, targets)
        elif page.text:
            headings = self._unlisted(page.text, headings)
        self.text.add(page.text, headings, end="\n\n")

    def _styles(self, page: str, addresses: list[str]) -> str:
        """They say which spans are lines of their own, and which are parts of one word."""
        sheets = list(map(self._sheet, dict.fromkeys(resolve(page, each) for each in addresses)))
        if sum(map(len, sheets)) > MAX_STYLE_BYTES:
            return ""
        return "\n".join(sheet.decode("utf-8-sig", "replace") for sheet in sheets)

    def _under_entries(
        self, text: str, headings: list[Heading], entries: list[_Entry], targets: dict[str, int]
    ) -> list[Heading]:
        """An entry replaces the heading that it leads to, if that says nothing else."""
        shown = {heading.start: heading for heading in headings if heading.text}
        chapters: list[Heading] = []
        replaced = set()
        for entry in entries:
            if entry.fragment and entry.fragment not in targets and chapters:
                continue  # A broken link must not rename the chapter before it.
            start = _after_blanks(text, targets.get(entry.fragment, 0))
            heading = shown.get(start)
            if heading and _letters(heading.text) in _letters(entry.name):
                replaced.add(heading)
            self._open(entry.level, heading.level if heading else 1)
            chapters.append(Heading(start, entry.level, entry.name))
        return chapters + [_below(heading) for heading in headings if heading not in replaced]

    def _unlisted(self, text: str, headings: list[Heading]) -> list[Heading]:
        """The page continues a chapter, unless it starts with a heading as large as that one's."""
        first = headings[0] if headings and headings[0].start == _after_blanks(text, 0) else None
        if self._entries and self._ranks:
            levels = (level for level, rank in self._ranks.items() if first and first.level <= rank)
            level = next(levels, 0)
        else:
            level = 1
        self._count += 1
        if not level:
            return list(map(_below, headings))
        if first:
            self._open(level, first.level)
            return [first._replace(level=level), *map(_below, headings[1:])]
        label = "Front matter" if self._entries else f"Chapter {self._count}"
        return [Heading(0, 1, label=label), *map(_below, headings)]

    def _open(self, level: int, rank: int) -> None:
        self._ranks = {outer: each for outer, each in self._ranks.items() if outer < level}
        self._ranks[level] = rank


def _below(heading: Heading) -> Heading:
    return heading._replace(level=min(_DEEPEST_ENTRY + heading.level, DEEPEST_HEADING))


def _after_blanks(text: str, start: int) -> int:
    blanks = _BLANKS.match(text, start)
    return blanks.end() if blanks else start


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()
