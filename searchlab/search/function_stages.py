"""Make a stage of a caller's function, of another Index, or of a PyTerrier transformer."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from searchlab.arrays import Floats
from searchlab.errors import CallerNote, UsageError
from searchlab.evaluation.given_hits import as_ranking, as_scores
from searchlab.evaluation.runs import Ranking
from searchlab.ingest.fields import BadRecordError
from searchlab.ranking.custom_stages import CustomReranker, CustomRetriever, CustomStage
from searchlab.search.hits import public_document
from searchlab.store.snapshot import Snapshot

Result = TypeVar("Result")

_HITS = 1000  # that another searcher is asked for
_NAMES_OF_K = "k", "n", "top_k", "topk", "top_n", "limit", "depth"
_NAMES_OF_CANDIDATES = "candidates", "documents", "docs"


def is_function(given: object) -> bool:
    return callable(given) or hasattr(given, "search_many")


def function_stage(name: str, given: Any) -> CustomStage:
    """A function's parameters say whether it finds documents or scores candidates."""
    if hasattr(given, "search_many"):
        return _retriever(name, lambda query, _: given.search_many([query], _HITS)[0])
    if hasattr(given, "transform") and hasattr(given, "search"):
        return _retriever(name, lambda query, key: given.search(query, qid=key))
    match _needed_arguments(given):
        case [_]:
            return _retriever(name, lambda query, _: given(query))
        case [_, second] if second in _NAMES_OF_K:
            return _retriever(name, lambda query, _: given(query, _HITS))
        case [_, _]:
            return CustomReranker(label=name, function=partial(_score, name, given))
    raise UsageError(
        f"The function {name} must take (query, candidates) and return their scores, or take "
        "(query) and return ids."
    )


def _needed_arguments(function: Any) -> list[str]:
    """Their names. If a function does not say, it is taken to score candidates."""
    unknown = ["query", "candidates"]
    try:  # A torch module's own signature is (*args, **kwargs).
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        return unknown
    if any(one.kind == one.KEYWORD_ONLY and one.default is one.empty for one in parameters):
        return []
    positional = [one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    if not positional and any(one.kind == one.VAR_POSITIONAL for one in parameters):
        return unknown
    return [
        one.name
        for place, one in enumerate(positional)
        if one.default is one.empty or not place or one.name in _NAMES_OF_CANDIDATES
    ]


def _retriever(name: str, search: Callable[[str, str], Any]) -> CustomRetriever:
    def find(query: str, key: str) -> Ranking:
        return _call(name, query, partial(search, query, key), as_ranking)

    return CustomRetriever(label=name, find=find)


def _score(name: str, function: Any, snapshot: Snapshot, query: str, ordinals: list[int]) -> Floats:
    documents = [public_document(snapshot, stored) for stored in snapshot.documents_at(ordinals)]
    candidates = list(documents)

    def read(scores: Any) -> Floats:
        if candidates != documents:
            raise BadRecordError("it changed its list of candidates; sort or cut a copy")
        return as_scores(scores, [document.id for document in documents])

    return _call(name, query, partial(function, query, candidates), read)


def _call(name: str, query: str, call: Callable[[], Any], read: Callable[[Any], Result]) -> Result:
    try:
        if isinstance(result := call(), Iterator):  # A generator's code runs only now.
            result = list(result)
    except Exception as error:
        error.add_note(CallerNote(f"The stage {name} raised this for the query {query!r:.100}."))
        raise
    try:
        return read(result)
    except BadRecordError as error:
        raise UsageError(
            f"Cannot use what {name} returned for the query {query!r:.60}: {error}."
        ) from None
