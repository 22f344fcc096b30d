"""Whether two files among the hits are one document, so that showing both would add nothing.

Documents made from one template are as alike as copies are. What tells them apart is that each has
words where the other has others, while a copy only gains or loses markup, a header or a footer.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from searchlab.analysis.alignment import agreement, share_found
from searchlab.analysis.marks import Span
from searchlab.ingest.sections import window_cuts
from searchlab.search.matches import Match

_FEWEST_CHARACTERS = 80  # Shorter texts are equal by chance, and their paths are what they say.
_MOST_ADDED = 0.1  # of a text, as a header or a footer
_LEAST_SHARED = 0.7  # of a passage's words
_OPENING = 1000  # characters
_LONGEST_COMPARED = 20_000  # characters that are compared word by word
_SUFFIXES = re.compile(r"(?:\.(?:rst|md|adoc|x?html?))?\.[A-Za-z]\w{0,7}(?:\.(?:gz|bz2|xz|zst))?\Z")


def stem_of(key: str) -> str:
    """What the formats of a page share: `json` of `library/json.html` and `json.rst.txt`."""
    return _SUFFIXES.sub("", key.rpartition("/")[2]).casefold()


@dataclass(eq=False)
class Candidate(Match):
    """A match, with what it is compared by."""

    format: str
    held: list[int]  # for each term of the query, how many of its sections have it

    @cached_property
    def stem(self) -> str:
        return stem_of(self.document.id)

    @cached_property
    def facts(self) -> dict[str, object]:
        """What the file states besides its text, such as a mail's subject and sender."""
        title = self.document.title
        stated = "" if self.document.id.endswith(title) else title
        metadata: dict[str, object] = json.loads(self.document.metadata)
        return metadata | {"extension": None, "title": stated}

    @cached_property
    def lines(self) -> str:
        return f"\n{_lines(self.document.text)}\n"

    @cached_property
    def heading(self) -> str:
        """The letters of the one that the passage starts with."""
        headings = () if self.section.is_continued else self.section.headings
        name = "".join(headings[-1:]).partition("(")[0]  # A rendering may shorten a signature.
        return "".join(filter(str.isalnum, name)).casefold()

    @property
    def anchor(self) -> str:
        return self.section.anchor

    @property
    def bounds(self) -> Span:
        return self.section.start, self.section.end

    @property
    def can_fold(self) -> bool:
        """Records are rows that a user has told apart by their ids, whatever they hold."""
        return bool(self.document.outline) and len(self.document.text) >= _FEWEST_CHARACTERS


def is_copy(match: Candidate, leader: Candidate) -> bool:
    """Whether the leader shows all that the match would."""
    if list(map(bool, match.held)) != list(map(bool, leader.held)):
        return False  # Only one has a word that was asked for.
    shorter, longer = sorted((match, leader), key=lambda found: len(found.document.text))
    short, long = shorter.document.text, longer.document.text
    if match.format == leader.format:
        return (
            len(short) >= (1 - _MOST_ADDED) * len(long)
            and match.facts == leader.facts
            and (short == long or _is_framed(shorter, longer))
        )
    if match.stem == leader.stem:
        return _is_other_format(match, leader, short, long)
    if len(long) > min(2 * len(short), _LONGEST_COMPARED) or share_found(short, long, 8) < 0.5:
        return short == long
    # Nothing but their words ties these two, so all of those must agree.
    both = (agreement(one, (0, len(one)), other) for one, other in permutations((short, long)))
    return _is_other_format(match, leader, short, long) and all(
        found.shared >= 1 - _MOST_ADDED and not (found.replaced or found.inserted or found.in_title)
        for found in both
    )


def _is_framed(inner: Candidate, outer: Candidate) -> bool:
    """Whether one only has more lines before or after the other's, away from what matched."""
    passage = _lines(outer.document.text[slice(*outer.bounds)])
    return inner.held == outer.held and inner.lines in outer.lines and passage in inner.lines


def _lines(text: str) -> str:
    """Without the blank ones. Indentation stays, since in code it has a meaning."""
    return "\n".join(filter(None, map(str.rstrip, text.split("\n"))))


def _is_other_format(match: Candidate, leader: Candidate, short: str, long: str) -> bool:
    """A source may include other files, and its rendering adds words, so less is asked here."""
    if not _shows(leader, match) or share_found(short, long, 16) < 0.25:
        return False
    if not is_same_section(match, leader):
        # The leader's passage may be missing from the match, but must not be contradicted there.
        found = agreement(leader.document.text, leader.bounds, match.document.text)
        if found.shared >= _LEAST_SHARED and (found.replaced or found.inserted):
            return False
    # A template's blanks are mostly at its start.
    size = len(short) if len(short) <= 4 * _OPENING else _OPENING
    opening = 0, next(window_cuts(short, 0, len(short), size), len(short))
    return not agreement(short, opening, long).replaced


def _shows(leader: Candidate, match: Candidate) -> bool:
    at = leader.section.start if is_same_section(match, leader) else None
    found = agreement(match.document.text, match.bounds, leader.document.text, at)
    return found.shared >= _LEAST_SHARED and not (found.replaced or found.inserted)


def is_same_section(one: Candidate, other: Candidate) -> bool:
    """A rendering may put a module's name, or a number, before a heading."""
    short, long = sorted((one.heading, other.heading), key=len)
    return bool(short) and long.endswith(short)
