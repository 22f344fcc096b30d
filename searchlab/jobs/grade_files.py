"""Import the queries and grades that an index keeps for judging, and export them."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.runs import refuse_spaces
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.frames import Frame, has_labels, is_frame, is_pandas, text_list
from searchlab.ingest.pool_marks import PoolMark, query_hash
from searchlab.ingest.qrels import Qrels
from searchlab.ingest.queries import as_queries, read_queries
from searchlab.messages import plural
from searchlab.search.search_request import checked
from searchlab.store.grades import GradedQueries, GradeTables

log = logging.getLogger(__name__)

GRADES = 0, 1, 2
# Limits, since the judging page reads all the queries after every grade.
MAX_QUERIES = 5_000
MAX_CHARACTERS = 10_000

Queries = str | os.PathLike[str] | Mapping[str, str] | Iterable[str] | Frame


class NewQueries(NamedTuple):
    texts: dict[str, str]  # by their given ids
    is_file: bool  # or a frame

    @classmethod
    def read(cls, queries: Queries, fields: Sequence[str], encoding: str | None) -> "NewQueries":
        fields = [fields] if isinstance(fields, str) else fields
        if isinstance(queries, str | os.PathLike):
            texts = read_queries(queries, encoding, fields)
            if any(PoolMark.parse(text.partition("\t")[0]) for text in texts.values()):
                raise UsageError(f"{queries} holds grades, not queries.")
            return cls(texts, True)
        if is_frame(queries):
            return cls(as_queries(queries, fields), True)
        if isinstance(queries, Mapping) or (is_pandas(queries, "Series") and has_labels(queries)):
            return cls(as_queries(cast("Mapping[str, str]", queries)), False)
        if not isinstance(queries, Iterable):
            raise UsageError("Queries are a file, {id: text}, or a list of texts.")
        texts = {}
        for text in checked(text_list(queries)):
            texts.setdefault(_id_from(text), text)
        return cls(texts, False)

    def store(self, writer: GradeTables) -> dict[str, str]:
        """Returns the id that each has in the index, by its given id. Blank ones have none."""
        stored = writer.queries()
        texts = {key: text for key, text in self.texts.items() if text.strip()}
        if not texts:
            raise UsageError("There is no query to add, or only blank ones.")
        is_renamed = self._must_rename(texts, stored)
        by_hash = {query_hash(text): key for key, text in stored.items()}
        new, ids = {}, {}
        for key, text in texts.items():
            if len(text) > MAX_CHARACTERS:
                raise UsageError(
                    f"A query to judge can have at most {MAX_CHARACTERS:,} characters, and "
                    f"{text[:40]!r}… has more."
                )
            if (digest := query_hash(text)) not in by_hash:
                by_hash[digest] = _id_from(text) if is_renamed else key
                new[by_hash[digest]] = text.strip()
            ids[key] = by_hash[digest]
            if len(by_hash) > MAX_QUERIES:
                raise UsageError(
                    f"An index keeps at most {MAX_QUERIES:,} queries, so none was added."
                )
        writer.add_queries(new)
        if self.is_file and (blank := [key for key in self.texts if key not in texts]):
            log.warning(
                "Passed over %s with no text; the first has the id %.60r.",
                *(count_queries(len(blank)), blank[0]),
            )
        return ids

    def _must_rename(self, texts: Mapping[str, str], stored: Mapping[str, str]) -> bool:
        """If ids clash, a file that only numbers its queries gets new ids. Otherwise it fails."""
        shared = (key for key in texts if key in stored)
        taken = next((k for k in shared if query_hash(texts[k]) != query_hash(stored[k])), None)
        if taken is None:
            return False
        if self.is_file and all(key == str(n) for n, key in enumerate(self.texts, 1)):
            log.warning("Other queries have this file's numbers, so it gets ids of its own.")
            return True
        raise SearchlabError(
            f"The id {taken!r:.60} belongs to the query {stored[taken]!r:.60}, so nothing was "
            "added; use another id, or remove that query."
        )


def _id_from(text: str) -> str:
    """An id that a later file of queries is unlikely to use."""
    return f"q-{query_hash(text)}"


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


def store_qrels(writer: GradeTables, qrels: Qrels, query_ids: Mapping[str, str] | None) -> int:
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
    absent = sorted(documents - writer.checksums(documents).keys())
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
