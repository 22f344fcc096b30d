"""Start the encoders of a batch job: one for this machine's cores or each card, or a cluster's."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import NamedTuple

from searchlab.arrays import Ints
from searchlab.encoding.encoder import Encoder, Timed, Workers, timed
from searchlab.encoding.int8 import INT8, int8_encoder
from searchlab.encoding.opening import AnyModel, encoder_for
from searchlab.errors import UsageError

log = logging.getLogger(__name__)


class Machines(NamedTuple):
    device: str
    precision: str
    threads: int
    ray: str | None = None  # a cluster's address

    def fast(self, is_fast: bool) -> "Machines":
        if self.precision == INT8:
            raise UsageError("For int8, ask for --fast.")
        if not is_fast:
            return self
        if self.precision != "auto" or self.device not in ("auto", "cpu"):
            raise UsageError(
                "--fast is int8 on the CPU, so it takes no --precision or other --device."
            )
        return self._replace(device="cpu", precision=INT8)


@contextmanager
def start_workers(model: AnyModel, fingerprint: str, machines: Machines) -> Iterator[Workers]:
    if machines.ray is not None:
        from searchlab.encoding.cluster import join_cluster

        with join_cluster(model, fingerprint, machines) as workers:
            yield workers
        return
    devices = _devices(machines)
    encoders = [one_encoder(model, fingerprint, machines._replace(device=own)) for own in devices]
    log.info(
        "Embedding with %s on %s in %s.", model.name, ", ".join(devices), encoders[0].precision
    )
    pool = ThreadPoolExecutor(len(encoders))
    try:
        yield _LocalWorkers(encoders, pool)
    finally:
        pool.shutdown(cancel_futures=True)


def one_encoder(model: AnyModel, fingerprint: str, machines: Machines) -> Encoder:
    if machines.precision == INT8:
        return int8_encoder(model, fingerprint, machines.threads)
    return encoder_for(model, machines.device, machines.precision, machines.threads)


def _devices(machines: Machines) -> list[str]:
    if machines.precision == INT8:
        return ["cpu"]
    from searchlab.encoding.hardware import every_device

    return every_device(machines.device)


class _LocalWorkers:
    def __init__(self, encoders: Sequence[Encoder], pool: ThreadPoolExecutor) -> None:
        self.count = len(encoders)
        self.dimensions = encoders[0].dimensions
        self.precision = encoders[0].precision
        self._pool = pool
        self._idle: SimpleQueue[Encoder] = SimpleQueue()
        for encoder in encoders:
            self._idle.put(encoder)

    def submit(self, inputs: Sequence[Ints]) -> Future[Timed]:
        return self._pool.submit(self._run, inputs)

    def result(self, future: Future[Timed]) -> Timed:
        return future.result()

    def _run(self, inputs: Sequence[Ints]) -> Timed:
        encoder = self._idle.get()
        try:
            return timed(encoder, inputs)
        finally:
            self._idle.put(encoder)
