"""Make a stage of a caller's function, of another Index, or of a PyTerrier transformer."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from inspect import Parameter, signature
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
_NAMES_OF_CANDIDATES = "candidates", "documents", "docs", "texts"
_OF_STRINGS = re.compile(r"\[str(, \.\.\.)?\]")  # an annotation such as list[str]
_ABOUT_DOCUMENTS = (
    "Each candidate is a Document, with .id, .title, .text and .metadata; "
    "for strings, call the function's second parameter `texts`."
)


def is_function(given: object) -> bool:
    return callable(given) or hasattr(given, "search_many")


def function_stage(name: str, given: Any) -> CustomStage:
    """A function's parameters say whether it finds documents or scores candidates."""
    if hasattr(given, "search_many"):
        return _retriever(name, lambda query, _: given.search_many([query], _HITS)[0], _spec(given))
    if hasattr(given, "transform") and hasattr(given, "search"):
        return _retriever(name, lambda query, key: given.search(query, qid=key), _spec(given))
    match _needed_arguments(given):
        case [_]:
            return _retriever(name, lambda query, _: given(query))
        case [_, second] if second.name in _NAMES_OF_K:
            return _retriever(name, lambda query, _: given(query, _HITS))
        case [_, second]:
            takes_texts = _takes_texts(second)
            return CustomReranker(label=name, function=partial(_score, name, given, takes_texts))
    raise UsageError(
        f"The function {name} must take (query, candidates) and return their scores, or take "
        "(query) and return ids."
    )


def _spec(searcher: Any) -> str | None:
    """The ranker of an Index, or of its transformer."""
    index = getattr(searcher, "source", searcher)
    if not hasattr(index, "default_ranker"):
        return None
    return str(getattr(searcher, "ranker", None) or index.default_ranker())


def _needed_arguments(function: Any) -> list[Parameter]:
    """If a function does not say, it is taken to score candidates."""
    unknown = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in ("query", "candidates")]
    try:  # A torch module's own signature is (*args, **kwargs).
        parameters = signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        return unknown
    if any(one.kind == one.KEYWORD_ONLY and one.default is one.empty for one in parameters):
        return []
    positional = [one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    if not positional and any(one.kind == one.VAR_POSITIONAL for one in parameters):
        return unknown
    return [
        one
        for place, one in enumerate(positional)
        if one.default is one.empty or not place or one.name in _NAMES_OF_CANDIDATES
    ]


def _takes_texts(candidates: Parameter) -> bool:
    """A list of strings may be one of ids, if its name says so."""
    if candidates.annotation is candidates.empty:
        return candidates.name == "texts"
    is_of_ids = candidates.name.endswith(("ids", "docnos"))
    return bool(_OF_STRINGS.search(str(candidates.annotation))) and not is_of_ids


def _retriever(
    name: str, search: Callable[[str, str], Any], made_by: str | None = None
) -> CustomRetriever:
    def find(query: str, key: str) -> Ranking:
        return _call(name, query, partial(search, query, key), as_ranking)

    return CustomRetriever(label=name, find=find, made_by=made_by)


def _score(
    name: str, function: Any, takes_texts: bool, snapshot: Snapshot, query: str, ordinals: list[int]
) -> Floats:
    documents = [public_document(snapshot, stored) for stored in snapshot.documents_at(ordinals)]
    texts = (f"{document.title} {document.text}".strip() for document in documents)
    candidates = list(given := list(texts) if takes_texts else documents)

    def read(scores: Any) -> Floats:
        if candidates != given:
            raise BadRecordError("it changed its list of candidates; sort or cut a copy")
        return as_scores(scores, [document.id for document in documents])

    return _call(name, query, partial(function, query, candidates), read)


def _call(name: str, query: str, call: Callable[[], Any], read: Callable[[Any], Result]) -> Result:
    try:
        if isinstance(result := call(), Iterator):  # A generator's code runs only now.
            result = list(result)
    except Exception as error:
        error.add_note(CallerNote(f"The stage {name} raised this for the query {query!r:.100}."))
        if isinstance(error, AttributeError | TypeError) and "Document" in str(error):
            error.add_note(_ABOUT_DOCUMENTS)
        raise
    try:
        return read(result)
    except BadRecordError as error:
        raise UsageError(
            f"Cannot use what {name} returned for the query {query!r:.60}: {error}."
        ) from None
