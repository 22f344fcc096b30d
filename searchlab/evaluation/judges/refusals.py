"""What a judge must not judge: a ranker with its own model, and a language that it cannot read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER, full_name
from searchlab.endpoints.address import is_endpoint, parse_endpoint
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.judges.contract import Judge
from searchlab.evaluation.judges.pool_scores import passages_of
from searchlab.evaluation.runs import named
from searchlab.evaluation.trials import model_facts
from searchlab.ranking.contract import Ranker
from searchlab.ranking.custom_stages import CustomRetriever
from searchlab.ranking.match import word_ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.reranker import Cross
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import leaves
from searchlab.store.snapshot import Snapshot

_QUERIES, _HITS, _SAMPLE = 50, 3, 32  # that are read for their language


def uses_model(snapshot: Snapshot, ranker: Ranker, judge: Judge) -> bool:
    """Under any name, and in any stage. The judge would agree with such a ranker's every error."""
    return any(not judge.models.isdisjoint(_identities(snapshot, leaf)) for leaf in leaves(ranker))


def _identities(snapshot: Snapshot, leaf: Ranker) -> Iterator[str]:
    """The names and the fingerprint of its model. Those that a run names are never loaded."""
    if facts := model_facts(snapshot, leaf):
        yield from (*_names(facts["model"]), facts["fingerprint"])
    elif isinstance(leaf, CustomRetriever) and leaf.made_by:
        with suppress(UsageError):  # Another tool's name for its run is no spec.
            for maker in leaves(parse_ranker(leaf.made_by)):
                default = DEFAULT_CROSS_ENCODER if isinstance(maker, Cross) else None
                if model := getattr(maker, "model", None) or default:
                    yield from _names(full_name(model))


def _names(model: str) -> list[str]:
    """An endpoint's model is the same on any host and with any prompts."""
    if not is_endpoint(model):
        return [model]
    endpoint = parse_endpoint(model)
    return [endpoint.model, endpoint.base]


def check_language(snapshot: Snapshot, judge: Judge, queries: Iterable[str]) -> None:
    """Refuse at once if the documents, or the queries' texts, are mostly in another language."""
    if not (language := judge.language) or not snapshot.size:
        return
    texts = list(islice(queries, _QUERIES))
    found = word_ranker(snapshot).recall(QueryBatch(snapshot, texts), min(_HITS, snapshot.size))
    hits = [
        " ".join(passage)
        for text, ranking in zip(texts, named(found), strict=True)
        for passage in passages_of(snapshot, text, ranking.ids, judge.characters).values()
    ]
    sample = snapshot.documents_at(snapshot.sample(_SAMPLE))
    documents = hits + [one.text[: judge.characters] for one in sample if one.text]
    readable = list(filter(language.has_document, documents))
    context = " ".join(readable)
    if 2 * len(readable) < len(documents) or not language.has_document(context):
        what = "this index's documents"
    elif not language.has_query(" ".join(texts), context):
        what = "these queries"
    else:
        return
    raise SearchlabError(
        f"The judge {judge.name} reads only {language.name}, and {what} seem to be in another "
        "language; name a judge that reads it, or grade the hits on the page of `searchlab serve`."
    )
