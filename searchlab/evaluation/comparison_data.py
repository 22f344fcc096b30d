"""The figures of a comparison, which tables, the report and saved runs are made from."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from searchlab.evaluation.agreement import Agreement, Dispute
from searchlab.evaluation.losses import Loss
from searchlab.evaluation.significance import Difference
from searchlab.evaluation.trials import Trial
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


class Evidence(NamedTuple):
    """What the report and the saved runs show, beyond the figures."""

    index_name: str
    documents: int
    queries: dict[str, str]
    judgments: Judgments
    trials: list[Trial]
    openings: dict[str, tuple[str, str]]  # of the title and text of each document that is shown
    is_pooled: bool  # whether the judgments are grades of the rankers' top 10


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
    evidence: Evidence = field(repr=False, compare=False)
