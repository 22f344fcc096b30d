"""Titles in plain text, reStructuredText and AsciiDoc, and the definitions under them."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from searchlab.ingest.sections import Heading

_DEFINITION_LEVEL = 40  # deeper than any title
_LONGEST_TITLE = 200
_SNIFFED = 100_000  # characters

_UNDERLINE = re.compile(r"\n(([!-/:-@\[-`{-~─━═])\2++)[ \t]*+$", re.MULTILINE)
_BLANK_LINE = re.compile(r"[ \t]*+\n[ \t]*+(?:\n|\Z)")
# Columns, a time of day, or the end of a sentence.
_NOT_A_TITLE = re.compile(r"[^\s.\d](?:\t|  )|\||\d:\d\d|[^.][.,;]\Z")

_RST_SIGN = re.compile(r"^\.\. (?:[\w:-]++(?<=::)|_[^:\n]++:)", re.MULTILINE)
_RST_ROLE = re.compile(r"(?::[\w:+-]{1,40}:)?`++~?([^`<]*+(?:<[^`>]*+>[^`]++)?)[^`]*+`++_{0,2}")
_RST_EMPHASIS = re.compile(r"(?<![\w*\\])(\*\*?)(\w[^*]*+)\1|\\(.)")
_RST_LINE = re.compile(
    r"^(?P<indent>[ \t]*+)(?:\.\. ++(?P<name>[\w+-]++(?>:[\w+-]++)*+):: *+)?(?P<rest>.*+)", re.M
)
# Those of Sphinx's domains, and those that manuals add under the same kind of name.
_RST_DEFINITION = re.compile(
    r"(?!.*(?:module|namespace|rst-class|cssclass))(?:\w+:.*|.*(?:function|method|class|attribute"
    r"|data|exception|option|var|variable|command|decorator|property|member|macro|type)"
    r"|describe|object|confval|opcode|setting)"
)
_RST_CODE = ("code", "code-block", "sourcecode", "parsed-literal", "raw")

_ASCIIDOC_SIGN = re.compile(
    r"\A\s*+= \w|^\[\[[\w-]++]] *+$|^(?:include|ifdef|ifndef)::|^\[(?:verse|source)[],]"
    r"|\S:: *+\n\t|\blink\w*+:\S[^\s[]{0,200}+\[|^ *+\n={2,4} \w[^=\n]*+\n *+\n",
    re.MULTILINE,
)
_ASCIIDOC_UNDERLINES = "=-~^+"
_ASCIIDOC_BLOCK = re.compile(
    r"^(?P<fence>-{4,}+|\.{4,}+|\+{4,}+|/{4,}+|```)\w*+[ \t]*+$"
    r"|^(?P<signs>={1,6})[ \t]++(?P<title>.++)"
    r"|^(?P<terms>(?>(?!//).{1,200}?(?<![:\s])::++(?:[ \t]*+\n|(?=[ \t])))++)"
    r"|^[ \t]*+\n(?P<after>)(?=[^\s+])(?!.{1,200}?::\s)",
    re.MULTILINE,
)
_ASCIIDOC_MARKUP = re.compile(
    r"\[\[[^][]*+]]|`|(?<!\w)['*]|['*](?!\w)|[ \t]=++\Z|\b(?:https?|link):[^\s[]*+(?=\[)"
)
_TITLE_MARK = re.compile(r"(?:\[.*]|\.\. _.*:|:[\w-]+:.*)?")  # what may stand right above a title


class _Underlined(NamedTuple):
    start: int  # of its overline, if it has one
    end: int
    title: str
    underline: str
    is_overlined: bool
    is_set_apart: bool  # from the text above it
    excess: int  # by how many columns the underline is longer


def text_headings(text: str) -> Iterator[Heading]:
    """For a text whose name does not tell its markup."""
    if _RST_SIGN.search(text, 0, _SNIFFED):
        return rst_headings(text)
    if _ASCIIDOC_SIGN.search(text, 0, _SNIFFED):
        return asciidoc_headings(text)

    def is_title(line: _Underlined) -> bool:
        stands_alone = line.is_overlined or _BLANK_LINE.match(text, line.end)
        return (
            line.is_set_apart
            and len(line.underline) > 2
            and line.underline[0] in "=-~^*#+_─━═"
            and (abs(line.excess) <= 2 or (line.excess > 0 and bool(stands_alone)))
            and not _NOT_A_TITLE.search(line.title)
        )

    return _in_order_of_appearance(text, is_title, str)


def rst_headings(text: str) -> Iterator[Heading]:
    def is_title(line: _Underlined) -> bool:
        is_long_enough = line.excess >= 0 or len(line.underline) > 3
        return line.is_set_apart and is_long_enough and not line.title.startswith(".. ")

    def without_markup(title: str) -> str:
        parts = _RST_ROLE.split(title)
        parts[::2] = (_RST_EMPHASIS.sub(r"\2\3", part) for part in parts[::2])
        return "".join(parts)

    yield from _rst_definitions(text)
    yield from _in_order_of_appearance(text, is_title, without_markup)


def asciidoc_headings(text: str) -> Iterator[Heading]:
    # An underline looks like the fence of a listing, and only its length tells them apart.
    titles = {
        line.end - len(line.underline): line
        for line in _underlined(text)
        if line.underline[0] in _ASCIIDOC_UNDERLINES
        and abs(line.excess) <= 2
        and line.is_set_apart
        and not re.match(r"[.[]|.*:\Z", line.title)
    }
    places, place, is_defining = sorted(titles, reverse=True), 0, False
    block = _ASCIIDOC_BLOCK.search(text)
    while block or places:
        if places and (not block or places[-1] <= block.start()):
            if (line := titles[places.pop()]).start >= place:
                level = _ASCIIDOC_UNDERLINES.index(line.underline[0]) + 1
                yield Heading(line.start, level, _ASCIIDOC_MARKUP.sub("", line.title))
                place, is_defining = line.end, False
        elif block:
            place = block.end()
            if block["fence"]:
                place = _fence_end(text, block["fence"], place)
            elif block["title"]:
                title = _ASCIIDOC_MARKUP.sub("", block["title"][:_LONGEST_TITLE].rstrip())
                yield Heading(block.start(), len(block["signs"]), title)
            elif block["terms"]:
                terms = (term.strip().rstrip(":") for term in block["terms"].splitlines())
                title = _ASCIIDOC_MARKUP.sub("", ", ".join(terms))
                yield Heading(block.start(), _DEFINITION_LEVEL, title)
                is_defining = True
            elif block["after"] is not None and is_defining:
                yield Heading(place, _DEFINITION_LEVEL)
                is_defining = False
        if block and block.start() < place:
            block = _ASCIIDOC_BLOCK.search(text, place)


def _fence_end(text: str, fence: str, start: int) -> int:
    ends = (line.end() for line in _UNDERLINE.finditer(text, start) if line[1] == fence)
    return next(ends, len(text))


def _underlined(text: str) -> Iterator[_Underlined]:
    last_end = -1
    for under in _UNDERLINE.finditer(text):
        start, line = _line_before(text, under.start() + 1)
        title = unicodedata.normalize("NFC", line.strip())
        if len(title) > _LONGEST_TITLE or not any(map(str.isalnum, title)):
            continue
        above_start, above = _line_before(text, start)
        if is_overlined := above == under[1] and above_start > last_end:
            start, above = above_start, ""
        elif line[0].isspace():
            continue
        is_set_apart = start == last_end + 1 or bool(_TITLE_MARK.fullmatch(above))
        # Some writers count a wide character as two columns, and some as one.
        wide = sum(unicodedata.east_asian_width(sign) in "WF" for sign in title)
        excess = min(len(under[1]) - len(title), len(under[1]) - len(title) - wide, key=abs)
        yield _Underlined(start, under.end(1), title, under[1], is_overlined, is_set_apart, excess)
        last_end = under.end() if is_set_apart else last_end


def _line_before(text: str, place: int) -> tuple[int, str]:
    """Its start and its text. `place` is the start of a line."""
    start = text.rfind("\n", 0, max(place - 1, 0)) + 1
    return start, text[start:place].rstrip()


def _in_order_of_appearance(
    text: str, is_title: Callable[[_Underlined], bool], without_markup: Callable[[str], str]
) -> Iterator[Heading]:
    """Each new kind of underline is one level deeper than the last."""
    levels: dict[tuple[str, bool], int] = {}
    for line in filter(is_title, _underlined(text)):
        level = levels.setdefault((line.underline[0], line.is_overlined), len(levels) + 1)
        yield Heading(line.start, level, without_markup(line.title))


def _rst_definitions(text: str) -> list[Heading]:
    """Each reaches as far as the lines that are indented under it."""
    headings: list[Heading] = []
    indents: list[int] = []  # of the open definitions
    module, literal, stacked_at = "", None, -1
    for line in _RST_LINE.finditer(text):
        name, rest = line["name"], line["rest"].rstrip()
        indent = len(line["indent"].expandtabs())
        if not (name or rest) or (literal is not None and indent > literal):
            continue
        is_comment = rest == ".." or (rest.startswith(".. ") and not rest.startswith(".. _"))
        is_literal = name in _RST_CODE if name else is_comment or rest.endswith("::")
        literal = indent if is_literal else None
        is_stacked = line.start() == stacked_at and indents[-1] == indent
        depth = len(indents)
        while indents and indents[-1] >= indent:
            indents.pop()
        level = min(_DEFINITION_LEVEL + len(indents), 2 * _DEFINITION_LEVEL)
        if name and name.endswith("module") and "-" not in name:
            module = "" if rest == "None" else f"{rest[:_LONGEST_TITLE]}."
        if name and rest and _RST_DEFINITION.fullmatch(name[:_LONGEST_TITLE]):
            # The parameters would weigh as much as the name.
            title = re.sub(r"(?<=\w)\(.*|\\", "", rest[:_LONGEST_TITLE])
            is_member = not indents and title.replace(".", "_").isidentifier()
            if is_member and not re.match(r"(?!py:)\w+:|.*(?:var|option|describe)", name):
                title = module + title.removeprefix(module)
            if is_stacked:
                first = headings.pop()
                headings.append(first._replace(text=f"{first.text[:_LONGEST_TITLE]}, {title}"))
            else:
                headings.append(Heading(line.start(), level, title))
            indents.append(indent)
            stacked_at = line.end() + 1
        elif len(indents) < depth:
            headings.append(Heading(line.start(), level))
    return headings
