"""People's grades, from a file or from the index, made ready to stand beside a model's."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from searchlab.errors import SearchlabError
from searchlab.evaluation.judged import (
    count_absent_documents,
    judged_queries,
    renumbering,
    self_hits,
)
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.trials import Testbed
from searchlab.ingest.qrels import Judgments, Qrels
from searchlab.store.snapshot import Snapshot

_FEW_REJECTIONS = 0.2  # of a file's grades


class People(NamedTuple):
    """People's grades on the model's scale of 0, 1 and 2, and the queries under the same ids."""

    queries: dict[str, str]
    grades: Judgments
    is_pooled: bool  # whether they were given on searchlab's page
    absent: tuple[int, int] = 0, 0  # how many of their queries, and documents, are not there
    lists_only_relevant: bool = False  # as a test collection's may, which means to reject the rest
    changed: Set[tuple[str, str]] = frozenset()  # each query and document, since its stored grade

    def prepared(self, testbed: Testbed, metrics: Metrics) -> Testbed:
        """For the runs. On the page, a query's own document is shown and graded like any other."""
        grades = {query: self.grades.get(query, {}) for query in self.queries}
        copies = set() if self.is_pooled else self_hits(testbed.snapshot, self.queries, grades)
        testbed = testbed.leaving_out(copies)
        return testbed._replace(absent=self.absent, metrics=metrics, by_model={})

    def implied(self, pools: Mapping[str, Sequence[str]]) -> Judgments:
        """With a 0 for each pooled document that they meant to reject."""
        if not self.lists_only_relevant:
            return self.grades
        graded = (query for query in pools if query in self.grades)
        return {query: dict.fromkeys(pools[query], 0) | self.grades[query] for query in graded}


def people_for(
    snapshot: Snapshot, queries: Mapping[str, str] | None, given: Judgments | None
) -> People:
    """With no queries, the stored ones. A file that is not ours has its highest grade made a 2."""
    if queries is None:
        if not (stored := snapshot.grades.read()).queries:
            raise SearchlabError(
                "This index keeps no queries yet; give a file of QUERIES, or store some with "
                "`searchlab judgments INDEX --add QUERIES`."
            )
        grades = stored.grades if given is None else given
        changed = {(query, key) for query, key in stored.changed if key in grades.get(query, ())}
        return People(stored.queries, grades, True, changed=changed)
    if not given:
        return People(dict(queries), {}, False)
    values = [grade for grades in given.values() for grade in grades.values()]
    is_pooled = isinstance(given, Qrels) and bool(given.marks)
    absent = sum(query not in queries for query in given), 0
    # It may be the wrong file, which these say.
    if (not is_pooled and max(values, default=0) > 0) or absent[0] == len(given):
        judged, absent_queries = judged_queries(queries, given)
        absent = absent_queries, count_absent_documents(snapshot, judged, given)
    top, places = max([*values, 1 + is_pooled]), renumbering(queries, given)
    scaled = {
        query: {key: math.ceil(2 * max(grade, 0) / top) for key, grade in grades.items()}
        for query, grades in given.items()
    }
    rejects_few = sum(grade <= 0 for grade in values) < _FEW_REJECTIONS * len(values)
    texts = {places.get(query, query): text for query, text in queries.items()}
    return People(texts, scaled, is_pooled, absent, rejects_few and not is_pooled)
