"""What an element says that it is: by its tag or role, and less surely by its classes and id."""

import re
from functools import lru_cache

from searchlab.ingest.extract.page_tree import Element
from searchlab.ingest.extract.style_sheets import Names

_ROLES = {
    **dict.fromkeys(("navigation", "search", "menu", "menubar", "doc-toc"), "nav"),
    "banner": "header",
    "contentinfo": "footer",
    "complementary": "aside",
    "main": "main",
    "article": "article",
}
_NOTE_ROLES = ("note", "notes", "doc-tip", "doc-notice")
_HINTS = {
    "nav": re.compile(
        r"(top|sub|side|main|site|bottom|left|right)?nav(igation|bar|head(er)?|foot(er)?)?"
        r"|nav(path|links?|list|menu|box|row|tree)|breadcrumbs?|pagination|prevnext"
        r"|(local|mini|page)?toc(tree)?|tableofcontents"
    ),
    "menu": re.compile(r"\w*menu(bar)?|(top|tool|tab)bar|pager|share|sharing|social"),
    "sidebar": re.compile(r"\w*sidebar"),
    "header": re.compile(r"(page|site)?header|masthead|banner"),
    "footer": re.compile(r"(page|site|print)?footer|colophon"),
    "search": re.compile(r"search(box|form|bar|menu)?"),
    "note": re.compile(r"(foot|end)?notes?|admonition|callout|warning|tip|caution|important"),
}
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_STATE = re.compile(r".(has|with|without|no|is|tag|category)[-_]")  # as in "has-sidebar"


def landmark(element: Element) -> str:
    """The tag that its role stands for, or else its own."""
    tag = "nav" if element.tag == "search" else element.tag
    return _ROLES.get(element.get("role").lower(), tag) if "role" in element.attributes else tag


def hints_of(element: Element) -> frozenset[str]:
    if "role" in element.attributes and element.get("role").endswith(_NOTE_ROLES):
        return frozenset(["note"])
    return named_hints(element.names)


def is_note(element: Element) -> bool:
    """Whether it is called a footnote or an admonition."""
    return "note" in hints_of(element)


@lru_cache(1024)
def named_hints(names: Names) -> frozenset[str]:
    # A section's id comes from its heading, which may be about menus or footers.
    is_section = any(
        name.startswith(("section", ".sect", ".refsect", ".chapter")) for name in names
    )
    words = [
        word.lower()
        for name in names
        if name[0] in ("." if is_section else ".#") and not _STATE.match(name)
        for word in (*WORD.findall(name), "".join(WORD.findall(name)))
    ]
    return frozenset(hint for hint, pattern in _HINTS.items() if any(map(pattern.fullmatch, words)))
