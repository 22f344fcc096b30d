"""Parse a query into the words that rank and the condition that a hit must meet.

group  = {either}
either = both {"OR" both}
both   = unary {"AND" unary}
unary  = "NOT" unary | [("title" | "text") ":"] (word | word"*" | '"' words '"' | "(" group ")")
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from searchlab.scanner import Scanner

FIELDS = ("title", "text")
MAX_CLAUSES = 1024

_QUOTES = '"“”„«»＂'
_QUOTE = f"[{_QUOTES}]"
_WORD = rf"[^\s(){_QUOTES}]+"
_ENDS = rf"(?![^\s(){_QUOTES}])"
# In `a 27" or 32" screen`, no quote opens anything.
_PHRASE = re.compile(rf"(?<![0-9]){_QUOTE}([^{_QUOTES}]*){_QUOTE}")

has_quote = re.compile(_QUOTE).search


@dataclass(frozen=True)
class Phrase:
    """One word or several."""

    text: str
    field: str | None = None


@dataclass(frozen=True)
class Prefix:
    text: str
    field: str | None
    place: int


@dataclass(frozen=True)
class Not:
    inner: "Condition"


@dataclass(frozen=True)
class Joined:
    needs_all: bool
    parts: tuple["Condition", ...]


Condition = Phrase | Prefix | Not | Joined


class Query(NamedTuple):
    text: str  # without operators, and without what it excludes
    wanted: list[Phrase | Prefix]  # its clauses that rank
    condition: Condition | None


def parse_plain(text: str) -> Query:
    """Balanced quotes make a phrase, and nothing else is an operator."""
    phrases = [Phrase(words) for words in dict.fromkeys(_PHRASE.findall(text))]
    if not phrases:
        return Query(text, [Phrase(text)], None)
    if len(phrases) > MAX_CLAUSES:
        Scanner(text, "query").fail(f"it has more than {MAX_CLAUSES:,} phrases")
    text = _PHRASE.sub(r" \1 ", text)
    return Query(" ".join(text.split()), [Phrase(text)], Joined(True, tuple(phrases)))


def parse_syntax(text: str) -> Query:
    parser = _Parser(text)
    condition = parser.group(None, outermost=True)
    if parser.place < len(text):
        parser.fail("this bracket closes nothing")
    if condition and not parser.wanted:
        parser.fail("it only excludes; add something to look for", 0)
    return Query(" ".join(clause.text for clause in parser.wanted), parser.wanted, condition)


def required_phrases(condition: Condition | None) -> list[str]:
    """Those that a snippet should show."""
    if isinstance(condition, Joined):
        return [text for part in condition.parts for text in required_phrases(part)]
    return [condition.text] if isinstance(condition, Phrase) else []


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text, "query")
        self.wanted: list[Phrase | Prefix] = []
        self._is_negated = False
        self._clauses = 0

    def group(self, field: str | None, outermost: bool = False) -> Condition | None:
        """Words side by side are alternatives, and beside a stricter clause they only rank."""
        strict: list[Condition] = []
        loose: list[Condition] = []
        while not self.sees(r"\)|\Z"):
            is_marked = self.sees(rf"{_QUOTE}|\(|\w+:")
            clause = self._joined("OR", field)
            is_word = isinstance(clause, Phrase | Prefix) and not is_marked
            (loose if is_word else strict).append(clause)
        # Plain words leave a model free to find a document that has none of them.
        are_free = outermost and not any(isinstance(clause, Prefix) for clause in loose)
        if loose and not are_free and all(isinstance(clause, Not) for clause in strict):
            strict.append(Joined(False, tuple(loose)))
        return Joined(True, tuple(strict)) if strict else None

    def _joined(self, operator: str, field: str | None) -> Condition:
        parts: list[Condition] = []
        while not parts or self.accept(operator + _ENDS):
            parts.append(self._joined("AND", field) if operator == "OR" else self._unary(field))
        return Joined(operator == "AND", tuple(parts)) if len(parts) > 1 else parts[0]

    def _unary(self, field: str | None) -> Condition:
        start = self.place
        if self.accept("NOT" + _ENDS):
            with self.nested():
                self._is_negated ^= True
                inner = self._unary(field)
                self._is_negated ^= True
            return Not(inner)
        if name := self.accept(r"[^\W\d]\w*:(?![:/])"):
            if (field := name[:-1].lower()) not in FIELDS:
                self.fail(
                    "the fields are title: and text:; quote it, or use a filter for any other",
                    start,
                )
            start = self.place
        if not self.accept(r"\("):
            return self._clause(field)
        with self.nested():
            group = self.group(field)
        if not self.accept(r"\)"):
            self.fail("this bracket is never closed", start)
        return group or self.fail("these brackets are empty", start)

    def _clause(self, field: str | None) -> Phrase | Prefix:
        start = self.place
        self._clauses += 1
        if self._clauses > MAX_CLAUSES:
            self.fail(f"it has more than {MAX_CLAUSES:,} words and phrases")
        clause: Phrase | Prefix
        if self.sees(_QUOTE):
            quoted = self.accept(f"{_QUOTE}[^{_QUOTES}]*{_QUOTE}")
            clause = Phrase((quoted or self.fail("this quote is never closed"))[1:-1], field)
        else:
            word = self.expect(
                rf"(?!(?:AND|OR|NOT){_ENDS}){_WORD}", "a word, a phrase or a bracket"
            )
            if "*" in word[:-1] or word == "*":
                self.fail("* can only end a word", start + word.index("*"))
            clause = Prefix(word[:-1], field, start) if word[-1] == "*" else Phrase(word, field)
        if not self._is_negated:
            self.wanted.append(clause)
        return clause
