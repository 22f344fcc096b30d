"""The figures of a comparison, which tables, the report and saved runs are made from."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from searchlab.evaluation.agreement import Agreement, Dispute
from searchlab.evaluation.judges.model_grades import ModelGrades
from searchlab.evaluation.losses import Loss
from searchlab.evaluation.significance import Difference
from searchlab.evaluation.trials import Trial
from searchlab.ingest.pool_marks import MODEL_LABELLED, PoolMark, query_hash
from searchlab.ingest.qrels import Judgments


@dataclass(frozen=True)
class RankerResult:
    ranker: str
    metrics: dict[str, float]  # means over the queries
    # Searching for one query at a time. A run file has no times.
    ms_per_query: float | None
    median_ms: float | None
    p95_ms: float | None
    settings: dict[str, Any]
    # The rest needs judgments.
    difference: Difference | None = None  # from the first ranker, by the first metric
    judged: float | None = None  # the share of the top 10
    ceiling: dict[str, float] | None = None  # had it put its candidates in perfect order
    recall: dict[int, float] = field(default_factory=dict)  # by depth
    lost: dict[str, int] = field(default_factory=dict)  # how many `losses` have each reason
    losses: list[Loss] = field(default_factory=list, repr=False)
    per_query: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)  # by metric


@dataclass(frozen=True)
class Promotion:
    default: str  # the index's default ranker
    promoted: str | None  # the spec that has earned its place
    reason: str


@dataclass(frozen=True)
class EmbedEstimate:
    """What `embed` would take on this machine, for an index that has no vectors of the model."""

    model: str
    tokens: int
    seconds: float
    note: str  # that time in words, and what the vectors would be for


@dataclass(frozen=True)
class JudgeSummary:
    """The model that graded the hits, and whose grades the figures rest on."""

    model: str
    fingerprint: str
    labels: str  # always "model-labelled"
    model_grades: int
    people_grades: int  # which override the model's
    ungraded: int  # top hits that count as not relevant for want of either
    # Of the pairs of a query's hits that people grade differently, the share that it orders alike.
    concordance: float | None
    concordance_pairs: int
    margin: float  # that a lead must clearly exceed
    note: str  # all this in words, and what such a judge can and cannot tell


class Evidence(NamedTuple):
    """What the report and the saved runs show, beyond the figures."""

    index_name: str
    documents: int
    queries: dict[str, str]
    judgments: Judgments
    trials: list[Trial]
    openings: dict[str, tuple[str, str]]  # of the title and text of each document that is shown
    is_pooled: bool  # whether the judgments are grades of the rankers' top 10
    by_model: Mapping[str, Container[str]]  # for each query, the documents that a model graded
    model_grades: ModelGrades | None  # its scores, also where people's grades override them

    def qrels(self) -> Iterator[tuple[str, str, str, int]]:
        """The judgments in TREC's columns. The second marks a pool's grades, and a model's."""
        specs = [trial.spec for trial in self.trials if trial.spec]
        for query, text in self.queries.items():
            mark = str(PoolMark(query_hash(text), specs)) if self.is_pooled else "0"
            by_model = self.by_model.get(query, ())
            for key, grade in self.judgments[query].items():
                yield query, MODEL_LABELLED if key in by_model else mark, key, grade


@dataclass(frozen=True)
class ComparisonData:
    queries: int  # with judgments, those that have a relevant document
    rankers: list[RankerResult]
    absent_queries: int  # judged, but not among the queries; left out
    absent_documents: int  # judged, but not in the index; counted as missed
    metric: str | None  # the one that differences are in; None without judgments
    sequential: bool  # whether the test is the one for pooled grades, which holds at any stop
    verdict: str
    caveats: list[str]  # what may make a row look worse than it is
    winner: str | None  # only if a test says so
    best: str | None  # the spec of searchlab's highest scorer, whatever the tests say
    agreement: list[Agreement]
    disputed: list[Dispute] = field(repr=False)
    promotion: Promotion | None  # with `against_default`
    full_embed: EmbedEstimate | None  # if a ranker had to embed its candidates
    judge: JudgeSummary | None  # if a model graded the hits
    evidence: Evidence = field(repr=False, compare=False)

    @property
    def margin(self) -> float:
        """What a lead must clearly exceed to count."""
        return self.judge.margin if self.judge else 0

    def labelled(self, title: str) -> str:
        """The title of some figures, which says so if they rest on a model's grades."""
        return f"{title} ({self.judge.labels})" if self.judge else title
