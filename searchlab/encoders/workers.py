"""Start the encoders of a batch job: one for this machine's cores or each card, or a cluster's."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import copy_context
from queue import SimpleQueue
from threading import Event
from typing import Any, NamedTuple

from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.encoders.compute_options import INT8, ComputeOptions
from searchlab.encoders.encoder import EmbeddingModel, Encoder, EncoderInput
from searchlab.encoders.shard_job import VectorsByPlace, Workers

log = logging.getLogger(__name__)


def start_workers(
    model: EmbeddingModel, options: ComputeOptions
) -> AbstractContextManager[Workers]:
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
    with cancellable() as cancelled:
        try:
            yield _LocalWorkers(encoders, pool, least_precision or encoders[0].precision)
        finally:
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)  # Cancelled work ends by itself.


def _devices(options: ComputeOptions) -> list[str]:
    if options.precision == INT8:
        return ["cpu"]
    from searchlab.encoders.hardware import every_device

    return every_device(options.device)


class _LocalWorkers:
    def __init__(
        self, encoders: Sequence[Encoder[Any]], pool: ThreadPoolExecutor, precision: str
    ) -> None:
        self.count = len(encoders)
        self.dimensions = encoders[0].dimensions
        self.precision = precision
        self.computed_in: set[str] = set()
        self._pool = pool
        self._idle: SimpleQueue[Encoder[Any]] = SimpleQueue()
        for encoder in encoders:
            self._idle.put(encoder)

    def submit(self, inputs: Sequence[EncoderInput]) -> "_LocalSubmission":
        vectors: VectorsByPlace = {}
        with cancellable() as cancelled:
            future = self._pool.submit(copy_context().run, self._run, inputs, vectors)
        return _LocalSubmission(future, cancelled, vectors)

    def _run(self, inputs: Sequence[EncoderInput], vectors: VectorsByPlace) -> float:
        """Fills `vectors`, and returns the seconds that it took."""
        stop_if_cancelled()
        encoder, start = self._idle.get(), time.monotonic()
        try:
            with closing(encoder.batches(inputs)) as batches:
                for places, batch in batches:
                    self.computed_in.add(encoder.precision)
                    vectors.update(zip(places.tolist(), batch, strict=True))
                    stop_if_cancelled()
        finally:
            self._idle.put(encoder)
        return time.monotonic() - start


class _LocalSubmission(NamedTuple):
    seconds: Future[float]
    cancelled: Event
    vectors: VectorsByPlace  # The worker's thread fills it.

    def is_done(self) -> bool:
        return self.seconds.done()

    def result(self) -> tuple[VectorsByPlace, float]:
        return self.vectors, self.seconds.result()

    def cancel(self) -> VectorsByPlace:
        self.cancelled.set()
        return self.vectors.copy()
