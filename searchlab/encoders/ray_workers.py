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
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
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
from searchlab.encoders.shard_job import Submission, Workers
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
def join_cluster(model: EmbeddingModel, options: ComputeOptions) -> Iterator[Workers]:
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
        yield _start_workers(ray, model, options)
    finally:
        if is_ours:
            ray.shutdown()


def _start_workers(ray: Any, model: EmbeddingModel, options: ComputeOptions) -> Workers:
    resources = ray.cluster_resources()
    # Results are taken in order, so a CPU beside GPUs would only hold them up.
    on_gpus = options.device == "cuda" or (options.device == "auto" and "GPU" in resources)
    kind = "GPU" if on_gpus else "CPU"
    if (slots := int(resources.get(kind, 0))) < 1:
        raise SearchlabError(f"The Ray cluster has no {kind}.")
    worker = options._replace(device="cuda:0" if on_gpus else "cpu", threads=1, ray=None)
    spec = _EncoderSpec(model.name, model.fingerprint(), worker, ray.put(_contents(model)))
    # With no max_calls, Ray would end a GPU's process after each task, and the model with it.
    remote = ray.remote(num_cpus=1, num_gpus=int(on_gpus), max_retries=_RETRIES, max_calls=0)
    dimensions, precision = _awaited(remote(_describe).remote(spec).future())
    precision = options.least_precision or precision
    # Each machine would otherwise choose a precision for itself.
    encode = partial(remote(_encode).remote, replace(spec, options=worker.at_least(precision)))
    computed_in: set[str] = set()

    def receive(submission: Submission, task: Future[Any]) -> None:
        try:
            vectors, seconds, used = _awaited(task)
        except BaseException as error:  # On Ray's thread it would be lost, and the job would hang.
            submission.seconds.set_exception(error)
        else:
            computed_in.add(used)
            submission.vectors.update(enumerate(vectors))
            submission.seconds.set_result(seconds)

    def submit(inputs: Sequence[EncoderInput]) -> Submission:
        if not inputs:
            submission = Submission(Future(), {}, lambda: None)
            submission.seconds.set_result(0)
            return submission
        reference = encode(inputs)
        submission = Submission(Future(), {}, partial(ray.cancel, reference))
        reference.future().add_done_callback(partial(receive, submission))
        return submission

    log.info("Embedding with %s on %d of the cluster's %ss.", model.name, slots, kind)
    return Workers(2 * slots, dimensions, precision, computed_in, submit)  # Each has one waiting.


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
