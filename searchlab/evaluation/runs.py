"""A query's ranking, and TREC's run files."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, TextIO

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, strictly_decreasing
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home, write_whole
from searchlab.ingest.frames import FRAME, Frame, is_frame
from searchlab.ranking.contract import Ranked

if TYPE_CHECKING:
    from pandas import DataFrame

TOP = 10  # The hits that a reader sees.
_SPACE = re.compile(r"\s")


class Ranking(NamedTuple):
    """One query's hits, best first."""

    ids: list[str]
    scores: Floats


class Run(dict[str, Ranking]):
    """Each query's ranking, by the query's id."""

    def __init__(
        self,
        rankings: Mapping[str, Ranking] | Iterable[tuple[str, Ranking]] = (),
        texts: Mapping[str, str] | None = None,
        made_by: str | None = None,
    ) -> None:
        super().__init__(rankings)
        self._texts = dict(texts or {})
        self.made_by = made_by  # the ranker's spec

    def to_frame(self, *, names: str = "pyterrier") -> "DataFrame":
        """A row for each hit, with the column names of `pyterrier` or `ir_measures`."""
        from searchlab.evaluation.frames import run_frame

        return run_frame(self, self._texts, names)


def named(ranked: Ranked) -> list[Ranking]:
    documents, scores, trace = ranked
    counts = [documents.shape[1]] * len(documents)
    if ABSENT in documents[:, -1].tolist():
        found = documents != ABSENT
        documents, scores, counts = documents[found], scores[found], found.sum(axis=1).tolist()
    keys = trace.batch.snapshot.ids_at(documents.ravel())
    scores, end, rankings = scores.ravel(), 0, []
    for count in counts:
        start, end = end, end + count
        rankings.append(Ranking(keys[start:end], scores[start:end]))
    return rankings


def refuse_spaces(ids: Mapping[str, Iterable[str]], advice: str, file: str = "A TREC run") -> None:
    for query, keys in ids.items():
        if _SPACE.search("".join([query, *keys])):
            culprit = next(key for key in (query, *keys) if _SPACE.search(key))
            raise SearchlabError(
                f"{file} cannot hold the id {culprit!r}, which has a space; {advice}."
            )


def write_run(
    run: Mapping[str, Ranking] | Frame,
    file: str | os.PathLike[str] | TextIO,
    *,
    ranker: str = "searchlab",
    format: str = "trec",
) -> None:
    """Write each query's hits to a path or a stream, as a TREC run or as `json`."""
    if format not in ("trec", "json"):
        raise UsageError(f"The format must be json or trec, not {format!r}.")
    if is_frame(run):
        run = _from_frame(run)
    text = trec_text(run, ranker) if format == "trec" else json_text(run)
    if isinstance(file, str | os.PathLike):
        write_whole(expand_home(file), text)
    else:
        file.writelines(text)


def _from_frame(frame: Frame) -> dict[str, Ranking]:
    from searchlab.evaluation.given_hits import load_run

    if (run := load_run(FRAME, frame, None, {})).is_reversed:
        raise UsageError("This frame's scores rise with its ranks; negate them, or drop either.")
    return run.rankings


def trec_text(run: Mapping[str, Ranking], ranker: str) -> Iterator[str]:
    """A run file, a query at a time. An id that it cannot hold is refused before the first."""
    refuse_spaces({query: ranking.ids for query, ranking in run.items()}, "use `format='json'`")
    tag = _SPACE.sub("", ranker)
    for query, (ids, scores) in run.items():
        hits = enumerate(zip(ids, strictly_decreasing(scores).tolist(), strict=True), 1)
        yield "".join(f"{query} Q0 {key} {rank} {score:.9g} {tag}\n" for rank, (key, score) in hits)


def json_text(run: Mapping[str, Ranking]) -> Iterator[str]:
    """`{query: {document: score}}`, as BEIR and ir_measures take it, a query at a time."""
    yield "{"
    for place, (query, (ids, scores)) in enumerate(run.items()):
        hits = dict(zip(ids, strictly_decreasing(scores).tolist(), strict=True))
        yield f"{',' if place else ''}\n{json.dumps(query)}: {json.dumps(hits)}"
    yield "\n}\n"
