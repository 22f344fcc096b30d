"""Whether a ranker has earned the place of the index's default."""

from collections.abc import Sequence
from dataclasses import dataclass

from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.significance import differences
from searchlab.evaluation.trials import Trial
from searchlab.ingest.qrels import Judgments


@dataclass(frozen=True)
class Promotion:
    default: str  # the index's default ranker
    promoted: str | None  # the spec that has earned its place
    reason: str


def promote(
    default: Trial,
    challengers: Sequence[Trial],
    judgments: Judgments,
    metric: str,
    sequential: bool,
) -> Promotion:
    """The highest scorer of those that clearly beat the default, on the queries of `judgments`.

    Holm's correction covers every challenger, since the best of many looks good by chance. A tuned
    one is tested by its held-out scores.
    """
    metrics = Metrics([metric])
    baseline, *others = (
        metrics.scores({query: trial.run[query].ids for query in judgments}, judgments)
        for trial in (default, *challengers)
    )
    gains = differences(baseline, others, sequential)
    clear = [
        (gain.mean, trial)
        for gain, trial in zip(gains, challengers, strict=True)
        if gain.is_significant and gain.mean > 0
    ]
    if not clear:
        return Promotion(default.name, None, f"no ranker here clearly beats it in {metric}")
    spec = max(clear, key=lambda pair: pair[0])[1].spec
    return Promotion(default.name, spec, f"it clearly beats {default.name} in {metric}")
