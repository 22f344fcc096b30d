"""Links and buttons that work a page, and are no part of its text: pagers, permalinks, "edit"."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from searchlab.ingest.extract.page_roles import WORD
from searchlab.ingest.extract.page_tree import Element, Page, Text

_PAGER = re.compile(
    r"\W*(prev(ious)?|next|up|home|(table of )?contents|(?P<common>top|back|index))"
    r"( (page|chapter|section|topic))?\W*|[<>«»←→↑]+",
    re.IGNORECASE,
)
_SKIP_LINK = re.compile(r"(skip|jump) (to|nav)|(back|return|go) to (the )?top\W*$", re.IGNORECASE)
_CONTROL = re.compile(r"\[ ?(edit|edit source|edit \| edit source|source|src) ?\]")
_GLYPHS = {"¶", "#", "§", "🔗", "⚓", "⚓︎", "◆", "∞", "\u200b", "\uf0c1"}
_LONGEST = 30  # characters of a control


class PageLinks:
    """`name` is the page's path or URL, by which its links may lead to itself."""

    def __init__(self, page: Page, name: str) -> None:
        self._page = page
        links = [e for e in page.elements if e.tag == "a" and "href" in e.attributes]
        self._labels = {link: page.text(link) for link in links if link.size <= _LONGEST}
        self.pagers = set(filter(self._is_pager, links))  # to the next page, or up
        self.shown = [link for link in links if link.size or link in self.pagers]
        self.fragments: dict[Element, str] = {}  # where those lead that stay in this page
        own_paths = "", re.split(r"[/\\]", name)[-1]
        for link in self.shown:
            path, _, fragment = link.attributes["href"].partition("#")
            if fragment and path in own_paths:
                self.fragments[link] = unquote(fragment)

    def is_permalink(self, link: Element) -> bool:
        """Whether it leads to the element that it stands in."""
        if link not in self.fragments:
            return False
        outer = link.parent or link
        names = link.get("name"), link.get("id"), outer.get("id"), (outer.parent or outer).get("id")
        return self.fragments[link] in names

    def is_clear_pager(self, pager: Element) -> bool:
        """Words such as "index" and "top" also name what a manual defines."""
        words = _PAGER.fullmatch(self._labels.get(pager, ""))
        return "rel" in pager.attributes or not (words and words["common"])

    def bare_pagers(self, pagers: Iterable[Element]) -> Iterator[Element]:
        """Those of them that stand together with no element of their own around them."""
        for parent, count in Counter(link.parent for link in pagers).items():
            children = list(self._page.children(parent)) if parent and count > 1 else []
            if not any(isinstance(node, Text) and WORD.search(node.data) for node in children):
                links = (node for node in children if isinstance(node, Element))
                yield from (link for link in links if link.tag == "a" and self._is_pager(link))

    def controls(self, blocks: Iterable[Element]) -> Iterator[Element]:
        """Controls that are no part of the text around them, such as a heading's permalink."""
        for button in (block for block in blocks if block.tag == "button"):
            parent = button.parent or button
            # In an accordion, the button is all of the heading but its number.
            if parent.rank and button.position - parent.position > 3 and button.size < _LONGEST:
                yield button
        for link, text in self._labels.items():
            parent, is_local = link.parent or link, link in self.fragments
            if text in _GLYPHS:
                is_part = link.size < parent.size and (parent.rank or parent.tag == "dt")
                if text == "¶" or self.is_permalink(link) or (is_part and is_local):
                    yield link
            elif _CONTROL.fullmatch(text) or (is_local and _SKIP_LINK.match(text)):
                yield link
            elif text.startswith("edit") and self._is_bracketed_control(parent):
                yield parent

    def _is_bracketed_control(self, element: Element) -> bool:
        return element.size < _LONGEST and bool(_CONTROL.fullmatch(self._page.text(element)))

    def _is_pager(self, link: Element) -> bool:
        return (
            link.get("rel").lower() in ("prev", "previous", "next", "up")
            or link.get("accesskey").lower() in ("p", "n", "u")
            or (
                link.size < 20
                and bool(_PAGER.fullmatch(self._labels.get(link) or self._page.text(link)))
            )
        )
