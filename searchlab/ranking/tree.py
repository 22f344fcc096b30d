"""Walk and rewrite a ranker, which is a tree of frozen dataclasses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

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


def anchored(ranker: Ranker) -> Ranker:
    """With its models' folders spelt out, so that its spec means the same from any folder."""
    if isinstance(ranker, Cascade):
        return Cascade(anchored(ranker.first), anchored(ranker.second))
    if isinstance(ranker, Fusion):
        return replace(ranker, members=tuple(map(anchored, ranker.members)))
    part: Any = ranker
    if getattr(part, "model", None) and is_folder(folder := full_name(part.model)):
        part = replace(part, model=folder)
    return cast(Ranker, part)
