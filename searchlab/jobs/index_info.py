"""What `info` reports."""

from dataclasses import dataclass

from searchlab.search.retrieval import default_ranker
from searchlab.store.annotations import annotators, unlabelled
from searchlab.store.catalog import CATALOG, format_of, live_files
from searchlab.store.deletions import count_deletions
from searchlab.store.grades import read_graded
from searchlab.store.snapshot import Snapshot
from searchlab.store.sources import count_documents, list_sources


@dataclass(frozen=True)
class VectorInfo:
    model: str
    revision: str | None
    truncate: bool
    passages: int
    missing: int  # documents that `embed` has yet to see
    fast: bool
    approximate: bool


@dataclass(frozen=True)
class AnnotationInfo:
    field: str
    model: str
    missing: int  # documents that `annotate` has yet to see


@dataclass(frozen=True)
class JudgmentInfo:
    queries: int
    grades: int
    changed: int  # grades that were given before their document last changed


@dataclass(frozen=True)
class IndexInfo:
    path: str
    format: int
    documents: int
    deleted: int  # documents that `delete` keeps out
    segments: int
    bytes: int
    stemmer: str
    stop_words: int
    default_ranker: str
    sources: dict[str, int]  # each one's number of documents, by its path
    vectors: list[VectorInfo]
    annotations: list[AnnotationInfo]
    judgments: JudgmentInfo


def describe(snapshot: Snapshot) -> IndexInfo:
    vectors = []
    for vector_set in snapshot.serving_sets:
        embedded, settings = snapshot.embedded(vector_set), vector_set.settings
        counts = (
            embedded.passages,
            int(embedded.pending.sum()),
            settings.fast,
            bool(embedded.approximation),
        )
        vectors.append(VectorInfo(vector_set.model, settings.revision, settings.truncate, *counts))
    files = {CATALOG, *live_files(snapshot.connection)}
    graded = read_graded(snapshot.connection)
    return IndexInfo(
        path=str(snapshot.folder),
        format=format_of(snapshot.connection),
        documents=snapshot.size,
        deleted=count_deletions(snapshot.connection),
        segments=len(snapshot.segments),
        bytes=sum((snapshot.folder / file).stat().st_size for file in files),
        stemmer=snapshot.analyzer.stemmer,
        stop_words=len(snapshot.analyzer.stop_words),
        default_ranker=default_ranker(snapshot),
        sources={
            source.path: count_documents(snapshot.connection, source)
            for source in list_sources(snapshot.connection)
        },
        vectors=vectors,
        annotations=[
            AnnotationInfo(field, own.model, len(unlabelled(snapshot.connection, own)))
            for field, own in annotators(snapshot.connection).items()
        ],
        judgments=JudgmentInfo(len(graded.queries), graded.total, len(graded.changed)),
    )
