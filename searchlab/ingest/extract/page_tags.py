"""Cuts HTML into tags and texts, as a browser does. A page repeats its tags, so each is read once.

Parsers in C give no text's line, and html.parser spends most of its time on the repeated tags.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice, repeat
from typing import NamedTuple

from searchlab.ingest.extract.style_sheets import PLAIN, Look, Names, parse_style

UNSEEN = {
    *("script", "style", "template", "noscript", "title", "iframe", "noframes", "noembed"),
    *("datalist", "rp", "audio", "video", "desc", "metadata", "annotation", "annotation-xml"),
}
PLAIN_TEXT = ("title", "textarea")  # In these, "<" starts no markup.
RANKS = {f"h{rank}": rank for rank in range(1, 7)}
WRITTEN_BREAK = "\v"  # stands for `&#10;`, which ends a line of the text but none of the file

# What is left open runs to the end of the page, so no part of it is scanned twice.
_VALUE = r"""(?:"[^"]*+"|'[^']*+'|[^\s>]*+)"""
ATTRIBUTES = rf"[^>=]*+(?>=\s*+{_VALUE}[^>=]*+)*+"
_REST_OF_TAG = rf"(?=[\s/>]){ATTRIBUTES}(?<!/)>"
_WITH_CODE = "|".join(
    rf"{name}{_REST_OF_TAG}(?>[^<]++|<(?!/{name}[\s/>]))*+" for name in ("script", "style")
)
# One that lacks its end tag is taken for an ordinary element, so that the rest is not lost.
_WITH_TEXT = "|".join(
    rf"{name}{_REST_OF_TAG}(?>[^<]++|<(?!/?{name}[\s/>]))*+(?=</)" for name in PLAIN_TEXT
)
_COMMENT = r"!--(?:-?>|.*?(?:--!?>|\Z))|[!?/][^>]*+>?"
_MARKUP = re.compile(
    rf"(<(?:(?i:{_WITH_CODE}|{_WITH_TEXT})|/?[a-zA-Z]{ATTRIBUTES}>?|{_COMMENT}))",
    re.ASCII | re.DOTALL,
)
_TAG = re.compile(rf"<(/?)([a-zA-Z][^\s/>=]*+)({ATTRIBUTES})>", re.ASCII)
ATTRIBUTE = re.compile(rf"([^\s/=]++)(?:\s*+=\s*+({_VALUE}))?", re.ASCII)
_SHORT = 300  # characters; a tag may hold a whole picture
_FLEX_CLASSES = {".flex", ".grid", ".inline-flex", ".d-flex", ".d-inline-flex", ".d-grid"}


@dataclass(slots=True, eq=False)
class Tag:
    """A comment neither starts nor ends an element, and `<a/>` does both."""

    name: str
    starts: bool
    ends: bool
    attributes: dict[str, str]
    names: Names = Names()  # noqa: RUF009 (it is immutable)
    rank: int = 0  # from 1 to 6 for a heading
    look: Look = PLAIN  # by the tag alone, before style sheets and the elements around it
    content: str = ""  # the script, style sheet or plain text that follows it


class Markup(NamedTuple):
    tags: list[Tag]
    texts: list[str]  # the one after each tag, as it is written
    lines: Iterator[int]  # on which each text starts


def split_markup(source: str) -> Markup:
    pieces = ["", *_MARKUP.split(source)]  # So the first text has a tag before it too.
    if pieces[-2][1:2].isalpha() and ">" not in pieces[-2]:  # It was no tag, as in "a<b".
        pieces[-3:] = ["".join(pieces[-3:])]
    written = pieces[::2]
    tags = {each: _read_short(each) if len(each) < _SHORT else _read(each) for each in set(written)}
    lines = accumulate(map(str.count, pieces, repeat("\n")), initial=1)
    return Markup(list(map(tags.__getitem__, written)), pieces[1::2], islice(lines, 1, None, 2))


def unescape(text: str) -> str:
    """Its line ends remain those of the file."""
    return "\n".join(
        [html.unescape(line).replace("\n", WRITTEN_BREAK) for line in text.split("\n")]
    )


def _read(written: str) -> Tag:
    if not (match := _TAG.match(written)):
        return Tag("", False, False, {})
    slash, name, rest = match.groups()
    name = name.lower()
    if slash:
        return Tag(name, False, True, {})
    attributes: dict[str, str] = {}
    value = ""
    for key, value in ATTRIBUTE.findall(rest):
        is_quoted = value[:1] in ("'", '"') and value[0] == value[-1]
        attributes.setdefault(key.lower(), html.unescape(value[1:-1] if is_quoted else value))
    ends = rest.endswith("/") and not (value and rest.endswith(value))  # unlike <a href=docs/>
    names = _names(name, attributes.get("id", ""), attributes.get("class", ""))
    rank, look = _rank(name, attributes), _look(name, attributes, names)
    return Tag(name, True, ends, attributes, names, rank, look, written[match.end() :])


_read_short = lru_cache(8192)(_read)  # The pages of a site share most of theirs.


@lru_cache(1024)
def _names(name: str, identifier: str, classes: str) -> Names:
    return Names([name, f"#{identifier}", *("." + each for each in classes.split())])


def _rank(name: str, attributes: dict[str, str]) -> int:
    if name in RANKS or attributes.get("role") == "heading":
        return RANKS.get("h" + attributes.get("aria-level", "")) or RANKS.get(name, 2)
    return 0


def _look(name: str, attributes: dict[str, str], names: Names) -> Look:
    look = parse_style(attributes["style"]) if "style" in attributes else PLAIN
    if (
        name in UNSEEN
        or attributes.get("hidden", "until-found") != "until-found"
        or (name == "dialog" and "open" not in attributes)
    ):
        look = look._replace(hides=True)
    if name == "tspan" and "x" in attributes:  # SVG starts each line so.
        look = look._replace(is_box=True)
    return look if names.isdisjoint(_FLEX_CLASSES) else look._replace(has_boxes=True)
