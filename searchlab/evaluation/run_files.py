"""Another tool's run as a trial, and what would make comparing with it unfair."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from searchlab.errors import SearchlabError
from searchlab.evaluation.losses import find_losses
from searchlab.evaluation.runs import Ranking
from searchlab.evaluation.trials import Testbed, Trial
from searchlab.ingest.run_reader import Scores, read_run
from searchlab.ranking.query_batch import QueryBatch

_LARGEST = float(np.finfo(np.float32).max) / 2


class Field(NamedTuple):
    """What a run is held against."""

    testbed: Testbed
    renumbered: Mapping[str, str]  # by their own ids, if the judgments count the queries instead
    depth: int  # that the metrics look at


def try_run_file(path: os.PathLike[str], encoding: str | None, field: Field) -> Trial:
    """As trec_eval reads it: by score as a float32, then by id, and never by the stated rank."""
    run, trial = read_run(path, encoding), Trial(os.fspath(path))
    scores = _matched(trial.name, run.scores, field)
    testbed = field.testbed
    for query, text in testbed.queries.items():
        own = scores.get(query, {})
        rounded = np.clip(list(own.values()), -_LARGEST, _LARGEST).astype(np.float32)
        ids = [key for _, key in sorted(zip(rounded.tolist(), own, strict=True), reverse=True)]
        trial.run[query] = testbed.without_self(query, Ranking(ids, np.sort(rounded)[::-1].copy()))
        if relevant := testbed.relevant.get(query):
            batch = QueryBatch(testbed.snapshot, [text])
            trial.losses += find_losses(query, trial.run[query].ids, relevant, batch, None)
    trial.settings = {"run_file": trial.name}
    trial.caveats = list(_caveats(trial, field))
    if run.is_reversed:
        trial.caveats.append(
            "has scores that rise with its ranks, and the highest is taken for best"
        )
    return trial


def _matched(name: str, scores: Scores, field: Field) -> Scores:
    if field.renumbered and scores.keys() <= field.renumbered.keys():
        renumbered = {field.renumbered[query]: own for query, own in scores.items()}
        if scores.keys() <= set(field.renumbered.values()) and renumbered != scores:
            raise SearchlabError(
                f"The ids in {name} could be the queries' own or the judgments' count from 1; "
                "give the queries the judgments' ids."
            )
        scores = renumbered
    if scores.keys().isdisjoint(field.testbed.queries):
        raise SearchlabError(
            f"{name} has none of these queries: its ids are like {next(iter(scores))!r}, "
            f"and theirs like {next(iter(field.testbed.queries))!r}."
        )
    return scores


def _caveats(trial: Trial, field: Field) -> Iterator[str]:
    if missing := [query for query, own in trial.run.items() if not own.ids]:
        yield (
            f"has no hits for {len(missing)} of {len(trial.run)} queries, such as {missing[0]!r}; "
            "they count as zero"
        )
    shown = dict.fromkeys(key for query in trial.run for key in trial.top(query))
    if strangers := [key for key in shown if not field.testbed.snapshot.has_id(key)]:
        if len(strangers) == len(shown):
            raise SearchlabError(
                f"No top hit of {trial.name}, such as {strangers[0]!r}, is in this index; "
                "check that the run belongs to it."
            )
        yield f"has {len(strangers)} top hits that the index lacks, such as {strangers[0]!r}"
    lengths = [len(own.ids) for own in trial.run.values()]
    # A list that was cut is as long as most others. One that ran out of matches is not.
    if (longest := max(lengths)) < field.depth and 2 * lengths.count(longest) > len(lengths):
        yield f"stops at {longest} hits, and a metric here looks at {field.depth}"
