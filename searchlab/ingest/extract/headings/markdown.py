"""Markdown's headings, with the anchors that GitHub gives them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from searchlab.ingest.sections import Heading

_LONGEST_SOURCE = 2000  # characters of a heading with its markup
_ITEM = r"(?:[-+*]|\d{1,9}[.)])[ \t]++"
# A full parser would take ten times as long, to find blocks that hold no heading.
_BLOCK = re.compile(
    rf"""^(?:
      [ \t]*+(?:{_ITEM})?(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+).*+
        (?s:.*?)(?:\n[ \t]*+(?P=fence)[`~]*+[ \t]*+$|\Z)
    | [ ]{{0,3}}(?:
        <!--(?s:.*?)(?:-->|\Z).*+
      | \{{/\*(?s:.*?)(?:\*/|\Z).*+
      | \$\$[ \t]*+(?>\n(?![ \t]*+\$\$).++)++\n[ \t]*+\$\$.*+
      | <(?P<tag>(?i:pre|script|style|textarea))(?![^\s>])(?s:.*?)(?:</(?i:(?P=tag))>|\Z).*+
      | (?P<hashes>\#{{1,6}})(?:[ \t](?P<title>.*+))?$
      | (?P<underline>=++|-++)[ \t]*+$
      | (?P<rule>[-*_])(?>[ \t]*+(?P=rule)){{2,}}+[ \t]*+$
    ))""",
    re.MULTILINE | re.VERBOSE,
)
_LAST_BLANK_LINE = re.compile(r"(?s:.*)\n[ \t]*+\n")
_INDENTED_CODE = re.compile(r"(?>(?: {4}| {0,3}\t).*+\n)*+")
# A line of dashes after one of these is a rule.
_NOT_A_PARAGRAPH = re.compile(rf"^ {{0,3}}(?:{_ITEM}|[>|]|</?\w+[^<>\n]*+>$|\[[^]\n]++]:)", re.M)
_REFERENCE = re.compile(r"^ {0,3}\[([^]\n]++)]:", re.MULTILINE)
_EXPLICIT_ID = re.compile(r"\\?\{(?::? ?|/\* ?)#([^\s{}*\\]++)[^{}]*+}\Z")
_MARKUP = re.compile(r"[][*_`~<&\\]")


def markdown_headings(text: str) -> Iterator[Heading]:
    labels = (" ".join(label.split()).upper() for label in _REFERENCE.findall(text))
    references = dict.fromkeys(labels, {"href": "", "title": ""})  # noqa: RUF024 (only read)
    repeats: Counter[str] = Counter()
    for start, level, source in _sources(text):
        source = re.sub(r"(?:^|[ \t])#++\Z", "", source.strip()[:_LONGEST_SOURCE]).rstrip()
        explicit = _EXPLICIT_ID.search(source)
        title = _without_markup(source[: explicit.start()] if explicit else source, references)
        anchor = explicit[1] if explicit else _unique(_slug(title), repeats)
        yield Heading(start, level, title, anchor if title.strip() else "")


def _sources(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, level and markup of each heading."""
    end = -1  # of the last block
    for block in _BLOCK.finditer(text):
        if block["hashes"]:
            yield block.start(), len(block["hashes"]), block["title"] or ""
        elif block["underline"]:
            lines = "\n" + text[end + 1 : block.start()]
            blank = _LAST_BLANK_LINE.match(lines)
            paragraph = _INDENTED_CODE.sub("", lines[blank.end() if blank else 1 :], count=1)
            if not paragraph and "=" in block["underline"]:
                continue  # It is text, and the first line of a paragraph.
            if paragraph and not _NOT_A_PARAGRAPH.search(paragraph):
                level = 1 if "=" in block["underline"] else 2
                source = "\n".join(map(str.strip, paragraph.split("\n")))
                yield block.start() - len(paragraph), level, source
        end = block.end()


def _without_markup(source: str, references: dict[str, dict[str, str]]) -> str:
    source = unicodedata.normalize("NFC", source)
    if not _MARKUP.search(source):
        return source
    [line] = _inline_parser().parseInline(source, {"references": references})
    shown = ("text", "text_special", "code_inline")
    return "".join(
        token.content if token.type in shown else "\n" * token.type.endswith("break")
        for token in line.children
    )


@cache
def _inline_parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt().enable("strikethrough")


def _slug(title: str) -> str:
    """Letters, marks, digits, hyphens and underscores are kept. Each space becomes a hyphen."""
    return "".join(
        sign
        for sign in title.lower().replace(" ", "-")
        if sign in "-_" or unicodedata.category(sign)[0] in "LMN"
    )


def _unique(slug: str, repeats: Counter[str]) -> str:
    anchor = slug
    while anchor in repeats:
        repeats[slug] += 1
        anchor = f"{slug}-{repeats[slug]}"
    repeats[anchor] = 0
    return anchor
