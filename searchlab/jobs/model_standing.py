"""A judge's verdict on the stored queries, and how far people's grades agree with it.

The verdict rests on the model's grades alone, so no key press has to work it out again.
"""

import os
from dataclasses import replace
from typing import NamedTuple

from searchlab.evaluation.judges.judge_table import open_judge
from searchlab.evaluation.judges.model_grades import ModelGrades
from searchlab.evaluation.pools import METRIC
from searchlab.evaluation.standing import Activity, ModelStanding
from searchlab.ingest.qrels import Judgments
from searchlab.jobs.background_jobs import BackgroundJobs
from searchlab.messages import plural
from searchlab.progress import Progress, silent
from searchlab.store.grades import GradedQueries
from searchlab.store.snapshot import Snapshot
from searchlab.store.snapshot_reader import SnapshotReader

JudgeName = str | os.PathLike[str]


class _Judged(NamedTuple):
    standing: ModelStanding  # before any agreement
    grades: ModelGrades


class ModelStandings:
    """Each is worked out once for a commit, a judge, the rankers and the queries."""

    def __init__(self, reader: SnapshotReader[Snapshot]) -> None:
        self._reader = reader
        self._jobs = BackgroundJobs[_Judged]()
        self._names: dict[str, str] = {}  # as they are shown

    def of(
        self, judge: JudgeName, specs: list[str], graded: GradedQueries, wait: bool
    ) -> ModelStanding:
        if repr(judge) not in self._names:
            self._names[repr(judge)] = self._reader.read(lambda _: open_judge(judge).name)
        empty = ModelStanding(self._names[repr(judge)])
        if not graded.queries:
            return empty
        commit = self._reader.read(lambda snapshot: snapshot.commit_name)
        job = self._jobs.job((commit, repr(judge), tuple(specs), tuple(graded.queries.items())))

        def work(progress: Progress) -> _Judged:
            return self._reader.read(_judged, judge, specs, progress)

        if not wait:
            self._jobs.advance(job, work)
        elif job.result is None:
            job.result = work(silent)
        if job.result:
            return _with_agreement(job.result, graded.grades)
        if job.error:
            return replace(empty, error=job.error)
        return replace(empty, activity=Activity(*job.progress))


def _judged(snapshot: Snapshot, judge: JudgeName, specs: list[str], progress: Progress) -> _Judged:
    from searchlab.jobs.compare_rankers import compare_by_judge_alone  # It is slow to import.

    found = compare_by_judge_alone(snapshot, judge, specs, progress)
    assert found.judge is not None
    assert found.evidence.model_grades is not None
    standing = ModelStanding(
        found.judge.model,
        verdict=found.verdict,
        winner=found.winner,
        scores={row.ranker: row.metrics[METRIC] for row in found.rankers},
        caveats=found.caveats,
    )
    return _Judged(standing, found.evidence.model_grades)


def _with_agreement(judged: _Judged, people: Judgments) -> ModelStanding:
    if not (found := judged.grades.concordance(people)):
        wait = "Once you grade two hits of a query differently, this shows how far it agrees."
        return replace(judged.standing, agreement=wait)
    grades = judged.grades.count_contrasted(people)
    return replace(
        judged.standing,
        concordance=found.share,
        concordance_pairs=found.pairs,
        concordance_grades=grades,
        agreement=(
            f"Where you prefer one hit to another, it agrees {found.share:.0%} of the time, by "
            f"{plural(grades, 'grade')} of yours. Chance gives 50%."
        ),
    )
