"""From what a user asks to what rankers take: words, a text, and the documents that are allowed."""

import logging
import operator
import os
import re
from collections.abc import Sequence
from functools import reduce
from itertools import islice
from typing import BinaryIO, Literal, NamedTuple, TypedDict

import numpy as np

from searchlab.analysis.analyzer import STOPPED, compose
from searchlab.analysis.identifiers import exact_terms
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest import pictures
from searchlab.ingest.fields import MAX_QUERY_CHARACTERS, whole_characters
from searchlab.ingest.parts import ImagePart
from searchlab.lexical import syntax
from searchlab.lexical.term_weights import TfIdf
from searchlab.lexical.word_searcher import Selection
from searchlab.ranking.query_batch import QueryBatch, has_letter_or_digit
from searchlab.scanner import Scanner
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

QueryImage = str | os.PathLike[str] | bytes | BinaryIO

MAX_EXPANSION = 10_000
_LIKE_TERMS = 25
_CORRECTED_WORDS = 8
_SHORTEST_TYPO = 5
# Not a prefix, an operator, a field's name or the start of "haven't".
_CORRECTABLE = re.compile(
    r"\b(?!(?:AND|OR|NOT)\b|(?i:title|text):)[^\W\d_]{3,40}\b(?!\*|['\u2019][tT]\b)"
)


class SearchOptions(TypedDict, total=False):
    """The keyword arguments of `Index.search`."""

    where: str | None
    syntax: bool
    like: str | None
    image: QueryImage | None
    passages: bool
    explain: bool
    sort: str | None
    fold: bool


class SearchRequest(NamedTuple):
    query: str = ""
    where: str | None = None
    syntax: bool = False
    like: str | None = None
    image: QueryImage | None = None  # a picture's file, or its content
    passages: bool = False  # whether the hits are passages, and not documents
    explain: bool = False
    sort: str | None = None  # a field, which may end in :desc
    fold: bool = True  # whether near-copies make one hit
    texts_only: bool = False

    def repeatable(self) -> "SearchRequest":
        """An open file is read now, since a search may run again on a newer commit."""
        if self.image is not None and hasattr(self.image, "read"):
            return self._replace(image=self.image.read(pictures.MAX_BYTES + 1))
        return self


class Notice(NamedTuple):
    """Why the words of a query match nothing. A ranker with vectors may still give hits."""

    cause: Literal["no_words", "stop_words", "unknown_words"]
    message: str


def checked(queries: Sequence[str]) -> list[str]:
    for query in queries:
        if not isinstance(query, str):
            raise UsageError(f"A query must be a string, not {query!r:.40}.")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise UsageError(f"A query can have at most {MAX_QUERY_CHARACTERS:,} characters.")
    return [query if query.isascii() else whole_characters(query) for query in queries]


def allowed_by(snapshot: Snapshot, where: str | None) -> Selection | None:
    return None if where is None else snapshot.field_index.passing(where)


def interpret(snapshot: Snapshot, request: SearchRequest) -> tuple[QueryBatch, list[str]]:
    """The query as rankers take it, and the phrases that a snippet should show."""
    [text] = checked([request.query])
    allowed = allowed_by(snapshot, request.where)
    if request.texts_only and snapshot.textless is not None:
        allowed = _both(allowed, ~snapshot.textless[:-1])
    if bool(text.strip()) + (request.like is not None) + (request.image is not None) > 1:
        raise UsageError("Give a query, or a document or picture to match, not both.")
    if request.image is not None:
        return QueryBatch(snapshot, [""], allowed, part=_image_part(snapshot, request.image)), []
    if request.like is not None:
        ordinal = snapshot.ordinal_of(str(request.like))
        others = snapshot.other_than(ordinal)
        words = "" if snapshot.is_textless(ordinal) else _key_words(snapshot, ordinal)
        return QueryBatch(snapshot, [words], _both(allowed, others), like=ordinal), []
    if not request.syntax and not syntax.has_quote(text):
        return QueryBatch(snapshot, [text], allowed), []
    matcher = _Matcher(snapshot, text, request.syntax)
    query, words = matcher.query, matcher.words()
    allowed = _both(allowed, matcher.documents(query.condition))
    batch = QueryBatch(snapshot, [query.text], allowed, [words])
    return batch, syntax.required_phrases(query.condition)


def unmatched(snapshot: Snapshot, text: str, has_operators: bool) -> Notice | None:
    """None if the index holds a word of the query."""
    matcher = _Matcher(snapshot, checked([text])[0], has_operators)
    if not has_letter_or_digit(matcher.query.text):
        return Notice("no_words", "The query has no letters or digits.")
    if not snapshot.has_vocabulary:
        return None
    bags = QueryBatch(snapshot, [matcher.words()]).bags
    if snapshot.searcher.holders((bags.for_sections() if bags.wordings else bags).terms).any():
        return None
    if bags.terms or any(isinstance(clause, syntax.Prefix) for clause in matcher.query.wanted):
        return Notice("unknown_words", "No word of the query is in the index.")
    return Notice(
        "stop_words", "No word of the query is in the index, which leaves out such common words."
    )


def suggest(snapshot: Snapshot, query: str) -> str | None:
    query = compose(checked([query])[0])
    if not snapshot.has_vocabulary:
        return None
    words = list(dict.fromkeys(_CORRECTABLE.findall(query)))
    tokens = snapshot.analyzer.analyze(words)
    holders = snapshot.searcher.holders(tokens.dictionary.strings.decode())
    unknown = [
        (word, tokens.spellings[tokens.words[first]])
        for word, first, end in zip(words, tokens.offsets, tokens.offsets[1:], strict=False)
        if end - first == 1 and tokens.terms[first] != STOPPED and not holders[tokens.terms[first]]
    ]
    corrections = {
        word: _correction(snapshot, folded, is_alone=len(holders) == 1)
        for word, folded in unknown[:_CORRECTED_WORDS]
    }
    corrected = _CORRECTABLE.sub(lambda word: corrections.get(word[0]) or word[0], query)
    return None if corrected == query else corrected


def _correction(snapshot: Snapshot, word: str, is_alone: bool) -> str | None:
    """An index lacks many real words, so one among others is corrected only if a typo is likely.

    Most short words are one edit from another, and few typos are in the first letter.
    """
    near = snapshot.nearest_word(word, 1 if len(word) < 6 else 2)
    is_likely = near and len(word) >= _SHORTEST_TYPO and near[0] == word[0]
    return near if is_likely or is_alone else None


def _image_part(snapshot: Snapshot, given: object) -> ImagePart:
    if not isinstance(given, str | os.PathLike | bytes):
        raise UsageError(f"An image is a file's path or its bytes, not {given!r:.40}.")
    if not snapshot.can_hold_pictures:
        raise snapshot.refusal("A search by picture")
    if snapshot.with_images is None:
        raise SearchlabError("This index has no pictures.").with_hint(
            "`update(images=True)` reads them, and `update(videos=True)` reads videos."
        )
    return pictures.query_part(given)


class _Matcher:
    def __init__(self, snapshot: Snapshot, text: str, has_operators: bool) -> None:
        self.query = syntax.parse_syntax(text) if has_operators else syntax.parse_plain(text)
        self._snapshot = snapshot
        self._text = text
        self._completions: dict[str, dict[str, str]] = {}

    def words(self) -> str:
        """What documents are scored by: the wanted words, and those that prefixes stand for."""
        return " ".join(map(self._words_of, self.query.wanted))

    def _words_of(self, clause: syntax.Phrase | syntax.Prefix) -> str:
        if isinstance(clause, syntax.Phrase):
            return clause.text
        return " ".join(word for _, word in sorted(self._complete(clause).items()))

    def documents(
        self, condition: syntax.Condition | None, is_negated: bool = False
    ) -> Selection | None:
        """Which documents meet the condition. None if it is empty, or has only stop words."""
        match condition:
            case syntax.Not(inner):
                excluded = self.documents(inner, not is_negated)
                return None if excluded is None else ~excluded
            case syntax.Joined(needs_all, parts):
                masks = (self.documents(part, is_negated) for part in parts)
                found = (mask for mask in masks if mask is not None)
                join = operator.and_ if needs_all else operator.or_
                return None if (first := next(found, None)) is None else reduce(join, found, first)
            case syntax.Prefix(_, field):
                return self._snapshot.searcher.holding_any(list(self._complete(condition)), field)
            case syntax.Phrase(text, field):
                return self._holding(text, field, is_negated)
        return None

    def _holding(self, text: str, field: str | None, is_negated: bool) -> Selection | None:
        """Only sections know identifiers from their words."""
        if (holding := self._snapshot.holding_text(text, field)) is not None:
            return holding
        searcher = self._snapshot.searcher
        phrase = self._snapshot.analyzer.analyze([text], as_phrase=True)
        names = exact_terms(text) if searcher.has_sections else []
        if phrase.dictionary.strings.size:
            return searcher.holding_phrase(phrase, names, field)
        if names and field != "title":  # A title's keywords are indexed with the text.
            # Nothing says whether a record has these stop words, so they keep none out.
            return searcher.holding_names(names, with_records=not is_negated)
        if len(phrase.terms):
            log.warning("%.60r is left out, since stop words are not indexed.", text)
        return None

    def _complete(self, prefix: syntax.Prefix) -> dict[str, str]:
        """A word for each term that the prefix stands for."""
        if prefix.text not in self._completions:
            scanner = Scanner(self._text, "query")
            tokens = self._snapshot.analyzer.analyze([prefix.text], as_phrase=True)
            words = [tokens.spellings[word] for word in tokens.words if tokens.spellings[word]]
            if len(words) != 1:
                scanner.fail("a prefix must be the start of one word", prefix.place)
            room = MAX_EXPANSION - sum(map(len, self._completions.values()))
            found = dict(islice(self._snapshot.completions(words[0]), room + 1))
            if len(found) > room:
                cause = f"its prefixes stand for over {MAX_EXPANSION:,} terms; lengthen this one"
                scanner.fail(cause, prefix.place)
            self._completions[prefix.text] = found
        return self._completions[prefix.text]


def _both(one: Selection | None, other: Selection | None) -> Selection | None:
    return other if one is None else one if other is None else one & other


def _key_words(snapshot: Snapshot, ordinal: int) -> str:
    """A query for "more like this": the terms with the highest TF-IDF that occur elsewhere too."""
    [document] = snapshot.documents_at([ordinal])
    tokens = snapshot.analyzer.analyze([document.title, document.text])
    kept = np.flatnonzero(tokens.terms != STOPPED)
    _, first, counts = np.unique(tokens.terms[kept], return_index=True, return_counts=True)
    holders, weighting = snapshot.searcher.holders(tokens.dictionary.strings.decode()), TfIdf()
    weights = weighting.frequency(counts.astype(float)) * weighting.idf(
        holders, snapshot.searcher.rows
    )
    best = [term for term in np.argsort(-weights, kind="stable") if holders[term] > 1][:_LIKE_TERMS]
    words = [tokens.spellings[word] for word in tokens.words[kept[first[best]]]]
    repeats = np.minimum(counts[best], 4).tolist()
    return " ".join(word for word, times in zip(words, repeats, strict=True) for _ in range(times))
