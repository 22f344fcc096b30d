"""Which rankers are compared or pooled when none is named."""

from collections.abc import Sequence

from searchlab.checkpoints.names import is_trained, short_name
from searchlab.errors import SearchlabError
from searchlab.ranking.cascade import Rerank
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.reranker import Reranker
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.stored_specs import may_run_unasked
from searchlab.ranking.tree import named_parts, searches_vectors, vector_models
from searchlab.store.snapshot import Snapshot

MAX_RANKERS = 50


def default_specs(snapshot: Snapshot, hybrid: bool = True) -> list[str]:
    """Those that are ready: none of them downloads a model, unless it is the saved ranker."""
    specs = list(snapshot.word_rankers)
    if snapshot.serving_sets:
        others = [Rerank(model=short_name(vectors.model)) for vectors in snapshot.serving_sets[1:]]
        usual = ["dense", "rerank", *["hybrid"] * hybrid]
        specs += ["rerank"] if snapshot.vectors(None).search_refusal() else usual
        specs += map(str, others)
    specs.append(snapshot.saved_ranker or specs[0])
    return [spec for spec in dict.fromkeys(specs) if may_run_unasked(snapshot, spec)]


def with_rerank(specs: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*specs, "rerank"]))


def why_no_rerank(snapshot: Snapshot) -> str | None:
    """Fetch and load its model, for an index with no vectors. If that fails, a sentence says so."""
    try:
        QueryBatch(snapshot, []).vectors(None).model.load()
    except SearchlabError as error:
        return f"Left out, for want of its model: rerank. {error}"
    return None


def pooled_specs(snapshot: Snapshot) -> list[str]:
    """The rankers that the index is judged for, as far as it has the vectors that they search."""
    if chosen := snapshot.grades.rankers():
        return [spec for spec in chosen if _can_run(snapshot, spec)] or default_specs(snapshot)
    # The first grade stores the rankers. Format 1 stored none, and its pools had no `hybrid`.
    return default_specs(snapshot, hybrid=not snapshot.grades.exist())


def may_come_from_a_file(snapshot: Snapshot, specs: Sequence[str]) -> bool:
    """Someone else's file must not choose a model to fetch, or to load from a path."""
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


def _can_run(snapshot: Snapshot, spec: str) -> bool:
    try:
        ranker = parse_ranker(spec)
        for model in vector_models([ranker]):
            # A model that was trained in the index goes when its vectors do.
            if searches_vectors(ranker) or is_trained(model or ""):
                stored = snapshot.vectors(model)
                if searches_vectors(ranker) and stored.search_refusal():
                    return False
    except SearchlabError:
        return False
    return may_run_unasked(snapshot, spec)
