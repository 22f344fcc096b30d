"""How long `embed` would take on this machine, from a sample of the documents."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from searchlab.checkpoints.names import DEFAULT_MODEL, short_name
from searchlab.devices import search_device
from searchlab.encoders.compute_options import ComputeOptions
from searchlab.encoders.encoder import REMOTE, EmbeddingModel, Encoder, EncoderInput
from searchlab.evaluation.comparison_data import EmbedEstimate
from searchlab.ingest.chunks import chunks_of
from searchlab.ingest.parts import TextPart
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.search.retrieval import thread_count
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot

_DOCUMENTS = 1000  # whose lengths stand for the corpus's
_TEXTS = 128  # that are cut into passages
_CHARACTERS = 10_000  # of each of those
_SECONDS = 2  # for which the model is timed


def estimate_embed(
    snapshot: Snapshot, model: EmbeddingModel, progress: Progress
) -> EmbedEstimate | None:
    """It times the encoder that `embed` would use, which is not the one that searches use."""
    if model.backend == REMOTE:  # Timing it would send documents that are no candidates.
        return None
    progress("Timing the model", 0, None)
    tokens, inputs = _sample(snapshot, model)
    device, start = search_device(), time.perf_counter()
    encoder = model.encoder(ComputeOptions(device, threads=thread_count(None)))
    encoder.encode(inputs[:1])  # The first call loads its kernels.
    seconds = time.perf_counter() - start
    if inputs:
        seconds += tokens / _tokens_per_second(encoder, inputs)
    name = short_name(model.name)
    command = embed_command(snapshot.folder, None if name == DEFAULT_MODEL else model.name)
    place = "here" if device == "auto" else f"on {device}"
    besides = "" if snapshot.with_images is None else ", not counting pictures"
    note = (
        "Reranking embedded only its candidates, and its times include that. `dense` and `hybrid` "
        "also find what the words miss, so they need every document's vectors: "
        f"`{command}` would take {_roughly(seconds)} {place}{besides}."
    )
    return EmbedEstimate(name, round(tokens), seconds, note)


def _sample(snapshot: Snapshot, model: EmbeddingModel) -> tuple[float, list[EncoderInput]]:
    """How many tokens the model would read in all, and some of its inputs in a random order."""
    random = np.random.default_rng(0)
    documents = snapshot.documents_at(snapshot.sample(_DOCUMENTS))
    parts = (part for document in documents for part in snapshot.parts(document))
    texts = [
        chunk.part(part.text)
        for part in parts
        if isinstance(part, TextPart)
        for chunk in chunks_of(part)
    ]
    lengths = np.array([len(part.title) + len(part.text) for part in texts])
    if not lengths.any():
        return 0, []
    # Texts are drawn by length, so their mean of tokens per character is that of the corpus.
    drawn = [texts[at] for at in random.choice(len(texts), _TEXTS, p=lengths / lengths.sum())]
    drawn = [TextPart(part.title, part.text[:_CHARACTERS]) for part in drawn]
    splitter, densities, inputs = model.splitter(), [], []
    for part, passages in zip(drawn, splitter.split(drawn), strict=True):
        read = [passage.input for passage in passages if splitter.can_read(passage)]
        densities.append(sum(map(len, read)) / (len(part.title) + len(part.text)))
        inputs += read
    characters = lengths.sum() * snapshot.size / len(documents)
    shuffled = [inputs[at] for at in random.permutation(len(inputs))]
    return float(characters * np.mean(densities)), shuffled


def _tokens_per_second(encoder: Encoder[Any], inputs: Sequence[EncoderInput]) -> float:
    """The batches grow, since a fast device is slow with small ones."""
    count, tokens, start = 8, 0, time.perf_counter()
    while True:
        encoder.encode(batch := inputs[:count])
        tokens, seconds = tokens + sum(map(len, batch)), time.perf_counter() - start
        if seconds > _SECONDS / 2 or len(batch) == len(inputs):
            return tokens / seconds
        count *= 2


def _roughly(seconds: float) -> str:
    if seconds < 60:
        return "less than a minute"
    if seconds < 100 * 60:
        return f"about {plural(round(seconds / 60), 'minute')}"
    hours = seconds / 3600
    return f"about {hours:.2g} hours" if hours < 48 else f"about {plural(round(hours / 24), 'day')}"
