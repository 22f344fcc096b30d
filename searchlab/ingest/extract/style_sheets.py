"""What a page's own style sheets say of an element: whether it is hidden, or stands apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import or_
from typing import Any, NamedTuple

import tinycss2

Names = frozenset[str]  # an element's tag, its ".class"es and its "#id"

_NAME = re.compile(r"[.#]?[\w-]+")
_PLAIN_SELECTOR = re.compile(r"[\w.#\s>-]+")
_CONDITIONS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|:[\w-]+")
_COMBINATOR = re.compile(r"[\s>+~]+")
_DRAWS_BESIDE = re.compile(r"::|:(?:before|after|first-l)")
_SPACING = re.compile(r"(?:margin|padding)(?:-left|-right|-inline.*)?")
_NOT_ZERO = re.compile(r"[1-9]")
_MAX_TRIALS = 5_000_000  # of a rule on an element, in one page. They take some seconds.
_SHORT_STYLE = 2000  # characters; a style may hold a whole picture


class Look(NamedTuple):
    hides: bool = False
    shows: bool = False
    is_box: bool = False  # It is set off from its neighbours.
    has_boxes: bool = False  # Its children are.


PLAIN = Look()


class _Rule(NamedTuple):
    path: tuple[Names, ...]  # the ancestors that it asks for, then the element
    is_direct: bool  # Each is the parent of the next.
    look: Look


class StyleSheets:
    """An element is hidden only if no rule, such as one for hovering or phones, may show it."""

    def __init__(self) -> None:
        # Sets, since some pages repeat a sheet before each element that uses it.
        self._rules: defaultdict[str, set[_Rule]] = defaultdict(set)
        self._trials = 0
        self.subjects: set[str] = set()  # No rule changes an element that has none of these names.

    def add(self, sheet: str, media: str = "", may_hide: bool = True) -> None:
        for rule in _parse_sheet(sheet, media.strip().lower() in ("", "all", "screen")):
            if rule.look.hides and not may_hide:
                rule = rule._replace(look=Look(is_box=True))
            # A rule that sets only a colour still shows that the page describes that class.
            rules = self._rules[subject := min(rule.path[-1], default="")]
            if any(rule.look):
                rules.add(rule)
                self.subjects.add(subject)

    def describes(self, names: Names) -> bool:
        return any(name in self._rules for name in names if name.startswith("."))

    def look(self, names: Names, ancestors: Iterator[Names], own: Look) -> Look:
        """`ancestors` start with the parent, and `own` is what the element's tag says."""
        if self._trials > _MAX_TRIALS:
            return own
        look = own
        around: list[Names] = []  # listed only if a rule asks for them
        for subject in self.subjects & names:
            self._trials += len(self._rules[subject])
            for rule in self._rules[subject]:
                if len(rule.path) > 1:
                    around += ancestors
                if _matches(rule, names, around):
                    look = _combined(look, rule.look)
        return look._replace(hides=own.hides) if look.hides and look.shows else look


@cache
def _combined(one: Look, other: Look) -> Look:
    return Look(*map(or_, one, other))


def _matches(rule: _Rule, names: Names, ancestors: Sequence[Names]) -> bool:
    if not rule.path[-1] <= names:
        return False
    nearest = iter(ancestors)
    for wanted in rule.path[-2::-1]:
        if not any(map(wanted.issubset, [next(nearest, Names())] if rule.is_direct else nearest)):
            return False
    return True


@lru_cache(8)  # The pages of a site share theirs.
def _parse_sheet(sheet: str, always: bool) -> list[_Rule]:
    try:
        return list(_rules(tinycss2.parse_stylesheet(sheet, True, True), always))
    except RecursionError:
        return []


def _rules(nodes: Iterable[Any], always: bool) -> Iterator[_Rule]:
    for node in nodes:
        if node.type == "at-rule" and node.content:
            is_screen = tinycss2.serialize(node.prelude).strip().lower() in ("screen", "all")
            yield from _rules(tinycss2.parse_rule_list(node.content), always and is_screen)
        elif node.type == "qualified-rule":
            look = _look(node.content)
            for selector in map(str.strip, tinycss2.serialize(node.prelude).split(",")):
                if _DRAWS_BESIDE.search(selector):
                    continue
                path = tuple(map(_names, _COMBINATOR.split(_CONDITIONS.sub("", selector))))
                if always and selector.isalnum():  # A tag's default gives way to any other rule.
                    yield _Rule(path, False, look._replace(shows=False))
                elif always and _PLAIN_SELECTOR.fullmatch(selector):
                    yield _Rule(path, ">" in selector, look)
                elif look.shows:
                    yield _Rule(path[-1:], False, Look(shows=True))


def _names(compound: str) -> Names:
    return Names(name if name[0] in ".#" else name.lower() for name in _NAME.findall(compound))


def parse_style(style: str) -> Look:
    return _parse_short_style(style) if len(style) < _SHORT_STYLE else _parse_style(style)


def _parse_style(style: str) -> Look:
    try:
        look = _look(style)
    except RecursionError:
        return PLAIN
    return look if any(look) else PLAIN


_parse_short_style = lru_cache(4096)(_parse_style)


def _look(block: Any) -> Look:
    values = {
        found.lower_name: tinycss2.serialize(found.value).strip().lower()
        for found in tinycss2.parse_blocks_contents(block, True, True)
        if found.type == "declaration"
    }
    display, visibility = values.get("display", ""), values.get("visibility", "")
    is_spaced = any(_SPACING.fullmatch(key) and _NOT_ZERO.search(values[key]) for key in values)
    hides = display == "none" or visibility in ("hidden", "collapse")
    return Look(
        hides=hides,
        shows=not hides and bool(display or visibility),
        is_box=display not in ("", "none", "inline", "contents")
        or values.get("position") in ("absolute", "fixed")
        or values.get("float", "none") != "none"
        or is_spaced,
        has_boxes=display.endswith(("flex", "grid")),
    )
