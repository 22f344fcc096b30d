"""Walk and rewrite a ranker, which is a tree of frozen dataclasses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from searchlab.checkpoints.names import full_name, is_folder
from searchlab.ranking.cascade import Cascade
from searchlab.ranking.contract import Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.maxsim import MaxSim


def leaves(ranker: Ranker) -> Iterator[Ranker]:
    """The rankers that do the scoring, also inside `rerank` and `hybrid`."""
    if not ranker.inner:
        yield ranker
    for inner in ranker.inner:
        yield from leaves(inner)


def named_parts(ranker: Ranker) -> Iterator[Ranker]:
    """The rankers that the spec names, with `rerank` and `hybrid` each as one."""
    if isinstance(ranker, Cascade | Fusion):
        for inner in ranker.inner:
            yield from named_parts(inner)
    else:
        yield ranker


def vector_leaves(ranker: Ranker) -> Iterator[Dense | MaxSim]:
    """The leaves that need the index's vectors."""
    return (leaf for leaf in leaves(ranker) if isinstance(leaf, Dense | MaxSim))


def first_stages(ranker: Ranker) -> Iterator[Ranker]:
    """The rankers that the spec names and that must recall from the index."""
    if isinstance(ranker, Cascade):
        yield from first_stages(ranker.first)
    elif isinstance(ranker, Fusion):
        for member in ranker.members:
            yield from first_stages(member)
    else:
        yield ranker


def candidates_read(ranker: Ranker) -> int:  # TEMPORARY
    from importlib import import_module

    return int(import_module("searchlab.ranking.requirements").candidates_read(ranker))


def rewritten(ranker: Ranker, change: Callable[[Any], Ranker]) -> Ranker:
    """Apply a change to each part that the spec names, from left to right and inside out."""
    if isinstance(ranker, Cascade):
        ranker = Cascade(rewritten(ranker.first, change), rewritten(ranker.second, change))
    elif isinstance(ranker, Fusion):
        ranker = replace(
            ranker, members=tuple(rewritten(member, change) for member in ranker.members)
        )
    return change(ranker)


def anchored(ranker: Ranker) -> Ranker:
    """With its models' folders spelt out, so that its spec means the same from any folder."""

    def anchor(part: Any) -> Any:
        model = getattr(part, "model", None)
        return replace(part, model=full_name(model)) if model and is_folder(model) else part

    return rewritten(ranker, anchor)
