"""Run a batch job's model on a Ray cluster.

Workers get inputs and give vectors, and the model's files come to them through Ray. So they need no
shared storage and no hub, and a task that dies with its worker simply runs again on another.
"""

import logging
import os
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from searchlab.arrays import Floats
from searchlab.checkpoints.model_cache import cached_model
from searchlab.checkpoints.model_files import is_wanted
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import ComputeOptions
from searchlab.encoders.encoder import EmbeddingModel, Encoder, EncoderInput
from searchlab.encoders.shard_job import VectorsByPlace
from searchlab.errors import SearchlabError, UsageError, install_hint
from searchlab.files import cached_folder

log = logging.getLogger(__name__)

_RETRIES = 10


@dataclass(frozen=True)
class _EncoderSpec:
    """What a worker needs to load its encoder."""

    name: str
    fingerprint: str
    options: ComputeOptions
    files: Any = field(compare=False)  # Ray's reference to their contents, by path


@contextmanager
def join_cluster(model: EmbeddingModel, options: ComputeOptions) -> Iterator["_RayWorkers"]:
    if options.device not in ("auto", "cpu", "cuda"):
        raise UsageError("With `ray=...` the device must be auto, cpu or cuda.")
    if find_spec("ray") is None:
        raise SearchlabError(f"`ray=...` needs {install_hint('ray')}.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_module("ray")
    is_ours = not ray.is_initialized()
    if is_ours:
        _require_reachable(str(options.ray))
        try:
            ray.init(options.ray, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ImportError, RuntimeError, ValueError) as error:
            raise SearchlabError(f"Cannot join the Ray cluster: {_last_line(error)}") from error
    try:
        yield _RayWorkers(ray, model, options)
    finally:
        if is_ours:
            ray.shutdown()


class _RayWorkers:
    def __init__(self, ray: Any, model: EmbeddingModel, options: ComputeOptions) -> None:
        resources = ray.cluster_resources()
        # Results are taken in order, so a CPU beside GPUs would only hold them up.
        on_gpus = options.device == "cuda" or (options.device == "auto" and "GPU" in resources)
        kind = "GPU" if on_gpus else "CPU"
        if (slots := int(resources.get(kind, 0))) < 1:
            raise SearchlabError(f"The Ray cluster has no {kind}.")
        self.count = 2 * slots  # Each has its next group at hand.
        worker = options._replace(device="cuda:0" if on_gpus else "cpu", threads=1, ray=None)
        spec = _EncoderSpec(model.name, model.fingerprint(), worker, ray.put(_contents(model)))
        # With no max_calls, Ray would end a GPU's process after each task, and the model with it.
        remote = ray.remote(num_cpus=1, num_gpus=int(on_gpus), max_retries=_RETRIES, max_calls=0)
        self._encode = remote(_encode)
        facts = _awaited(remote(_describe).remote(spec).future())
        self.dimensions: int = facts[0]
        self.precision: str = options.least_precision or facts[1]
        self.computed_in: set[str] = set()
        # Each machine would otherwise choose a precision for itself.
        self._spec = replace(spec, options=worker.at_least(self.precision))
        log.info("Embedding with %s on %d of the cluster's %ss.", model.name, slots, kind)

    def submit(self, inputs: Sequence[EncoderInput]) -> "_RaySubmission":
        reference = self._encode.remote(self._spec, inputs) if inputs else None
        return _RaySubmission(reference, self.computed_in)


class _RaySubmission:
    """With no reference, it has no inputs."""

    def __init__(self, reference: Any, computed_in: set[str]) -> None:
        self._reference = reference
        self._future: Future[Any] | None = reference and reference.future()
        self._computed_in = computed_in

    def is_done(self) -> bool:
        return self._future is None or self._future.done()

    def result(self) -> tuple[VectorsByPlace, float]:
        if self._future is None:
            return {}, 0
        vectors, seconds, precision = _awaited(self._future)
        self._computed_in.add(precision)
        return dict(enumerate(vectors)), seconds

    def cancel(self) -> VectorsByPlace:
        if not self.is_done():
            import_module("ray").cancel(self._reference)
            return {}
        with suppress(SearchlabError):
            return self.result()[0]
        return {}


def _awaited(future: Future[Any]) -> Any:
    try:
        return future.result()
    except import_module("ray").exceptions.RayError as error:
        raise SearchlabError(f"The Ray cluster failed: {_last_line(error)}") from error


def _encode(spec: _EncoderSpec, inputs: Sequence[EncoderInput]) -> tuple[Floats, float, str]:
    encoder, start = _encoder(spec), time.monotonic()
    return encoder.encode(inputs), time.monotonic() - start, encoder.precision


def _describe(spec: _EncoderSpec) -> tuple[int, str]:
    return _encoder(spec).dimensions, _encoder(spec).precision


def _encoder(spec: _EncoderSpec) -> Encoder[Any]:
    """In a worker's process, where it stays loaded from task to task."""
    options = spec.options.on_device(spec.options.device)
    return cached_model(_load_encoder, replace(spec, options=options))


def _load_encoder(spec: _EncoderSpec) -> Encoder[Any]:
    def unpack(folder: Path) -> None:
        for name, content in import_module("ray").get(spec.files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    model = open_model(spec.name, cached_folder(f"model-{spec.fingerprint}", unpack))
    if model.fingerprint() != spec.fingerprint:
        raise SearchlabError(f"A worker's copy of the model, in {model.folder}, is damaged.")
    return model.encoder(spec.options)


def _contents(model: EmbeddingModel) -> dict[str, bytes]:
    named = {str(path.relative_to(model.folder)): path for path in model.folder.rglob("*")}
    needed = model.files()
    return {
        name: path.read_bytes()
        for name, path in named.items()
        if path.is_file() and (path in needed or is_wanted(name))
    }


def _require_reachable(address: str) -> None:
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
            f"`ray=...` takes HOST:PORT, ray://HOST:PORT or auto, not {address!r}."
        ) from None
    except OSError as error:
        cause = error.strerror or error
        raise SearchlabError(f"No Ray cluster answers at {address} ({cause}).") from None


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:300]
