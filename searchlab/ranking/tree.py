"""A ranker is a tree of frozen dataclasses. Walk it, to find its parts and what they need."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER, full_name, is_folder
from searchlab.ranking.cascade import Cascade, Rerank
from searchlab.ranking.contract import DEPTH, Ranker
from searchlab.ranking.custom_stages import CustomReranker, CustomRetriever, CustomStage
from searchlab.ranking.dense import Dense
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.match import word_ranker
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.reranker import PairReranker, Reranker
from searchlab.ranking.spec import check_recalls, parse_ranker, parse_with_stages
from searchlab.store.snapshot import Snapshot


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


def custom_stages(ranker: Ranker) -> list[CustomStage]:
    return [part for part in named_parts(ranker) if isinstance(part, CustomStage)]


def calls_functions(ranker: Ranker) -> bool:
    """Whether it runs any code of the caller's."""
    return not all(isinstance(one, CustomRetriever) and one.is_run for one in custom_stages(ranker))


def custom_caveats(ranker: Ranker) -> list[tuple[str, str]]:
    """Once it has run: each retriever's name, with each sentence on it."""
    retrievers = (one for one in custom_stages(ranker) if isinstance(one, CustomRetriever))
    return list(dict.fromkeys((one.label, text) for one in retrievers for text in one.caveats()))


def standalone(ranker: Ranker, snapshot: Snapshot) -> Ranker:
    """A function that only scores candidates gets them from the words, as with `--rerank`."""
    return Cascade(word_ranker(snapshot), ranker) if isinstance(ranker, CustomReranker) else ranker


def with_candidates(ranker: Ranker) -> Ranker:
    """A function in a first stage's fusion scores what the other members recall."""
    if isinstance(ranker, Cascade):
        return replace(ranker, first=with_candidates(ranker.first))
    if not isinstance(ranker, Fusion):
        return ranker
    fusion = replace(ranker, members=tuple(map(with_candidates, ranker.members)))
    pairs = zip(fusion.members, fusion.weights, strict=True)
    others = [pair for pair in pairs if not isinstance(pair[0], CustomReranker)]
    if len(others) in (0, len(fusion.members)):
        return fusion
    members, weights = zip(*others, strict=True)
    first = replace(fusion, members=members, weights=weights) if others[1:] else members[0]
    return Cascade(first, fusion)


def vector_leaves(ranker: Ranker) -> Iterator[Dense | MaxSim]:
    """The leaves that need the documents' vectors."""
    return (leaf for leaf in leaves(ranker) if isinstance(leaf, Dense | MaxSim))


def vector_models(rankers: Iterable[Ranker]) -> list[str | None]:
    """As the specs spell them. None is the index's default."""
    return [leaf.model for ranker in rankers for leaf in vector_leaves(ranker)]


def needs_model(ranker: Ranker) -> bool:
    return any(isinstance(leaf, Dense | MaxSim | Reranker) for leaf in leaves(ranker))


def searches_vectors(ranker: Ranker) -> bool:
    """Whether it recalls by vectors, and so needs `embed`. Any other embeds its candidates."""
    if isinstance(ranker, Cascade):
        return searches_vectors(ranker.first)
    if isinstance(ranker, Rerank):
        return False
    return isinstance(ranker, Dense) or any(map(searches_vectors, ranker.inner))


def anchored(ranker: Ranker) -> Ranker:
    """With its models' folders spelt out, so that its spec means the same from any folder."""
    if isinstance(ranker, Cascade):
        return Cascade(anchored(ranker.first), anchored(ranker.second))
    if isinstance(ranker, Fusion):
        return replace(ranker, members=tuple(map(anchored, ranker.members)))
    if (model := getattr(ranker, "model", None)) and is_folder(folder := full_name(model)):
        return replace(ranker, model=folder)  # type: ignore[call-arg]
    return ranker


class Requirements(NamedTuple):
    """What a spec would cost to run and which models it names, so that a server can bound it."""

    parts: int  # the rankers that it names
    depth: int  # the largest that it states, or 0
    candidates_read: int  # by all its rerankers, for one query
    vector_models: list[str]  # as it spells them
    reranker_models: dict[tuple[str, str], str]  # each stage's spec, by its name and its model
    candidates_embedded: int  # for one query, if the index has no vectors


def requirements(spec: str) -> Requirements:
    """This only parses the spec. It opens no model and looks at no path."""
    ranker = parse_ranker(spec)
    parts = list(named_parts(ranker))
    models, reranker_models = [], {}
    for part in parts:
        if isinstance(part, PairReranker):
            reranker_models[part.name, part.model or DEFAULT_CROSS_ENCODER] = str(part)
        elif model := getattr(part, "model", None):
            models.append(model)
    depth = max(part.stated_depth or 0 for part in parts)
    read, embedded = _candidates_read(ranker), _candidates_embedded(ranker)
    return Requirements(len(parts), depth, read, models, reranker_models, embedded)


def run_files(spec: str) -> list[str]:
    """The files that a spec names as `run:FILE`. This checks the spec, and reads none of them."""
    check_recalls(parse_with_stages(spec, found := _RunFiles()))
    return found.paths


class _RunFiles:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.paths: list[str] = []

    def named(self, name: str) -> Ranker:
        raise KeyError(name)

    def from_file(self, label: str, path: str) -> Ranker:
        self.paths.append(path)
        return CustomRetriever(label=label, find=lambda *_: ([], np.empty(0, np.float32)))


def load_reranker_models(spec: str) -> None:
    for part in named_parts(parse_ranker(spec)):
        if isinstance(part, PairReranker):
            part.scorer()


def _candidates_embedded(ranker: Ranker, given: int = 0) -> int:
    """The most that one of its stages wants vectors of. Later stages reuse those."""
    if isinstance(ranker, Dense | MaxSim):
        return given
    if isinstance(ranker, Cascade):
        first, second = ranker.inner
        return max(
            _candidates_embedded(first, given), _candidates_embedded(second, ranker.handed_on)
        )
    if isinstance(ranker, Rerank):
        return max(given, ranker.depth or DEPTH)
    return max((_candidates_embedded(inner, given) for inner in ranker.inner), default=0)


def _candidates_read(ranker: Ranker, given: int = 0) -> int:
    """The most that its rerankers read for one query, if it is given so many to reorder."""
    if isinstance(ranker, Reranker):
        return given
    if isinstance(ranker, Cascade):
        first, second = ranker.inner
        return _candidates_read(first, given) + _candidates_read(second, ranker.handed_on)
    return sum(_candidates_read(inner, given) for inner in ranker.inner)
