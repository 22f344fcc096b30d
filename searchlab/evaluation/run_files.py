"""Another tool's run as a trial, and what would make comparing with it unfair."""

import logging
import os
from collections.abc import Iterator, Mapping

import numpy as np

from searchlab.errors import SearchlabError
from searchlab.evaluation.losses import find_losses
from searchlab.evaluation.runs import TOP, Ranking
from searchlab.evaluation.trials import Testbed, Trial
from searchlab.ingest.run_reader import Scores, read_run
from searchlab.ranking.query_batch import QueryBatch

log = logging.getLogger(__name__)

_LARGEST = float(np.finfo(np.float32).max) / 2


def run_file_trial(
    testbed: Testbed,
    path: os.PathLike[str],
    encoding: str | None,
    places: Mapping[str, str],
    depth: int,
) -> Trial:
    """`places` is the queries' `renumbering`, if any, and `depth` is how far the metrics look."""
    file, name = read_run(path, encoding), os.fspath(path)
    scores = _matched(name, file.scores, testbed, places)
    run, losses = {}, []
    for query, text in testbed.queries.items():
        run[query] = testbed.without_self(query, _ranking(scores.get(query, {})))
        batch = QueryBatch(testbed.snapshot, [text])
        losses += find_losses(query, run[query].ids, testbed.relevant(query), batch, None)
    caveats = list(_caveats(name, run, testbed, depth))
    if file.is_reversed:
        caveats.append("has scores that rise with its ranks, and the highest is taken for best")
    for caveat in caveats:
        log.warning("%s %s.", name, caveat)
    return Trial(name, run, losses, settings={"run_file": name}, caveats=caveats)


def _ranking(scores: Mapping[str, float]) -> Ranking:
    """As trec_eval sorts: by score as a float32, then by id, and never by the stated rank."""
    rounded = np.clip(list(scores.values()), -_LARGEST, _LARGEST).astype(np.float32)
    ids = [key for _, key in sorted(zip(rounded.tolist(), scores, strict=True), reverse=True)]
    return Ranking(ids, np.sort(rounded)[::-1].copy())


def _matched(name: str, scores: Scores, testbed: Testbed, places: Mapping[str, str]) -> Scores:
    if places and scores.keys() <= places.keys():
        renumbered = {places[query]: hits for query, hits in scores.items()}
        if scores.keys() <= set(places.values()) and renumbered != scores:
            raise SearchlabError(
                f"The ids in {name} could be the queries' own or the judgments' count from 1; "
                "give the queries the judgments' ids."
            )
        scores = renumbered
    if scores.keys().isdisjoint(testbed.queries):
        raise SearchlabError(
            f"{name} has none of these queries: its ids are like {next(iter(scores))!r}, "
            f"and theirs like {next(iter(testbed.queries))!r}."
        )
    return scores


def _caveats(name: str, run: Mapping[str, Ranking], testbed: Testbed, depth: int) -> Iterator[str]:
    if missing := [query for query, ranking in run.items() if not ranking.ids]:
        yield (
            f"has no hits for {len(missing)} of {len(run)} queries, such as {missing[0]!r}; "
            "they count as zero"
        )
    shown = dict.fromkeys(key for ranking in run.values() for key in ranking.ids[:TOP])
    if unknown := [key for key in shown if not testbed.snapshot.has_id(key)]:
        if len(unknown) == len(shown):
            raise SearchlabError(
                f"No top hit of {name}, such as {unknown[0]!r}, is in this index; "
                "check that the run belongs to it."
            )
        yield f"has {len(unknown)} top hits that the index lacks, such as {unknown[0]!r}"
    lengths = [len(ranking.ids) for ranking in run.values()]
    # If most lists have the greatest length, the run was cut off there.
    if (longest := max(lengths)) < depth and 2 * lengths.count(longest) > len(lengths):
        yield f"stops at {longest} hits, and a metric here looks at {depth}"
