"""How much a model's vectors count in `rerank` and `hybrid`, where words count 1.

Each curve is a list of points, joined by lines and level beyond its ends. They were drawn through
the best weights on development queries, and are level around what `minilm` gets on English, so that
chance does not move it.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.checkpoints.training_record import checksums, learnt_documents, read_record
from searchlab.ingest.parts import TextPart
from searchlab.ranking.known_items import Sharpness, measure_sharpness, opening, title
from searchlab.ranking.ranker_options import WEIGHTS
from searchlab.ranking.vector_models import VectorModel
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.snapshot import Snapshot

Curve = Sequence[tuple[float, float]]

_BY_SHARPNESS: Curve = (0.2, 0), (0.36, 1), (0.54, 1), (0.64, 2)
# A model that repeats the words is sharp, but has nothing to add to them.
_MOST_BY_ECHO: Curve = (0.6, 2), (0.7, 1)
# In a small index the rivals are strangers, and any model is sharp.
_MOST_BY_DOCUMENTS: Curve = (300, 1), (1000, 2)
_BY_TOKENS_PER_WORD: Curve = (1.7, 1), (3, 0)
# Long words, as in Finnish, take many pieces even from a tokenizer that knows them.
_BY_LETTERS_PER_TOKEN: Curve = (2.4, 0), (3.1, 1)
_BY_SHARE_READ: Curve = (0, 0), (0.9, 1)
# A model has learnt by heart the text that it was trained on, so no test on that text shows how few
# of a query's words it knows.
_BY_TRAINING_BYTES: Curve = (200_000, 0), (1_000_000, 1)
# The mean of word2vec's vectors can pass the test of sharpness, and still harm real queries.
_NO_RETRIEVER = 0.02
# A model that began from nothing ranks well only the documents that it has learnt, and only if they
# were most of what it learnt. On files it adds less to the words, which have sections to go by.
_BY_OVERLAP: Curve = (0, 0.05), (0.9, 1.5)
_MOST_FOR_FILES = 0.5
# Its few dimensions cannot hold all the subjects of a large corpus.
_MOST_BY_DOCUMENTS_LEARNT: Curve = (10_000, 1.5), (100_000, 0.5)
_SAMPLE, _EXCERPT = 32, 300  # documents, and characters of each

_expected = MemoryCache[tuple[str, str], float](1000, lambda *_: 1)  # by commit and model


def expected_weight(snapshot: Snapshot, model: VectorModel) -> float:
    """For a search with no stored weight. It runs the tokenizer, and never the model."""
    key = snapshot.commit_name, model.settings.fingerprint
    if not (found := _expected.find([key])):
        assumed = 1 if model.model.states_pooling else _NO_RETRIEVER
        _expected.add(found := {key: _limited(assumed, snapshot, model)})
    return found[key]


def measured_weight(snapshot: Snapshot, model: VectorModel, threads: int) -> float:
    """For `embed` to store, once the index has the model's vectors."""
    sharpness = partial(measure_sharpness, snapshot, model.name, threads)
    by_titles = _earned(sharpness(title), snapshot.size)
    if by_titles is not None and by_titles >= 1:
        return _limited(by_titles, snapshot, model)
    # Titles may be file names or dates, which only words can match. Openings are an easier test, so
    # they promote no model, and overrule the titles only if they show no weakness at all.
    by_openings = _earned(sharpness(opening), snapshot.size)
    if by_openings is not None and (by_titles is None or by_openings >= 1):
        return _limited(min(by_openings, 1), snapshot, model)
    if by_titles is None:
        return expected_weight(snapshot, model)
    return _limited(by_titles, snapshot, model)


def _earned(sharpness: Sharpness | None, documents: int) -> float | None:
    """Of the weights that are within one standard error, the nearest to 1."""
    if sharpness is None:
        return None
    ratio, error, echo = sharpness
    low, high = (_along(_BY_SHARPNESS, ratio + side * error) for side in (-1, 1))
    most = min(_along(_MOST_BY_ECHO, echo), _along(_MOST_BY_DOCUMENTS, documents))
    return min(max(low, 1), high, most)


def _limited(weight: float, snapshot: Snapshot, model: VectorModel) -> float:
    """Set by what is known without vectors: how the model was trained, and what it can read."""
    # It may have been trained to find these very documents by their titles. So its sharpness can
    # only lower its weight, and if it does not, what it has learnt decides.
    if record := read_record(model.model.folder):
        most = _most_if_trained(record["job"], model.model.folder, snapshot)
        weight = most if weight >= 1 else min(weight, most)
    if (learnt := record.get("text_bytes")) is not None:
        weight *= _along(_BY_TRAINING_BYTES, learnt)
    weight *= _legibility(snapshot, model)
    # Even the least weight orders the documents that words cannot tell apart.
    return max(round(weight, 1 if weight > 0.1 else 2), WEIGHTS.least)


def _sample(snapshot: Snapshot) -> Iterator[str]:
    """Texts from all over the index, one at a time, since a document may be a book."""
    for ordinal in snapshot.sample(_SAMPLE):
        [document] = snapshot.documents_at([ordinal])
        if document.text:
            yield document.text


def _most_if_trained(job: dict[str, Any], folder: Path, snapshot: Snapshot) -> float:
    if job["kind"] != "retriever":
        return _NO_RETRIEVER
    if (learnt := learnt_documents(folder)) is None:
        return 1
    if not len(sample := checksums(_sample(snapshot))):
        return 1
    is_learnt = learnt.take(np.searchsorted(learnt, sample), mode="clip") == sample
    overlap = is_learnt.mean() * min(snapshot.size / len(learnt), 1)
    most = min(_along(_BY_OVERLAP, overlap), _along(_MOST_BY_DOCUMENTS_LEARNT, len(learnt)))
    if snapshot.searcher.has_sections:
        return min(most, _MOST_FOR_FILES)
    # Its parent may have been no retriever.
    return min(most, 1 if job["parent"] else _along(_MOST_BY_DOCUMENTS, snapshot.size))


def _legibility(snapshot: Snapshot, model: VectorModel) -> float:
    """A tokenizer does not know the words of another language, or spells them out in pieces."""
    excerpts = (_letters(text[:_EXCERPT]) for text in _sample(snapshot))
    if not (model.splitter.knows_tokens and (texts := list(filter(None, excerpts)))):
        return 1
    words = np.diff(snapshot.analyzer.analyze(texts).offsets)
    frame = len(model.splitter.blank().input)
    cuts = model.cut([TextPart("", text) for text in texts])
    # Of a text's passages, the first has no overlap. It holds its share of the text's words.
    tokens = sum(len(cut[0].input) - frame for cut in cuts if cut)
    read = sum(
        count * cut[0].end / len(text)
        for text, count, cut in zip(texts, words, cuts, strict=True)
        if cut
    )
    letters = sum(
        len(text[: cut[0].end].replace(" ", ""))
        for text, cut in zip(texts, cuts, strict=True)
        if cut
    )
    by_pieces = max(
        _along(_BY_TOKENS_PER_WORD, tokens / max(read, 1)),
        _along(_BY_LETTERS_PER_TOKEN, letters / max(tokens, 1)),
    )
    return _along(_BY_SHARE_READ, sum(map(bool, cuts)) / len(cuts)) * by_pieces


def _letters(text: str) -> str:
    """Numbers and punctuation take many tokens in any language."""
    kept = (letter if unicodedata.category(letter)[0] in "LM" else " " for letter in text)
    return " ".join("".join(kept).split())


def _along(curve: Curve, x: float) -> float:
    points = np.array(curve, float)
    return float(np.interp(x, points[:, 0], points[:, 1]))
