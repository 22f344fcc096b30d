"""`maxsim`: each token of the query finds its nearest in the document (Khattab, Zaharia 2020)."""

from dataclasses import dataclass

import numpy as np

from searchlab.analysis.analyzer import STOPPED, compose
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Doubles, Ints, offsets_of
from searchlab.ranking.contract import Scored
from searchlab.ranking.query_batch import QueryBatch, Reading
from searchlab.ranking.reranker import Reranker


@dataclass(frozen=True)
class MaxSim(Reranker):
    model: str | None = None

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        if (documents != ABSENT).any():
            source = batch.vectors(self.model)
            source.model.model.native_checkpoint("maxsim")  # Refuse before anything is embedded.
            source.fill(batch, documents)
            batch = batch.guided_by(source)
        return super().score(batch, documents)

    def read(self, batch: QueryBatch, row: int, ordinals: list[int]) -> dict[int, Reading]:
        source = batch.vectors(self.model)
        encoder, text = source.model.token_encoder, compose(batch.texts[row]).strip()
        spans = {
            ordinal: found.best
            for ordinal in ordinals
            if (found := batch.passages(ordinal, source, row))
        }
        if not spans or (query := encoder.query(text)) is None:
            return {}
        words, weights = _word_weights(batch, text, query.spans)
        documents = batch.snapshot.documents_at(list(spans))
        passages = [
            (document.title, document.text[start:end])
            for document, (start, end) in zip(documents, spans.values(), strict=True)
        ]
        readings, encoded = {}, encoder.passages(passages, batch.threads)
        for (ordinal, span), states in zip(spans.items(), encoded, strict=True):
            if words and len(states):
                shares = weights @ (query.states @ states.T.astype(np.float32)).max(axis=1)
                by_word = list(dict(zip(words, shares.tolist(), strict=True)).items())
                readings[ordinal] = Reading(np.float32(shares.sum()).item(), span, by_word)
        return readings


def _word_weights(batch: QueryBatch, text: str, spans: Ints) -> tuple[list[str], Doubles]:
    """The query's words, and (words, tokens): a word's IDF, shared among its tokens. It sums to 1.

    Without the IDF, "the" would count as much as the word that the query is about.
    """
    words = batch.snapshot.analyzer.analyze([text])
    sizes = np.array([len(character.encode()) for character in text])
    starts, ends = offsets_of(sizes)[spans.T]
    overlaps = (words.starts[:, None] < ends) & (starts < words.ends[:, None])
    counted = overlaps.any(axis=1) & (words.terms != STOPPED)
    terms, places = np.unique(words.terms[counted], return_inverse=True)
    weights = np.zeros((len(terms), len(spans)))
    np.add.at(weights, places, overlaps[counted] / overlaps[counted].sum(axis=1, keepdims=True))
    weights *= batch.snapshot.searcher.idf(words.dictionary.strings.decode())[terms, None]
    typed = batch.snapshot.analyzer.as_written(text)
    names = [typed[term] for term in words.dictionary.strings.take(terms)]
    return names, weights / (weights.sum() or 1)
