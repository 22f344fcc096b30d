"""Export an index's grades as a qrels file, and import them from one."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence

from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.runs import refuse_spaces
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.pool_marks import PoolMark, query_hash
from searchlab.ingest.qrels import Qrels
from searchlab.messages import plural
from searchlab.store.grades import GradedQueries, GradeWriter

log = logging.getLogger(__name__)

GRADES = 0, 1, 2


def qrels_text(graded: GradedQueries, rankers: Sequence[str], format: str) -> str:
    marks = {q: str(PoolMark(query_hash(graded.queries[q]), rankers)) for q in graded.grades}
    rows = [
        (query, key, grade, marks[query])
        for query, given in graded.grades.items()
        for key, grade in given.items()
    ]
    if format == "jsonl":
        return json_lines(("query-id", "corpus-id", "score", "pool"), rows)
    if format != "trec":
        raise UsageError(f"The format must be jsonl or trec, not {format!r:.40}.")
    refuse_spaces(graded.grades, "JSON Lines (.jsonl) can", "TREC qrels")
    return "".join(f"{query}\t{mark}\t{key}\t{grade}\n" for query, key, grade, mark in rows)


def json_lines(names: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)


def store_qrels(writer: GradeWriter, qrels: Qrels, query_ids: Mapping[str, str] | None) -> int:
    """Returns how many grades are new. `query_ids` are those of the queries that came with them."""
    graded = writer.read()
    known = {query: dict(given) for query, given in graded.grades.items()}
    new, differing, documents = [], [], set()
    for query, stored_id in _matched(qrels, graded.queries, query_ids).items():
        for key, grade in qrels[query].items():
            if grade not in GRADES:
                raise UsageError(
                    f"An index keeps the grades 0, 1 and 2, but the query {query!r:.60} has "
                    f"{grade} for {key!r:.60}, so nothing was added."
                )
            documents.add(key)
            if key not in known.setdefault(stored_id, {}):
                known[stored_id][key] = grade
                new.append((stored_id, key, grade))
            elif known[stored_id][key] != grade:
                differing.append((key, stored_id))
    absent = sorted(key for key in documents if not writer.checksum_of(key))
    if absent and len(absent) == len(documents):
        raise SearchlabError(
            f"No graded document, such as {absent[0]!r:.60}, is in this index, so nothing was "
            "added; check that the grades belong to it."
        )
    writer.add_all(new)
    if absent:
        log.warning(
            "The index lacks %s, such as %.60r; the grades are kept, and count as missed.",
            *(plural(len(absent), "graded document"), absent[0]),
        )
    if differing:
        log.warning(
            "Kept %s where the new one differs, such as that of %.60r for the query %.60r.",
            *(plural(len(differing), "stored grade"), *differing[0]),
        )
    return len(new)


def _matched(
    qrels: Qrels, stored: Mapping[str, str], query_ids: Mapping[str, str] | None
) -> dict[str, str]:
    """The stored id of each query. An exported one goes by its text, whatever its id is here."""
    marks = qrels.marks
    by_hash = {query_hash(text): key for key, text in stored.items()}
    by_id = {key: key for key in stored} if query_ids is None else query_ids
    ids = {
        query: stored_id
        for query in qrels
        if (
            stored_id := by_hash.get(marks[query].query_hash)
            if query in marks
            else by_id.get(query)
        )
    }
    unknown = [query for query in qrels if query not in ids]
    if not ids:
        raise SearchlabError(
            "The index keeps none of the queries that these grades are for; add those first."
        ).with_hint("Give both files: `searchlab judgments INDEX --add QUERIES --add-qrels FILE`.")
    if unknown:
        log.warning(
            "Passed over the grades of %s that the index does not keep, such as %.60r.",
            *(count_queries(len(unknown)), unknown[0]),
        )
    return ids
