"""`likelihood`: how likely a GPT finds the query after a passage (Sachan et al., 2022)."""

from typing import TYPE_CHECKING

from searchlab.errors import UsageError
from searchlab.ranking.reranker import PairReranker

if TYPE_CHECKING:
    from searchlab.tasks.query_likelihood import QueryLikelihood


class Likelihood(PairReranker):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is None:
            raise UsageError("likelihood needs a GPT, as in likelihood:distilbert/distilgpt2.")

    def scorer(self) -> "QueryLikelihood":
        from searchlab.tasks.query_likelihood import load_query_likelihood

        return load_query_likelihood(str(self.model))
