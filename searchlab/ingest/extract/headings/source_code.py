"""Definitions in source code. Patterns find them, and indentation tells how they nest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from searchlab.ingest.sections import Heading

_LONGEST_LINE = 300  # Patterns see no more of a line, so a minified one costs no more than others.
_DEEPEST = 20
_COMMENT = "\0"  # stands for each character of a comment

_LINE = re.compile(r"^([ \t]*+)(\S.{0,%d}+).*+" % _LONGEST_LINE, re.MULTILINE)  # noqa: UP031
_DECORATOR = r"@(?!interface)\w|#\[|\[[A-Z]"
# These belong to the definition before them, though they are not indented under it.
_CONTINUATION = re.compile(
    r"[]{})>#]|(?:end|where|rescue|ensure|throws)\b|(?!try|else|finally|except)\w+:\s*$"
)

_QUOTED = r'"(?>[^"\\\n]|\\(?s:.))*+"?'
_APOSTROPHES = _QUOTED.replace('"', "'")
_CHARACTER = r"'(?:[^'\\\n]|\\.)'"
_TRIPLE_QUOTED = r'"""(?>[^"\\]|\\(?s:.)|"(?!""))*+"{0,3}'
_BACKTICKS = r"`(?>[^`\\]|\\(?s:.))*+`?"
_HERE_DOCUMENT = r"<<[-~]?['\"]?(?P<end>[A-Z_]++)(?s:.*?)(?:^[ \t]*+(?P=end)$|\Z)"
_BLOCK_COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)"
_NOT_STATEMENT = (
    r"(?!(?:if|else|for|foreach|while|do|switch|case|catch|return|throw|new|await|yield|using|lock"
    r"|try|delete|goto|assert|typedef|function|super|import|synchronized(?= ?\())\b)"
)
_GENERICS = r"<(?>[^<>()]|<(?>[^<>()]|<[^<>()]*+>)*+>)*+>"
# Modifiers and a type stand before the name, and no semicolon ends the line, as it would a call.
_TYPED_FUNCTION = (
    rf"{_NOT_STATEMENT}(?:(?>[\w:.]|{_GENERICS})++[][?]*+[ \t*&]++(?<!&& ))+?"
    r"([\w:~]++)(?:<[\w, ]++>)? ?\((?!\{|.*;[\s\0]*+$)"
)


@dataclass(frozen=True)
class Language:
    definitions: tuple[str, ...]  # patterns for the start of a line, whose last group is the name
    comment: str = rf"//.*+|{_BLOCK_COMMENT}"
    string: str = f"{_TRIPLE_QUOTED}|{_QUOTED}|{_CHARACTER}"
    decorator: str = _DECORATOR  # a line that belongs to the definition below it
    is_nested: bool = True  # If not, a definition reaches to the next one.

    def __call__(self, text: str) -> Iterator[Heading]:
        """A definition starts with the comments and decorators right above it."""
        code = re.sub(f"(?P<comment>{self.comment})|{self.string}", _masked, text, flags=re.M)
        definition = re.compile("|".join(self.definitions))
        decorator = re.compile(self.decorator)
        indents: list[int] = []  # of the open definitions
        lead, decorator_indent, last_end = None, None, 0
        for line in _LINE.finditer(code):
            indent, content = len(line[1].expandtabs()), line[2]
            if lead is None or (line.start() > last_end + 1 and decorator_indent is None):
                lead = line.start()
            last_end = line.end()
            if content[0] == _COMMENT:
                continue
            found = definition.match(code, *line.span(2))
            is_decorator = not found and decorator.match(code, *line.span(2))
            if not found and decorator_indent is not None:
                if indent > decorator_indent or content[0] in ")]}":
                    continue
            elif not (found or is_decorator) and _CONTINUATION.match(content):
                lead = None
                continue
            depth = len(indents)
            while indents and indents[-1] >= indent and (found or self.is_nested):
                indents.pop()
            level = min(len(indents) + 1, _DEEPEST) if self.is_nested else 1
            if found:
                start, end = found.span(found.lastindex or 0)
                yield Heading(lead, level, text[start:end])
                indents.append(indent)
            elif len(indents) < depth:
                yield Heading(lead, level)
            decorator_indent = indent if is_decorator else None
            lead = None if decorator_indent is None else lead


def _masked(found: re.Match[str]) -> str:
    """Of the same length, with no words. A string over several lines becomes one line."""
    if found["comment"]:
        return "\n".join(_COMMENT * len(line) for line in found[0].split("\n"))
    return '"' * len(found[0])


_NAME = r"([\w$\u0300-\u036f]++)"  # with the accents of a decomposed letter
PYTHON = Language(
    (rf"(?:async +)?(?:def|class) +{_NAME}",),
    "#.*+",
    "|".join((_TRIPLE_QUOTED, _TRIPLE_QUOTED.replace('"', "'"), _QUOTED, _APOSTROPHES)),
)
JAVASCRIPT = Language(
    (
        r"(?>(?:export|default|declare|abstract|async) )*+"
        rf"(?:function[ *]++|(?:class|interface|(?:const )?enum|namespace) |type (?=.*=)){_NAME}",
        rf"(?:export )?(?:const|let|var) {_NAME}(?::[^=]*+)? *= *(?:async ?)?"
        r"(?:function\b|(?:\([^()]*+\)(?::[^=]*+)?|\w++) *=>|\(\{?$)",
        r"([\w$.]++) ?[=:] ?(?:async )?function\b",
        r"(?>(?:public|private|protected|static|override|async|get|set) )*+[*#]?"
        rf"{_NOT_STATEMENT}{_NAME}(?:<[^()]*>)? ?\([^()]*+\)(?::[^=;]*)? ?\{{[\s\0]*+$",
    ),
    # A slash where a value is due starts a regular expression.
    string=rf"{_QUOTED}|{_APOSTROPHES}|{_BACKTICKS}|[(=,:] ?/(?![/*])(?>[^/\\\n]|\\.)*+/?",
)
GO = Language(
    (rf"func (?:\([^()]*+\) ?(?=\w+[([]))?{_NAME}", rf"type {_NAME}"),
    string=f"{_QUOTED}|{_CHARACTER}|`[^`]*+`?",
)
RUST = Language(
    (
        r'(?>(?:pub(?:\([^()]*+\))?|const|async|unsafe|default|extern|"++) )*+'
        rf"(?:fn|struct|enum|trait|union|macro_rules!|mod(?=.*\{{)) {_NAME}",
        r"(?:unsafe )?impl(?:<.*?>)? (\w[\w:]*+(?:(?:<.*?>)? for [\w:&]++)?)",
    ),
    string=rf'r(?P<end>#++)"(?s:.*?)(?:"(?P=end)|\Z)|"(?>[^"\\]|\\(?s:.))*+"?|{_CHARACTER}',
)
JAVA = Language(
    (
        rf"(?:[a-z]++ )*?(?:class|@?interface|enum|record|struct|object) {_NAME}",
        r"(?:[a-z]++ )*?(?:fun|func|def) (?:<[^()]*> )?([\w.]++)",
        _TYPED_FUNCTION,
    )
)
C = Language(
    (
        r"(?:typedef )?(?:class|struct|union|enum(?: class)?) (\w++)[\s\0]*+(?:[{:]|final|$)",
        _TYPED_FUNCTION,
        rf"(?<![ \t]){_NOT_STATEMENT}(?![A-Z_]++\b[^:])([\w:~]++) ?\((?!.*;[\s\0]*+$)",
    ),
    # Many put a function's type on a line of its own.
    decorator=r"template ?<|(?<![ \t])\w[\w *]*+\0*+$",
)
RUBY = Language(
    (r"(?:private )?(?:def (?:self\.)?|class |module )([\w:]++[?!=]?)",),
    r"#.*+|^=begin(?s:.*?)(?:^=end|\Z)",
    f"{_HERE_DOCUMENT}|{_QUOTED}|{_APOSTROPHES}",
)
SHELL = Language(
    (r"function ([\w:.-]++)", r"([\w:.-]++) ?\(\)(?!;)"),
    r"(?<!\S)#.*+",
    f"{_HERE_DOCUMENT}|{_QUOTED}|{_APOSTROPHES}",
)
SQL = Language(
    (
        r"(?i:create (?:\w++ ){0,3}?(?:table|view|index|function|procedure|trigger|type|sequence)"
        r" ++(?:concurrently )?(?:if not exists )?(?!on )([][\w.\"`]++))",
    ),
    rf"--.*+|{_BLOCK_COMMENT}",
    "'[^']*+'?",
    is_nested=False,
)
