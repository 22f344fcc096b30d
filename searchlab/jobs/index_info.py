"""What `info` reports."""

from dataclasses import dataclass

from searchlab.search.retrieval import default_ranker
from searchlab.store.location import cluster_address
from searchlab.store.snapshot import Snapshot
from searchlab.store.vector_cache import count_cached
from searchlab.store.vector_sets import VectorSet


@dataclass(frozen=True)
class VectorInfo:
    model: str
    revision: str | None
    truncate: bool
    passages: int
    missing: int  # documents that `embed` has yet to see
    fast: bool
    approximate: bool
    weight: float | None  # in `rerank`, where words have 1; None until the first `embed` ends


@dataclass(frozen=True)
class CacheInfo:
    """The vectors that searches have made of their candidates."""

    passages: int
    bytes: int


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
    cache: CacheInfo


def describe(snapshot: Snapshot) -> IndexInfo:
    stored, graded = snapshot.inventory(), snapshot.grades.read()
    return IndexInfo(
        path=cluster_address(snapshot.folder) or str(snapshot.folder),
        format=stored.format,
        documents=snapshot.size,
        deleted=stored.deleted,
        segments=stored.segments,
        bytes=stored.bytes,
        stemmer=snapshot.analyzer.stemmer,
        stop_words=len(snapshot.analyzer.stop_words),
        default_ranker=default_ranker(snapshot),
        sources=stored.sources,
        vectors=[_describe_vectors(snapshot, vector_set) for vector_set in snapshot.serving_sets],
        annotations=[AnnotationInfo(*annotation) for annotation in stored.annotations],
        judgments=JudgmentInfo(len(graded.queries), graded.total, len(graded.changed)),
        cache=CacheInfo(*count_cached(snapshot.folder)),
    )


def _describe_vectors(snapshot: Snapshot, vector_set: VectorSet) -> VectorInfo:
    vectors, weighing = snapshot.vectors_of(vector_set), vector_set.settings.weighing
    return VectorInfo(
        model=vector_set.model,
        revision=vector_set.settings.revision,
        truncate=vector_set.settings.truncate,
        passages=vectors.passage_count,
        missing=vectors.count_pending(),
        fast=vector_set.settings.fast,
        approximate=vectors.is_approximate,
        weight=weighing.weight if weighing else None,
    )
