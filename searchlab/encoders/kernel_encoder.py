"""Embed with a BERT in our int16 kernel. No bit of a vector depends on the rest of its batch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.cancellation import stop_if_cancelled
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.compute_options import INT16
from searchlab.encoders.dynamic_batcher import DynamicBatcher
from searchlab.encoders.encoder import Batches, Encoder
from searchlab.encoders.integer_kernels.bert import BATCH_TOKENS, suits_shape
from searchlab.encoders.packed_bert import PackedBert
from searchlab.errors import SearchlabError
from searchlab.kernels.simd import HAS_AVX2
from searchlab.models.architectures import ARCHITECTURES, as_bert_config
from searchlab.threads import outside_python, usable_cores

_MOST_TOKENS = 1024  # A kernel cannot be stopped halfway.
_POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda states: states.sum(axis=0) / len(states),
    "max": lambda states: states.max(axis=0),
    "cls": lambda states: states[0],
}


def suits_kernel(checkpoint: Checkpoint) -> bool:
    if not HAS_AVX2 or checkpoint.architecture != ARCHITECTURES["bert"]:
        return False
    config, pooling = as_bert_config(checkpoint.config, checkpoint.name), checkpoint.pooling
    sizes = checkpoint.outline.width, config["intermediate_size"], config["num_attention_heads"]
    return (
        suits_shape(*sizes)
        and config["num_hidden_layers"] > 0
        and config["hidden_act"] == "gelu"
        and isinstance(config["layer_norm_eps"], float)
        and checkpoint.max_tokens <= _MOST_TOKENS
        and set(pooling.modes) <= set(_POOLINGS)
        and not (pooling.layer_mix or pooling.word_weights or pooling.corpus_words)
        and not any(pooling.head)
    )


class KernelEncoder(Encoder[Ints]):
    precision = INT16

    def __init__(
        self, checkpoint: Checkpoint, network: PackedBert, prompt: str, threads: int | None
    ) -> None:
        """For texts that begin with `prompt`."""
        self._network, self._threads, self._name = network, threads, checkpoint.name
        self._modes, self._unpooled = checkpoint.pooling.modes, checkpoint.unpooled(prompt)
        pooled = len(self._modes) * checkpoint.outline.width
        self.dimensions = checkpoint.pooling.truncated_to or pooled
        # One core is left for the rest of the searches' work.
        self._batcher = DynamicBatcher(network.states, max(usable_cores() - 1, 1), BATCH_TOKENS)

    def encode_queries(self, queries: Sequence[Ints]) -> Iterator[Floats]:
        if len(queries) == 1:
            with outside_python.get()():
                states = self._batcher.run(queries[0])
            yield self._pooled(states)
            return
        for batch in _in_batches(queries):
            stop_if_cancelled()
            yield from self._run(queries[batch])

    def batches(self, inputs: Sequence[Ints]) -> Batches:
        batches, pool = list(_in_batches(inputs)), ThreadPoolExecutor(self._threads)
        try:
            results = pool.map(self._run, [inputs[batch] for batch in batches])
            for batch, vectors in zip(batches, results, strict=True):
                yield np.arange(batch.start, batch.stop), vectors
        finally:
            pool.shutdown(cancel_futures=True)

    def _run(self, texts: Sequence[Ints]) -> Floats:
        return np.array([self._pooled(states) for states in self._network.states(texts)])

    def _pooled(self, states: Floats) -> Floats:
        parts = [_POOLINGS[mode](states[self._unpooled :]) for mode in self._modes]
        vector = np.concatenate(parts)[: self.dimensions]
        if not np.isfinite(length := np.sqrt(np.square(vector).sum())):
            raise SearchlabError(f"The model {self._name} gives NaN.")
        unit: Floats = vector / (length or 1)
        return unit


def _in_batches(texts: Sequence[Ints]) -> Iterator[slice]:
    """Neighbours go together while they fit in one pass over the weights."""
    start = tokens = 0
    for place, text in enumerate(texts):
        if tokens and tokens + len(text) > BATCH_TOKENS:
            yield slice(start, place)
            start, tokens = place, 0
        tokens += len(text)
    if start < len(texts):
        yield slice(start, len(texts))
