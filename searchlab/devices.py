"""The device of the searches in this context, which the rankers read when they load a model."""

import re
from contextvars import ContextVar

from searchlab.errors import UsageError

_device = ContextVar("device", default="auto")


def names_a_card(device: str) -> bool:
    """It refuses a malformed name, without importing torch."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]*))?", device):
        raise UsageError(f"The device must be auto, cpu, cuda or cuda:N, not '{device}'.")
    return device not in ("auto", "cpu")


class searching_on:  # noqa: N801  Every search enters it, and `contextmanager` is slower.
    """It also holds for threads that have a copy of the context."""

    def __init__(self, device: str) -> None:
        self._device = device

    def __enter__(self) -> None:
        self._token = _device.set(self._device)

    def __exit__(self, *_: object) -> None:
        _device.reset(self._token)


def search_device() -> str:
    return _device.get()
