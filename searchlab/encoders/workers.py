"""Start the encoders of a batch job: one for this machine's cores or each card, or a cluster's."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from searchlab.arrays import Floats
from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.encoders.compute_options import INT8, ComputeOptions
from searchlab.encoders.encoder import REMOTE, EmbeddingModel, Encoder, EncoderInput
from searchlab.encoders.shard_job import Submission, Workers

log = logging.getLogger(__name__)


def start_workers(
    model: EmbeddingModel, options: ComputeOptions
) -> AbstractContextManager[Workers]:
    if model.backend == REMOTE:
        log.info("Embedding with %s.", model.name)
        return local_workers([model.encoder(options)])
    if options.ray is not None:
        from searchlab.encoders.ray_workers import join_cluster

        return join_cluster(model, options)
    first, *others = devices = _devices(options)
    encoders = [model.encoder(options.on_device(first))]
    options = options.at_least(encoders[0].precision)
    encoders += [model.encoder(options.on_device(card)) for card in others]
    used = " and ".join(sorted({encoder.precision for encoder in encoders}))
    log.info("Embedding with %s on %s in %s.", model.name, ", ".join(devices), used)
    return local_workers(encoders, options.least_precision)


@contextmanager
def local_workers(
    encoders: Sequence[Encoder[Any]], least_precision: str | None = None
) -> Iterator[Workers]:
    """A thread for each encoder."""
    pool = ThreadPoolExecutor(len(encoders))
    computed_in: set[str] = set()
    idle: SimpleQueue[Encoder[Any]] = SimpleQueue()
    for encoder in encoders:
        idle.put(encoder)

    def fill(vectors: dict[int, Floats], inputs: Sequence[EncoderInput]) -> float:
        stop_if_cancelled()
        encoder, start = idle.get(), time.monotonic()
        try:
            with closing(encoder.batches(inputs)) as batches:
                for places, batch in batches:
                    computed_in.add(encoder.precision)
                    vectors.update(zip(places.tolist(), batch, strict=True))
                    stop_if_cancelled()
        finally:
            idle.put(encoder)
        return time.monotonic() - start

    def submit(inputs: Sequence[EncoderInput]) -> Submission:
        vectors: dict[int, Floats] = {}
        with cancellable() as cancelled:
            seconds = pool.submit(copy_context().run, fill, vectors, inputs)
        return Submission(seconds, vectors, cancelled.set)

    precision = least_precision or encoders[0].precision
    with cancellable() as cancelled:
        try:
            yield Workers(len(encoders), encoders[0].dimensions, precision, computed_in, submit)
        finally:
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)  # Cancelled work ends by itself.


def _devices(options: ComputeOptions) -> list[str]:
    if options.precision == INT8:
        return ["cpu"]
    from searchlab.encoders.hardware import every_device

    return every_device(options.device)
