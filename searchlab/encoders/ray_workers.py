"""Run a batch job's model on a Ray cluster.

Workers get tokens and give vectors, and the model's files come to them through Ray. So they need no
shared storage and no hub, and a task that dies with its worker simply runs again on another.
"""

import logging
import os
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.model_files import is_wanted
from searchlab.encoders.backends import AnyModel, open_model
from searchlab.encoders.encoder import Encoder, Timed
from searchlab.encoders.workers import Machines, one_encoder
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import cached_folder

log = logging.getLogger(__name__)

_RETRIES = 10


class _Order(NamedTuple):
    name: str
    fingerprint: str
    machines: Machines
    files: Any  # a reference to their contents by path, which only a new worker follows


@contextmanager
def join_cluster(model: AnyModel, fingerprint: str, machines: Machines) -> Iterator["_RayWorkers"]:
    if machines.device not in ("auto", "cpu", "cuda"):
        raise UsageError("With --ray the device must be auto, cpu or cuda.")
    if find_spec("ray") is None:
        raise SearchlabError("--ray needs `pip install 'searchlab[ray]'`.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_module("ray")
    is_ours = not ray.is_initialized()
    if is_ours:
        _knock(str(machines.ray))
        try:
            ray.init(machines.ray, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ImportError, RuntimeError, ValueError) as error:
            raise SearchlabError(f"Cannot join the Ray cluster: {_last_line(error)}") from error
    try:
        yield _RayWorkers(ray, model, fingerprint, machines)
    finally:
        if is_ours:
            ray.shutdown()


class _RayWorkers:
    def __init__(self, ray: Any, model: AnyModel, fingerprint: str, machines: Machines) -> None:
        resources = ray.cluster_resources()
        # Results are taken in order, so a CPU beside GPUs would only hold them up.
        on_gpus = machines.device == "cuda" or (machines.device == "auto" and "GPU" in resources)
        kind = "GPU" if on_gpus else "CPU"
        if (slots := int(resources.get(kind, 0))) < 1:
            raise SearchlabError(f"The Ray cluster has no {kind}.")
        self.count = 2 * slots  # Each has its next group at hand.
        worker = machines._replace(device="cuda:0" if on_gpus else "cpu", threads=1, ray=None)
        order = _Order(model.name, fingerprint, worker, ray.put(_contents(model)))
        # With no max_calls, Ray would end a GPU's process after each task, and the model with it.
        remote = ray.remote(num_cpus=1, num_gpus=int(on_gpus), max_retries=_RETRIES, max_calls=0)
        self._encode = remote(_encode)
        facts = _awaited(remote(_describe).remote(order).future())
        self.dimensions: int = facts[0]
        self.precision: str = machines.least_precision or facts[1]
        self.computed_in: set[str] = set()
        # Each machine would otherwise choose a precision for itself.
        self._order = order._replace(machines=worker.joining(self.precision))
        log.info("Embedding with %s on %d of the cluster's %ss.", model.name, slots, kind)

    def submit(self, inputs: Sequence[Ints]) -> "_RayTask":
        reference = self._encode.remote(self._order, inputs) if inputs else None
        return _RayTask(reference, self.computed_in)


class _RayTask:
    """With no reference, it has no inputs."""

    def __init__(self, reference: Any, computed_in: set[str]) -> None:
        self._reference = reference
        self._future: Future[Any] | None = reference and reference.future()
        self._computed_in = computed_in

    def is_done(self) -> bool:
        return self._future is None or self._future.done()

    def result(self) -> Timed:
        if self._future is None:
            return np.empty((0, 0), np.float32), 0
        vectors, seconds, precision = _awaited(self._future)
        self._computed_in.add(precision)
        return vectors, seconds

    def cancel(self) -> dict[int, Floats]:
        if not self.is_done():
            import_module("ray").cancel(self._reference)
            return {}
        with suppress(SearchlabError):
            return dict(enumerate(self.result()[0]))
        return {}


def _awaited(future: Future[Any]) -> Any:
    try:
        return future.result()
    except import_module("ray").exceptions.RayError as error:
        raise SearchlabError(f"The Ray cluster failed: {_last_line(error)}") from error


_loaded: dict[tuple[str, Machines], Encoder] = {}  # in a worker's process


def _encode(order: _Order, inputs: Sequence[Ints]) -> tuple[Floats, float, str]:
    encoder, start = _encoder(order), time.monotonic()
    return encoder.encode(inputs), time.monotonic() - start, encoder.precision


def _describe(order: _Order) -> tuple[int, str]:
    return _encoder(order).dimensions, _encoder(order).precision


def _encoder(order: _Order) -> Encoder:
    def unpack(folder: Any) -> None:
        for name, content in import_module("ray").get(order.files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    if (key := (order.fingerprint, order.machines)) not in _loaded:
        _loaded.clear()
        model = open_model(order.name, cached_folder(f"model-{order.fingerprint}", unpack))
        if model.fingerprint() != order.fingerprint:
            raise SearchlabError(f"A worker's copy of the model, in {model.folder}, is damaged.")
        _loaded[key] = one_encoder(model, order.fingerprint, order.machines)
    return _loaded[key]


def _contents(model: AnyModel) -> dict[str, bytes]:
    named = {str(path.relative_to(model.folder)): path for path in model.folder.rglob("*")}
    needed = model.files()
    return {
        name: path.read_bytes()
        for name, path in named.items()
        if path.is_file() and (path in needed or is_wanted(name))
    }


def _knock(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise UsageError(
            f"--ray takes HOST:PORT, ray://HOST:PORT or auto, not {address!r}."
        ) from None
    except OSError as error:
        cause = error.strerror or error
        raise SearchlabError(f"No Ray cluster answers at {address} ({cause}).") from None


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:300]
