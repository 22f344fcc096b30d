"""Where a page's sections start: at its headings and the terms that it defines, with anchors."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from searchlab.ingest.extract.page_roles import is_note
from searchlab.ingest.extract.page_tree import INLINE, Element, Page
from searchlab.ingest.sections import DEEPEST_HEADING, MAX_HEADING, Heading

Spans = dict[Element, list[int]]  # the start and end in the text of each element that is kept

# Within a definition, h1 to h6 and then captions lie below its term, and above any inner term.
_CAPTION, _TERM = 7, 8
_MAX_SIGNATURE = 60  # characters
_MAX_CAPTION = 120
_STARTING_TAGS = {"dt", "tr", "li", "p"}  # Beside headings, only these may start a section.
_TERM_TAGS = {"code", "tt", "kbd", "samp", "var", "dfn", "b", "strong", "th"}
_GENERATED_ID = re.compile(r"(id[mp]?|index|SEC|x)?[-_.\d]+")
_PARAMETERS = re.compile(r"(?<=[\w>]) ?\(.{12,}\)")
# These label a part of a definition, and define nothing themselves.
_FIELD = re.compile(
    r"((type )?parameters?|arguments|returns?( type| values?)?|raises|throws|exceptions|yields"
    r"|since|see also|overrides|specified by|note|warning|author|deprecated):?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[\[(]?\d+[\]).]?|[•·]")
_ADMONITION = re.compile(r"(note|tip|hint|warning|caution|important|danger|attention)\W*", re.I)
_BLANKS = re.compile(r"\s*")


def find_headings(page: Page, text: str, spans: Spans) -> list[Heading]:
    return _Outliner(page, text, spans).headings()


class _Scope(NamedTuple):
    element: Element  # The heading holds until this ends.
    level: int


class _Anchors:
    """The fragments of a URL that lead into a page. Of two with one name, the first is found."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._targets: dict[str, Element] = {}
        for element in page.elements:
            if (name := element.attributes.get("id")) and element.tag not in ("button", "input"):
                self._targets.setdefault(name, element)
        for element in page.elements:
            if element.tag == "a" and (name := element.get("name")):
                self._targets.setdefault(name, element)
        self._at: defaultdict[int, list[str]] = defaultdict(list)
        for name, element in sorted(self._targets.items(), key=lambda pair: pair[1].first):
            # An anchor at the end of a heading is that heading's, and not the next line's.
            around = islice(element.ancestors(), 2)
            if not any((e.rank or e.tag == "dt") and e.position < element.position for e in around):
                self._at[element.position].append(name)

    def start_at(self, element: Element) -> bool:
        return element.position in self._at

    def best(self, element: Element) -> str:
        names = list(self._leading_to(element))
        readable = (name for name in names if not _GENERATED_ID.fullmatch(name))
        return next(readable, names[0] if names else "")

    def _leading_to(self, element: Element) -> Iterator[str]:
        inner = [element, *self._page.inner(element)]
        named = [
            name
            for node in inner
            for name in (node.get("id"), node.get("name"))
            if self._targets.get(name) is node
        ]
        above = self._at.get(element.position, [])[:-65:-1]
        above = [name for name in above if self._targets[name].first < element.first]
        links = (unquote(node.get("href")[1:]) for node in inner if node.get("href")[:1] == "#")
        yield from (name for name in links if name in named or name in above)  # its permalink
        yield from named
        # The section that it opens has a better name than the labels that other pages link to.
        parent = element.parent or element
        yield from sorted(above, key=lambda name: self._targets[name] is not parent)
        is_near = element.position - parent.position < 30  # after a number or a date
        opens_section = element.rank and is_near and parent.tag == "section"
        if opens_section and self._targets.get(parent.get("id")) is parent:
            yield parent.get("id")


class _Outliner:
    def __init__(self, page: Page, text: str, spans: Spans) -> None:
        self._page, self._text, self._spans = page, text, spans
        self._anchors = _Anchors(page)
        self._found: list[Heading] = []
        self._scopes: list[_Scope] = []
        self._rank = 0  # of the last heading outside any definition
        self._resume = 0  # the first node after those that the last heading was made of

    def headings(self) -> list[Heading]:
        for element in [e for e in self._spans if e.size and (e.rank or e.tag in _STARTING_TAGS)]:
            if element.first < self._resume:
                continue
            self._end_scopes(element.first)
            if element.rank:
                self._heading(element)
            elif element.tag == "dt":
                self._definition(element)
            elif self._anchors.start_at(element):
                self._entry(element)
        self._end_scopes(len(self._page.nodes))
        return [heading for heading in self._found if heading.start < len(self._text)]

    def _heading(self, element: Element) -> None:
        # If its end tag is missing, it ends at the next block.
        inner = self._page.inner(element)
        blocks = (node for node in inner if node.tag in ("p", "dl", "ul", "pre") or node.rank)
        body = next((e for e in blocks if e.position > element.position and e in self._spans), None)
        end = self._spans[body][0] if body else self._spans[element][1]
        text = self._text[self._start(element) : end].strip()
        parent = element.parent or element
        if _ADMONITION.fullmatch(text) and is_note(parent):
            return
        if element.rank <= self._rank:  # Old pages leave lists open, or indent with them.
            self._scopes.clear()
        outer = self._outer_level()
        if not outer:
            self._rank = element.rank
            self._scopes.clear()
        self._add(element, outer + element.rank, _without_parameters(text, element))
        self._resume = body.first if body else element.last

    def _definition(self, first: Element) -> None:
        if any(node.rank or node.tag == "dl" for node in self._page.inner(first)):
            return
        parent = first.parent or first
        terms, is_defined = [first], False
        for node in map(self._page.nodes.__getitem__, range(first.last + 1, parent.last)):
            if not isinstance(node, Element) or node.first < terms[-1].last:
                continue
            if node.tag == "dt" and node.position == terms[-1].end:
                terms.append(node)
            elif node.tag == "dd" or node.size:
                is_defined = node.tag == "dd"
                break
        self._resume = terms[-1].last
        if self._scopes and self._scopes[-1].element is parent:
            self._end(self._scopes.pop().level, self._start(first))
        names = [_without_parameters(self._text_of(term), term) for term in terms]
        anchor = next(filter(None, map(self._anchors.best, terms)), "")
        if (is_defined or anchor) and not self._is_label(first, names[0]):
            level = self._outer_level() + _TERM
            self._add(first, level, ", ".join(filter(None, dict.fromkeys(names))), anchor)
            self._scopes.append(_Scope(parent, level))

    def _is_label(self, term: Element, name: str) -> bool:
        """Whether it numbers a footnote, refers to another page or names a part of a definition."""
        if is_note(term.parent or term):
            return True
        if _NUMBER.fullmatch(name):  # Status codes are numbers too.
            return "label" in term.get("class") or not name.isdigit()
        if term.get("id"):
            return False
        if _FIELD.fullmatch(name):
            return bool(self._scopes) or name.endswith(":")
        links = (e for e in self._page.inner(term) if e.get("href")[:1] not in ("", "#"))
        is_reference = any(2 * link.size > term.size for link in links)
        return is_reference and not self._anchors.best(term)

    def _entry(self, element: Element) -> None:
        """A row, item or paragraph with an anchor, which starts with a term in code or in bold."""
        first = next((t.parent for t in self._page.texts(element) if t.data.strip()), element)
        around = [outer for outer in (first, *first.ancestors()) if element.holds(outer)]
        term = next((outer for outer in reversed(around) if outer.tag in _TERM_TAGS), None)
        if term is None or term not in self._spans or is_note(element):
            return
        if any(outer.rank or outer.tag == "dt" for outer in around):
            return
        line = next(outer for outer in around if outer.tag not in INLINE)
        parent = element.parent or element
        if element.tag == "p":  # It is a caption, if the term is all or most of it.
            is_caption = term.tag in ("b", "strong") and 3 * term.size > 2 * element.size
            if not is_caption or element.size > _MAX_CAPTION or element.size == parent.size:
                return
            scope, name = _Scope(parent, self._outer_level() + _CAPTION), term
        else:
            is_head = element.tag == "tr" and all(
                cell.tag == "th"
                for cell in self._page.children(element)
                if isinstance(cell, Element)
            )
            if is_head or term.size == element.size:
                return
            is_own_line = line.size < element.size and line.size < MAX_HEADING
            scope, name = (
                _Scope(element, self._outer_level() + _TERM),
                line if is_own_line else term,
            )
        text = self._text_of(name).partition("\n")[0]
        if (anchor := self._anchors.best(element)) and not _ADMONITION.fullmatch(text):
            if self._scopes and self._scopes[-1] == scope:
                self._scopes.pop()
            self._add(element, scope.level, _without_parameters(text, name), anchor)
            self._scopes.append(scope)
            self._resume = name.last

    def _outer_level(self) -> int:
        """The level of the term whose definition is open, or 0."""
        level = self._scopes[-1].level // _TERM * _TERM if self._scopes else 0
        return min(level, DEEPEST_HEADING - _TERM)

    def _end_scopes(self, place: int) -> None:
        while self._scopes and self._scopes[-1].element.last < place:
            element, level = self._scopes.pop()
            self._end(level, self._skip_blanks(self._spans[element][1]))

    def _end(self, level: int, start: int) -> None:
        self._append(Heading(start, level))

    def _add(self, element: Element, level: int, text: str, anchor: str = "") -> None:
        if text := " ".join(text.split()):
            anchor = anchor or self._anchors.best(element)
            self._append(Heading(self._start(element), level, text, anchor))

    def _append(self, heading: Heading) -> None:
        last = self._found[-1] if self._found else None
        if last and not last.text and last.start == heading.start and last.level >= heading.level:
            self._found.pop()
        self._found.append(heading)

    def _text_of(self, element: Element) -> str:
        start, end = self._spans.get(element, (0, 0))
        return self._text[start:end].strip()

    def _start(self, element: Element) -> int:
        return self._skip_blanks(self._spans[element][0])

    def _skip_blanks(self, start: int) -> int:
        blanks = _BLANKS.match(self._text, start)
        return max(blanks.end() if blanks else 0, start)


def _without_parameters(text: str, element: Element) -> str:
    """A long signature is called by its name. A remark in brackets follows a blank, and stays."""
    text = " ".join(text.split())[: 10 * MAX_HEADING]
    match = _PARAMETERS.search(text) if len(text) > _MAX_SIGNATURE else None
    if match is None or (match[0][0] == " " and match[0][2] != " " and element.rank):
        return text
    return f"{text[: match.start()]}(…){text[match.end() :]}"
