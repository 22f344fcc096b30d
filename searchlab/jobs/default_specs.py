"""Which rankers are compared or pooled when none is named."""

from collections.abc import Sequence

from searchlab.checkpoints.names import short_name
from searchlab.errors import SearchlabError
from searchlab.ranking.cascade import Rerank
from searchlab.ranking.reranker import Reranker
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import named_parts, vector_leaves
from searchlab.store.snapshot import Snapshot

MAX_RANKERS = 50


def default_specs(snapshot: Snapshot, hybrid: bool = True) -> list[str]:
    specs = ["tfidf", "bm25"]
    if snapshot.serving_sets:
        others = [Rerank(model=short_name(vectors.model)) for vectors in snapshot.serving_sets[1:]]
        specs += ["dense", "rerank", *["hybrid"] * hybrid, *map(str, others)]
    return list(dict.fromkeys([*specs, snapshot.saved_ranker or specs[0]]))


def pooled_specs(snapshot: Snapshot) -> list[str]:
    """The rankers that the index is judged for, as far as it has their vectors."""
    if chosen := snapshot.grades.rankers():
        return [spec for spec in chosen if _has_vectors(snapshot, spec)] or default_specs(snapshot)
    # The first grade stores the rankers. Format 1 stored none, and its pools had no `hybrid`.
    return default_specs(snapshot, hybrid=not snapshot.grades.exist())


def may_come_from_a_file(snapshot: Snapshot, specs: Sequence[str]) -> bool:
    """Someone else's file must not make searchlab fetch a model, or load one from a path."""
    usual = default_specs(snapshot)
    try:
        parts = [
            part for spec in specs if spec not in usual for part in named_parts(parse_ranker(spec))
        ]
    except SearchlabError:
        return False
    return 0 < len(specs) <= MAX_RANKERS and not any(
        isinstance(part, Reranker) or getattr(part, "model", None) for part in parts
    )


def _has_vectors(snapshot: Snapshot, spec: str) -> bool:
    try:
        for leaf in vector_leaves(parse_ranker(spec)):
            snapshot.vectors(leaf.model)
    except SearchlabError:
        return False
    return True
