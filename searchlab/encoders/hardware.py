"""Run torch on this machine: the fastest device and precision, its memory, and stopping."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike

from searchlab.arrays import Floats
from searchlab.cancellation import stop_if_cancelled
from searchlab.devices import names_a_card
from searchlab.encoders.cards import usable_cards
from searchlab.errors import SearchlabError, UsageError

PRECISIONS = ("fp32", "bf16", "fp16", "int16")
FLOAT_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    """Of several cards, torch's current one if all can run, and else the first that can."""
    devices = every_device(name)
    is_any = ":" not in name and devices != ["cpu"] and len(devices) == torch.cuda.device_count()
    return torch.device("cuda" if is_any else devices[0])


@contextmanager
def needing_memory(model: str, device: torch.device) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        cure = "free some, or try `device='cpu'`"
        raise SearchlabError(
            f"{device} has too little memory for the model {model}; {cure}."
        ) from None


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA and its libraries allocate outside torch, and fail with other messages."""
    signs = "CUDA error: out of memory", "_STATUS_ALLOC_FAILED"
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def stop_between_layers(network: torch.nn.Module) -> None:
    """Let cancelled work stop inside a forward pass, which on one long text can take a minute."""
    for layer in network.modules():
        if not any(layer.children()):
            layer.register_forward_pre_hook(lambda _layer, _inputs: stop_if_cancelled())


def every_device(name: str) -> list[str]:
    """`auto` and `cuda` mean all the cards that this torch can run."""
    cards = usable_cards(name) if names_a_card(name) or name == "auto" else []
    return [f"cuda:{card}" for card in cards] or ["cpu"]


def choose_precision(name: str, device: torch.device) -> str:
    if name not in ("auto", *PRECISIONS):
        raise UsageError(f"The precision must be auto, {', '.join(PRECISIONS)}, not '{name}'.")
    cpu = torch.cpu.get_capabilities()
    if name == "int16" and (device.type != "cpu" or not cpu.get("avx2")):
        raise SearchlabError(
            "The precision int16 needs an x86 CPU with AVX2; try `precision='fp32'`."
        )
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    if cpu.get("amx_bf16") and torch.cpu._init_amx():  # The system may refuse, and bf16 is slow.
        return "bf16"
    # Without VNNI, AVX-512 multiplies as many floats at once as AVX2 does 16-bit integers.
    is_faster = cpu.get("avx512_vnni") or (cpu.get("avx2") and not cpu.get("avx512_f"))
    return "int16" if is_faster else "fp32"


def require_finite(rows: ArrayLike, model: str, precision: str) -> Floats:
    if not np.isfinite(outputs := np.asarray(rows, np.float32)).all():
        raise SearchlabError(f"The model {model} gives NaN in {precision}.")
    return outputs


def trains_in_bf16(name: str, device: torch.device) -> bool:
    """Integers have no gradients, so training takes bf16 on more CPUs than embedding does."""
    if name == "auto" and device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return True
    return choose_precision(name, device) == "bf16"
