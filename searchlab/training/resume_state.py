"""The file from which a killed run resumes: its weights, optimiser state and position."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from searchlab.errors import SearchlabError
from searchlab.files import sync
from searchlab.training.stage import StageReport

Tensors = dict[str, Tensor]


@dataclass
class TrainerState:
    """Where a run is. Times are seconds of the whole run."""

    finished: list[StageReport] = field(default_factory=list)
    seconds: float = 0.0
    log_bytes: int = 0
    # Of the current stage.
    step: int = 0
    round_steps: int = 0  # taken in a round that has not ended
    tokens: int = 0
    started: float = 0.0
    deadline: float = 0.0
    validations: int = 0
    before: float = 0.0
    best: float = 0.0  # of the weights that are kept
    lowest: float = 0.0  # of any weights, since a gain may be too small to keep
    lowest_step: int = 0


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits for the end of the block. Only the main thread hears it at all."""
    usual, heard = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: heard.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if heard:
        usual(*heard[0])


def tensors_of(module: nn.Module) -> Tensors:
    """Its parameters and buffers. A tied tensor appears once."""
    return dict(chain(module.named_parameters(), module.named_buffers()))


def copy_of(module: nn.Module) -> Tensors:
    return {name: t.detach().to("cpu", copy=True) for name, t in tensors_of(module).items()}


@torch.no_grad()
def restore(module: nn.Module, tensors: Tensors) -> None:
    for name, tensor in tensors_of(module).items():
        tensor.copy_(tensors[name])


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> Tensors:
    states = optimiser.state_dict()["state"].items()
    return {f"{number}.{name}": t for number, state in states for name, t in state.items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: Tensors) -> None:
    states: dict[int, Tensors] = {}
    for key, tensor in tensors.items():
        number, name = key.split(".")
        states.setdefault(int(number), {})[name] = tensor
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})


def write_state(path: Path, position: TrainerState, **groups: Tensors) -> None:
    flat = {f"{group}/{name}": t for group in groups for name, t in groups[group].items()}
    draft = path.with_suffix(".draft")
    try:  # Straight from the tensors' memory, since Ctrl-C waits for it.
        dense = {name: tensor.detach().cpu().contiguous() for name, tensor in flat.items()}
        save_file(dense, draft, {"position": json.dumps(asdict(position))})
    except SafetensorError as error:
        raise OSError(str(error)) from None
    sync(draft)
    draft.replace(path)


def read_state(path: Path) -> tuple[TrainerState, dict[str, Tensors]]:
    groups: dict[str, Tensors] = {}
    try:
        with safe_open(path, "pt") as file:
            position = msgspec.convert(json.loads(file.metadata()["position"]), TrainerState)
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key)
    except SafetensorError:
        path.unlink(missing_ok=True)
        raise SearchlabError(f"{path} was damaged; the same command now starts afresh.") from None
    return position, groups
