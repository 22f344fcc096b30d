"""One ranker's turn at the queries: its hits, its times, and what it lost on the way."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.errors import SearchlabError
from searchlab.evaluation.losses import Loss, find_losses
from searchlab.evaluation.runs import TOP, Ranking, named
from searchlab.ingest.runs import read_run
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import Ranker
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

Relevant = Mapping[str, Mapping[str, int | None]]  # query -> id -> ordinal, if it is indexed


@dataclass
class Trial:
    name: str
    run: dict[str, Ranking] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    milliseconds: list[float] = field(default_factory=list)
    candidates: dict[str, list[str]] = field(default_factory=dict)  # that its last stage had
    settings: dict[str, Any] = field(default_factory=dict)
    spec: str | None = None  # what would serve as the index's default; None for a run file

    def top(self, query: str) -> list[str]:
        return self.run[query].ids[:TOP]

    def ids(self) -> dict[str, list[str]]:
        return {query: ranking.ids for query, ranking in self.run.items()}


def try_ranker(
    snapshot: Snapshot,
    name: str,
    queries: Mapping[str, tuple[str, Ranker]],
    relevant: Relevant,
    hits: int,
    on_query: Callable[[], None],
) -> Trial:
    """One query at a time, as a user would ask. In cross-validation each has its fold's ranker."""
    trial = Trial(name)
    for query, (text, ranker) in queries.items():
        start = time.perf_counter()
        batch = Batch(snapshot, [text])
        [trial.run[query]] = named(snapshot.summary.ids, ranker.recall(batch, hits))
        trial.milliseconds.append(1000 * (time.perf_counter() - start))
        if query in relevant:
            trial.losses += find_losses(
                query, trial.run[query].ids, relevant[query], (ranker, batch)
            )
        if handover := ranker.handover(batch):
            own = handover.candidates
            trial.candidates[query] = snapshot.summary.ids.take(own[own != ABSENT])
        on_query()
    return trial


def try_run_file(
    path: os.PathLike[str], encoding: str | None, queries: Mapping[str, str], relevant: Relevant
) -> Trial:
    """As trec_eval reads it: by score as a float32, then by id, and never by the stated rank."""
    scores, trial = read_run(path, encoding), Trial(os.fspath(path))
    missing = [query for query in queries if query not in scores]
    if len(missing) == len(queries):
        raise SearchlabError(
            f"{trial.name} has none of these queries: its ids are like {next(iter(scores))!r}, "
            f"and theirs like {missing[0]!r}."
        )
    if missing:
        log.warning(
            "%s has no hits for %d of %d queries, such as %r; they count as zero.",
            *(trial.name, len(missing), len(queries), missing[0]),
        )
    for query in queries:
        own, limit = scores.get(query, {}), float(np.finfo(np.float32).max) / 2
        rounded = np.clip(list(own.values()), -limit, limit).astype(np.float32)
        ids = [key for _, key in sorted(zip(rounded.tolist(), own, strict=True), reverse=True)]
        trial.run[query] = Ranking(ids, np.sort(rounded)[::-1].copy())
        if query in relevant:
            trial.losses += find_losses(query, ids, relevant[query], None)
    trial.settings = {"run_file": trial.name}
    return trial
