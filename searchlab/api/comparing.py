"""The job behind `compare`: run each ranker on one commit, time it, and measure it."""

import logging
import time
from collections.abc import Mapping, Sequence
from statistics import fmean

from searchlab.api.progress import Progress
from searchlab.api.searching import search_many
from searchlab.encoding.names import short_name
from searchlab.evaluation.comparison import (
    Comparison,
    RankerResult,
    count_absent_documents,
    judged_queries,
)
from searchlab.evaluation.metrics import measure
from searchlab.evaluation.runs import Ranking
from searchlab.ingest.judgments import Judgments
from searchlab.ranking.cascade import Rerank
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

# TREC's depth, to which AP is measured.
_HITS = 1000


def compare(
    snapshot: Snapshot,
    queries: Mapping[str, str],
    judgments: Judgments,
    specs: Sequence[str],
    progress: Progress,
) -> Comparison:
    queries, absent_queries = judged_queries(queries, judgments)
    absent_documents = count_absent_documents(queries, judgments, snapshot.has_id)
    specs = specs or _default_specs(snapshot)
    # This loads each ranker's model outside the timing, and fails before any long work.
    for spec in specs:
        search_many(snapshot, [max(queries.values(), key=len)], _HITS, spec, 1)
    results = []
    for place, spec in enumerate(specs):
        run: dict[str, Ranking] = {}
        seconds = 0.0
        for query, text in queries.items():
            progress("Comparing", place * len(queries) + len(run), len(specs) * len(queries))
            start = time.perf_counter()
            [run[query]] = search_many(snapshot, [text], _HITS, spec, 1)
            seconds += time.perf_counter() - start
        means = {name: fmean(values.values()) for name, values in measure(run, judgments).items()}
        results.append(RankerResult(spec, means, 1000 * seconds / len(queries)))
    progress("Comparing", len(specs) * len(queries), len(specs) * len(queries))
    return Comparison(len(queries), results, absent_queries, absent_documents)


def _default_specs(snapshot: Snapshot) -> list[str]:
    if snapshot.serving_sets:
        others = [Rerank(model=short_name(own.model)) for own in snapshot.serving_sets[1:]]
        return ["tfidf", "bm25", "dense", "rerank", *map(str, others)]
    log.warning(
        "This index has no vectors; run `%s` to compare dense and rerank too.",
        embed_command(snapshot.folder),
    )
    return ["tfidf", "bm25"]
