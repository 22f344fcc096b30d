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


class CrossJudge:
    gives_grades = False
    characters = 2000  # about the 512 tokens that most of them read

    def __init__(self, name: str) -> None:
        self._scorer = load_cross_encoder(name, may_round=True)
        self.name, self.fingerprint = name, self._scorer.model.fingerprint()
        self.models: Set[str] = {name, self.fingerprint}
        self.language = English.of(self._scorer.model.tokenizer)
        self.limits = _MEASURED if name == DEFAULT_CROSS_ENCODER else _UNMEASURED

    def score(self, query: str, passages: Sequence[Passage]) -> list[float | None]:
        if (read := self._scorer.query(query)) is None:
            return [None] * len(passages)
        fitted = [self._scorer.passage(read, *passage, locate=lambda: 0) for passage in passages]
        scores = iter(self._scorer.score(read, [one[0] for one in fitted if one], None).tolist())
        return [next(scores) if one else None for one in fitted]
