"""What a judge must not judge: a ranker with its own model, and a language that it cannot read."""

from collections.abc import Iterable
from itertools import islice

from searchlab.endpoints.address import is_endpoint, parse_endpoint
from searchlab.errors import SearchlabError
from searchlab.evaluation.judges.contract import Judge
from searchlab.evaluation.judges.pool_scores import passages_of
from searchlab.evaluation.runs import named
from searchlab.evaluation.trials import model_facts
from searchlab.ranking.contract import Ranker
from searchlab.ranking.match import word_ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.tree import leaves
from searchlab.store.snapshot import Snapshot

_QUERIES, _HITS, _SAMPLE = 50, 3, 32  # that are read for their language


def uses_model(snapshot: Snapshot, ranker: Ranker, judge: Judge) -> bool:
    """Under any name, and in any stage. The judge would agree with such a ranker's every error."""
    models = filter(None, (model_facts(snapshot, leaf) for leaf in leaves(ranker)))
    return any(
        not judge.models.isdisjoint([*_names(one["model"]), one["fingerprint"]]) for one in models
    )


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
