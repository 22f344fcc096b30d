"""Walk and rewrite a ranker, which is a tree of frozen dataclasses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from searchlab.checkpoints.names import full_name, is_folder
from searchlab.ranking.candidate_reader import Reader
from searchlab.ranking.cascade import Cascade
from searchlab.ranking.contract import DEPTH, Ranker
from searchlab.ranking.fusion import Fusion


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


def candidates_read(ranker: Ranker, given: int = 0) -> int:
    """The most that its models read for one query, in all, if it is given so many to reorder."""
    if isinstance(ranker, Reader):
        return given
    if isinstance(ranker, Cascade):
        handed_on = ranker.second.reach or DEPTH
        return candidates_read(ranker.first, given) + candidates_read(ranker.second, handed_on)
    return sum(candidates_read(inner, given) for inner in ranker.inner)


def rewritten(ranker: Ranker, change: Callable[[Any], Ranker]) -> Ranker:
    """Apply a change to each part that the spec names, from left to right and inside out."""
    if isinstance(ranker, Cascade):
        ranker = Cascade(rewritten(ranker.first, change), rewritten(ranker.second, change))
    elif isinstance(ranker, Fusion):
        ranker = replace(ranker, members=tuple(rewritten(own, change) for own in ranker.members))
    return change(ranker)


def anchored(ranker: Ranker) -> Ranker:
    """With its models' folders spelt out, so that its spec means the same from any folder."""

    def anchor(part: Any) -> Any:
        model = getattr(part, "model", None)
        return replace(part, model=full_name(model)) if model and is_folder(model) else part

    return rewritten(ranker, anchor)
