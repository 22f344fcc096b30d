"""Finds a page's boilerplate: the menus, banners and tables of contents around its main content.

To lose content is worse than to keep a menu, so a class or an id is only a hint. The element must
also look like what it is called, by its links, its lack of sentences or its place in the page.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from searchlab.ingest.extract.page_controls import PageLinks
from searchlab.ingest.extract.page_roles import hints_of, landmark, named_hints
from searchlab.ingest.extract.page_tallies import Tally, merged, outermost, places_within
from searchlab.ingest.extract.page_tree import INLINE, Element, Page, Text

_SENTENCE_END = re.compile(r"\.(?:(?<=[^\W\d_A-Z]{2}\.)|(?<=\)\.)|(?<=^\.))(?:\s|$)|。")
_CONTENTS_LABEL = re.compile(r"(table of )?contents:?|on this page|index", re.IGNORECASE)
_INDEX = re.compile(r"\bindex\b", re.IGNORECASE)
_OTHER_SITE = re.compile(r"(https?:)?//", re.IGNORECASE)
_LISTS = ("ul", "ol", "dl")
_BOXES = {*_LISTS, "div", "table", "td", "p", "center", "section", "details", "menu", "form"}
_BOXES |= {"address", "tr"}
_EDGES = {"header", "footer"}
_PARTS = {"main", "article", *_EDGES}
_SCOPES = {"main", "article", "section", "blockquote", "figure", "details", "li", "dd"}
# Lengths of text, in characters.
_LABEL, _BLURB, _PASSAGE = 60, 200, 600


def find_boilerplate(page: Page, name: str) -> set[Element]:
    """`name` is the page's path or URL, by which its links may lead to itself."""
    return _Finder(page, name).boilerplate()


class _Finder:
    def __init__(self, page: Page, name: str) -> None:
        self._page, self._root = page, page.elements[0]
        self._all_links = every = PageLinks(page, name)
        shown = [element for element in page.elements if element.size]
        headings = list(outermost(element for element in shown if element.rank))
        in_headings = places_within(headings)
        self._blocks = [element for element in shown if element.tag not in INLINE]
        listings = [element for element in self._blocks if element.tag == "pre"]
        in_listings = places_within(listings)
        links = [
            link
            for link in outermost(every.shown)
            if link.first not in in_headings
            and link.first not in in_listings
            and not every.is_permalink(link)
        ]
        labels = in_headings | places_within(links)
        self._headings, self._links, self._listings = map(Tally.of, (headings, links, listings))
        self._local = [link for link in links if link in every.fragments]
        self._local_links = Tally.of(self._local)
        self._foreign_links = Tally.of([e for e in links if _OTHER_SITE.match(e.get("href"))])
        self._pager_links = [link for link in links if link in every.pagers]
        self._pagers = Tally.of(self._pager_links)
        self._clear_pagers = Tally.of(list(filter(every.is_clear_pager, self._pager_links)))
        self._sentences = Tally(
            place
            for place, node in enumerate(page.nodes)
            if type(node) is Text
            and ("." in node.data or "。" in node.data)
            and place not in labels
            and _SENTENCE_END.search(node.data)
        )
        titles = [heading for heading in headings if heading.rank == 1]
        own_titles = [title for title in titles if not self._leads_away(title)]
        self._titles = Tally.of(own_titles)
        # A site's name is often an h1 too, which links to its first page.
        is_named = bool(own_titles) and titles[0] is not own_titles[0]
        is_named = is_named and self._sentences.before(own_titles[0]) < 2  # after its motto
        self._site_name = titles[0] if is_named and not self._sentences.before(titles[0]) else None
        landmarks = {block: kind for block in self._blocks if (kind := landmark(block)) in _PARTS}
        self._mains = list(outermost(e for e, kind in landmarks.items() if kind == "main"))
        articles = list(outermost(e for e, kind in landmarks.items() if kind == "article"))
        self._main, self._articles = Tally.of(self._mains), Tally.of(articles)
        self._in_content = places_within(self._mains + articles)
        self._notes = Tally.of([e for e in self._blocks if "footnote" in "".join(e.names)])
        self._first_heading = Tally.of(headings[:1])
        is_list = len(links) > 50 + 10 * self._sentences.count(self._root)
        self._is_index = is_list and bool(_INDEX.search(page.title))
        short = (block for block in self._blocks if len("index") <= block.size < 20)
        self._contents_labels = [e for e in short if _CONTENTS_LABEL.fullmatch(page.text(e))]
        self._contents_starts = {
            label.end
            for label in self._contents_labels
            if (label.rank or label.tag == "p") and not _INDEX.search(page.text(label))
        }
        self._header_and_footer_counts = Counter(
            block.names
            for block in self._blocks
            if (landmarks.get(block) in _EDGES or not _EDGES.isdisjoint(hints_of(block)))
            and not self._is_in_scope(block)
        )

    def boilerplate(self) -> set[Element]:
        found: list[Element] = []
        for block in self._blocks:
            if (not found or block.first > found[-1].last) and self._is_boilerplate(block):
                found.append(block)
        found = merged(found, self._surroundings(Tally.of(found)))
        pagers = self._all_links.bare_pagers(self._pager_links)
        found = merged(found, [*self._opening_links(), *pagers])
        found = merged(found, self._labels(found))
        rest = self._root.size - sum(element.size for element in found)
        if rest <= self._headings.size(self._root) - sum(map(self._headings.size, found)):
            # Only headings are left. Bookmarks are content, unlike a site's list of its own pages.
            links = self._links.count(self._root)
            if not rest or 2 * self._foreign_links.count(self._root) > links:
                found = []
        return {*found, *self._all_links.controls(self._blocks)}

    def _is_boilerplate(self, block: Element) -> bool:
        if block is self._site_name:
            return True
        kind, hints = landmark(block), hints_of(block)
        is_marked = kind in ("nav", "header", "footer", "aside")
        if not (is_marked or (kind in _BOXES and (hints or self._links.count(block) > 1))):
            return False
        if "note" in hints or self._notes.count(block) or self._is_wrapper(block, is_marked):
            return False
        if kind == "nav" or (self._is_index and self._is_index_entries(block)):
            return True
        if "search" in hints and kind == "form":
            return block.size < _BLURB
        # A site has one header and one footer, whereas each card, post or slide has its own.
        if self._header_and_footer_counts[block.names] == 1:
            if "header" in (kind, *hints) and self._is_banner(block, kind == "header"):
                return True
            if "footer" in (kind, *hints) and self._is_footer(block, kind == "footer"):
                return True
        is_sidebar = kind == "aside" or "sidebar" in hints
        if is_sidebar and self._is_beside_content(block):
            return True
        if not self._is_menu(block):
            return self._is_location(block)
        is_named = is_sidebar or kind == "footer" or not hints.isdisjoint(("nav", "menu"))
        return is_named or block.position in self._contents_starts or self._is_unnamed_menu(block)

    def _is_index_entries(self, block: Element) -> bool:
        """The index at the back of a book names every topic, so it would match every query."""
        links = self._links.count(block)
        others = self._sentences.count(block) + self._foreign_links.count(block)
        is_linked = 10 * others < links and self._link_density(block) > 0.25
        return is_linked and not (self._first_heading.count(block) or self._listings.count(block))

    def _is_location(self, block: Element) -> bool:
        """Whether it is a few words that are called navigation, as breadcrumbs are."""
        is_named = "nav" in named_hints(block.names - {"#" + block.get("id")})
        if not is_named or block.size >= 2 * _LABEL or block.tag in ("td", "tr"):
            return False
        if any(tally.count(block) for tally in (self._sentences, self._headings, self._listings)):
            return False
        has_link = any(element.tag == "a" for element in self._page.inner(block))
        return has_link or not self._sentences.before(block)

    def _is_beside_content(self, sidebar: Element) -> bool:
        """Within the content, a sidebar is the author's digression."""
        if sidebar.first in self._in_content or self._articles.count(sidebar):
            return False
        if self._main.size(self._root) or (self._in_content and self._links.count(sidebar)):
            return True
        is_first = not (self._headings.before(sidebar) or self._sentences.before(sidebar))
        is_short = self._prose(sidebar) < (_BLURB if is_first else _LABEL)
        is_stub = is_short and sidebar.size < _BLURB and not self._sentences.count(sidebar)
        return is_stub and (is_first or self._is_footer(sidebar, False))

    def _is_wrapper(self, block: Element, is_marked: bool) -> bool:
        """Whether the content lies in it, as when its end tag is missing."""
        if self._main.count(block):
            return True
        if self._mains and block.first not in self._in_content:
            return False
        if 0 < self._titles.count(block) == self._titles.count(self._root):
            return landmark(block) != "nav" or self._sentences.count(block) > 0
        if is_marked or "footer" in hints_of(block):
            return self._prose(block) > max(_PASSAGE, self._prose(self._root) / 2)
        return 2 * self._sentences.count(block) > self._sentences.count(self._root) > 1

    def _is_banner(self, block: Element, is_marked: bool) -> bool:
        if self._is_in_scope(block) or self._sentences.before(block) or self._prose(block) > _BLURB:
            return False
        above = self._titles.before(block)
        has_title_below = above + self._titles.count(block) < self._titles.count(self._root)
        if above and not has_title_below:
            return False
        if self._headings.count(block):
            return has_title_below and (is_marked or self._links.count(block) > 0)
        if is_marked:
            return has_title_below or self._links.count(block) > 0 or bool(self._mains)
        return self._is_menu(block) and (has_title_below or self._link_density(block) > 0.9)

    def _is_footer(self, block: Element, is_marked: bool) -> bool:
        if (
            self._is_in_scope(block)
            or block.tag in ("td", "tr")
            or self._prose(block) > 2 * _PASSAGE
        ):
            return False
        after = self._root.size - block.end
        is_last = after < min(_BLURB, block.position)
        return is_marked or (is_last and not any("card" in name for name in block.names))

    def _is_menu(self, block: Element) -> bool:
        """Whether it is mostly links, with labels at most between them."""
        links = self._links.count(block)
        if self._listings.count(block) or 3 * self._sentences.count(block) >= links:
            return False
        if self._headings.count(block):
            return self._link_density(block) >= 0.5
        return self._prose(block) <= _LABEL * links

    def _is_unnamed_menu(self, block: Element) -> bool:
        if self._headings.count(block) or self._sentences.count(block):
            return False
        links, pagers = self._links.count(block), self._pagers.count(block)
        is_bar = self._clear_pagers.count(block) > 0 or self._link_density(block) > 0.8
        if pagers > 1 and is_bar and block.size < _BLURB:
            parts = (e for e in self._page.children(block) if isinstance(e, Element))
            return not any(e.tag in _BOXES and self._pagers.count(e) == pagers for e in parts)
        if links < 3 or self._link_density(block) < 0.8:
            return False
        if self._local_links.count(block) >= 0.9 * links:  # a table of contents
            before = self._sentences.before(block)
            is_amid_text = 3 < before < self._sentences.count(self._root) - 1
            least = 8 if is_amid_text else 3 if block.tag in _LISTS else 6
            return links >= least and block.tag in (*_LISTS, "div", "table", "details")
        outer = next((e for e in block.ancestors() if landmark(e) == "header"), None)
        if outer and block.tag in _LISTS and not self._is_in_scope(outer):
            return True
        return (  # a bar above the page's content
            not (self._sentences.before(block) or self._headings.before(block))
            and self._sentences.count(self._root) > 0
            and 2 * self._foreign_links.count(block) < links + 2
            and (self._headings.count(self._root) > 0 or 2 * block.size < self._root.size)
        )

    def _surroundings(self, found: Tally) -> Iterator[Element]:
        """What lies beside the main element, and what is left of a banner without its menus."""
        rest = self._root.size - found.size(self._root)
        for block in self._blocks:
            left = block.size - found.size(block)
            if block.position:
                break
            is_banner = left < min(1.5 * _LABEL, block.size / 2, rest / 5)
            if is_banner and not (self._headings.count(block) or self._main.count(block)):
                yield block
        size = sum(main.size - found.size(main) for main in self._mains)
        has_title = any(map(self._titles.count, self._mains))
        wrappers = {outer for main in self._mains for outer in main.ancestors()}
        for wrapper in wrappers if 3 * size > min(rest, _PASSAGE) else ():
            children = list(self._page.children(wrapper))
            has_text = any(isinstance(child, Text) and child.data.strip() for child in children)
            for child in children:
                if isinstance(child, Text) or (has_text and child.tag in INLINE):
                    continue
                kept = self._main, self._notes, self._articles, self._listings
                is_content = (
                    any(tally.count(child) for tally in kept)
                    or (not has_title and self._opens_content(child))
                    or min(self._prose(child), child.size - found.size(child)) > _BLURB
                )
                if not is_content:
                    yield child

    def _opens_content(self, block: Element) -> bool:
        """Whether it is the title, or a sentence between that and the main element."""
        is_between = self._titles.before(block) > 0 and not self._main.before(block)
        return self._titles.count(block) > 0 or (is_between and self._sentences.count(block) > 0)

    def _opening_links(self) -> Iterator[Element]:
        """A table of contents that is a bare row or column of links, above the first sentence."""
        runs: list[list[Element]] = []
        for link in takewhile(lambda link: not self._sentences.before(link), self._local):
            last = runs[-1][-1] if runs else link
            if not runs or link.parent is not last.parent or link.position > last.end + 1:
                runs.append([])
            runs[-1].append(link)
        for run in runs:
            parent = run[0].parent or run[0]
            is_bar = len(run) > 2 and parent.tag in ("body", "div", "p", "center")
            if is_bar and run[-1].end - run[0].position >= parent.size - 2:
                yield parent
            elif is_bar and run[1].position == run[0].end:
                yield from run

    def _labels(self, found: list[Element]) -> Iterator[Element]:
        """The word "Contents" above a table of contents."""
        starts = {element.position for element in found if element.size}
        for label in self._contents_labels:
            if label.end in starts and not (self._is_index or self._titles.count(label)):
                yield label

    def _prose(self, block: Element) -> int:
        return max(block.size - self._links.size(block) - self._headings.size(block), 0)

    def _link_density(self, block: Element) -> float:
        linked = self._links.size(block)
        return linked / max(linked + self._prose(block), 1)

    def _is_in_scope(self, block: Element) -> bool:
        """Whether a header or footer is that of a part of the page."""
        return any(landmark(outer) in _SCOPES for outer in block.ancestors())

    def _leads_away(self, heading: Element) -> bool:
        inner = (node for node in self._page.children(heading) if isinstance(node, Element))
        return any(
            link.tag == "a" and link.size >= heading.size and "#" not in (link.get("href") or "#")
            for link in (heading.parent or heading, *inner)
        )
