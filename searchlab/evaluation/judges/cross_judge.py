"""A cross-encoder as the judge. Its scores mean little across queries, so they order a pool."""

from collections.abc import Sequence, Set

from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER
from searchlab.encoders.cross_encoder import load_cross_encoder
from searchlab.evaluation.judges.contract import Passage
from searchlab.evaluation.judges.english import English

_MEASURED = (
    "This judge tells neural rankers from lexical ones, but often not one good fusion from "
    "another, and it is unreliable on any one query."
)
_UNMEASURED = (
    "This judge's quality is unmeasured; a cross-encoder may tell unlike rankers apart, but "
    "seldom close ones, and it is unreliable on any one query."
)
# Among a whole passage's words, a cross-encoder finds the query's too easily. The opening says what
# the text is about, so it is scored too. The share was chosen on development queries.
_OPENING_CHARACTERS, _OPENING_SHARE = 150, 0.4


class CrossJudge:
    gives_grades = False
    characters = 2000  # about the 512 tokens that most of them read

    def __init__(self, name: str) -> None:
        self._scorer = load_cross_encoder(name, may_round=True)
        model = self._scorer.model.fingerprint()
        self.name, self.fingerprint = name, f"{model}-{_OPENING_CHARACTERS}-{_OPENING_SHARE}"
        self.models: Set[str] = {name, model}
        self.language = English.of(self._scorer.model.tokenizer)
        self.limits = _MEASURED if name == DEFAULT_CROSS_ENCODER else _UNMEASURED

    def score(self, query: str, passages: Sequence[Passage]) -> list[float | None]:
        if (read := self._scorer.query(query)) is None:
            return [None] * len(passages)
        wholes = self._scores(read, passages)
        openings = self._scores(read, list(map(_opening, passages)))
        return [
            whole
            if whole is None or opening is None
            else (1 - _OPENING_SHARE) * whole + _OPENING_SHARE * opening
            for whole, opening in zip(wholes, openings, strict=True)
        ]

    def _scores(self, query: str, passages: Sequence[Passage]) -> list[float | None]:
        fitted = [self._scorer.passage(query, *passage, locate=lambda: 0) for passage in passages]
        scores = iter(self._scorer.score(query, [one[0] for one in fitted if one], None).tolist())
        return [next(scores) if one else None for one in fitted]


def _opening(passage: Passage) -> Passage:
    """The first whole words of the title and the text."""
    text = " ".join(" ".join(passage).split())
    if len(text) > _OPENING_CHARACTERS:
        text = text[: _OPENING_CHARACTERS + 1].rsplit(" ", 1)[0]
    return Passage("", text)
