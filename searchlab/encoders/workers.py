"""Start the encoders of a batch job: one for this machine's cores or each card, or a cluster's."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
from queue import SimpleQueue
from threading import Event
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.encoders.backends import AnyModel, encoder_for
from searchlab.encoders.encoder import Encoder, Timed, Workers
from searchlab.encoders.int8 import int8_encoder
from searchlab.encoders.precision import AUTO, FP32, INT8
from searchlab.errors import UsageError

log = logging.getLogger(__name__)


class Machines(NamedTuple):
    device: str
    precision: str
    threads: int
    ray: str | None = None  # a cluster's address
    least_precision: str | None = None  # for `auto`: that of the vectors which the new ones join

    def fast(self, is_fast: bool) -> "Machines":
        if self.precision == INT8:
            raise UsageError("For int8, ask for --fast.")
        if not is_fast:
            return self
        if self.precision != AUTO or self.device not in ("auto", "cpu"):
            raise UsageError(
                "--fast is int8 on the CPU, so it takes no --precision or other --device."
            )
        return self._replace(device="cpu", precision=INT8)

    def joining(self, precision: str) -> "Machines":
        """Their vectors will lie among some of this precision. The first one named holds."""
        return self._replace(least_precision=self.least_precision or precision)


@contextmanager
def start_workers(model: AnyModel, fingerprint: str, machines: Machines) -> Iterator[Workers]:
    if machines.ray is not None:
        from searchlab.encoders.ray_workers import join_cluster

        with join_cluster(model, fingerprint, machines) as workers:
            yield workers
        return
    first, *others = devices = _devices(machines)
    encoders = [one_encoder(model, fingerprint, machines._replace(device=first))]
    machines = machines.joining(encoders[0].precision)
    encoders += [one_encoder(model, fingerprint, machines._replace(device=card)) for card in others]
    used = " and ".join(sorted({encoder.precision for encoder in encoders}))
    log.info("Embedding with %s on %s in %s.", model.name, ", ".join(devices), used)
    pool = ThreadPoolExecutor(len(encoders))
    with cancellable() as cancelled:
        try:
            yield _LocalWorkers(encoders, pool, machines.least_precision or encoders[0].precision)
        finally:
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)  # A cancelled task ends by itself.


def one_encoder(model: AnyModel, fingerprint: str, machines: Machines) -> Encoder:
    """Where `auto` would not pick the least precision, it takes fp32, which every machine has."""
    precision = machines.precision
    if precision == INT8:
        return int8_encoder(model, fingerprint, machines.threads)
    if precision == AUTO and machines.least_precision:
        from searchlab.encoders.hardware import choose_device, choose_precision

        if choose_precision(AUTO, choose_device(machines.device)) != machines.least_precision:
            precision = FP32
    return encoder_for(model, machines.device, precision, machines.threads)


def _devices(machines: Machines) -> list[str]:
    if machines.precision == INT8:
        return ["cpu"]
    from searchlab.encoders.hardware import every_device

    return every_device(machines.device)


class _LocalWorkers:
    def __init__(
        self, encoders: Sequence[Encoder], pool: ThreadPoolExecutor, precision: str
    ) -> None:
        self.count = len(encoders)
        self.dimensions = encoders[0].dimensions
        self.precision = precision
        self.computed_in: set[str] = set()
        self._pool = pool
        self._idle: SimpleQueue[Encoder] = SimpleQueue()
        for encoder in encoders:
            self._idle.put(encoder)

    def submit(self, inputs: Sequence[Ints]) -> "_LocalTask":
        made: dict[int, Floats] = {}
        with cancellable() as cancelled:
            future = self._pool.submit(copy_context().run, self._run, inputs, made)
        return _LocalTask(future, cancelled, made)

    def _run(self, inputs: Sequence[Ints], made: dict[int, Floats]) -> Timed:
        stop_if_cancelled()
        encoder, start = self._idle.get(), time.monotonic()
        try:
            with closing(encoder.batches(inputs)) as batches:
                for places, vectors in batches:
                    self.computed_in.add(encoder.precision)
                    made.update(zip(places.tolist(), vectors, strict=True))
                    stop_if_cancelled()
        finally:
            self._idle.put(encoder)
        return np.array([made[place] for place in range(len(inputs))]), time.monotonic() - start


class _LocalTask(NamedTuple):
    future: Future[Timed]
    cancelled: Event
    made: dict[int, Floats]  # The worker's thread fills it.

    def is_done(self) -> bool:
        return self.future.done()

    def result(self) -> Timed:
        return self.future.result()

    def cancel(self) -> dict[int, Floats]:
        self.cancelled.set()
        return self.made.copy()
