"""Which of this machine's CUDA cards this build of torch can run."""

import logging
import re
import warnings
from functools import cache

import torch

from searchlab.errors import SearchlabError

log = logging.getLogger(__name__)


def usable_cards(name: str) -> list[int]:
    """Of those that `auto`, `cuda` or `cuda:N` stands for. Only `auto` may have none."""
    faults, number = _faults(), name.partition(":")[2]
    named = [card for card in range(len(faults)) if number in ("", str(card))]
    usable = [card for card in named if not faults[card]]
    if not usable and name != "auto":
        cause = f"torch sees no device '{name}' on this machine"
        raise SearchlabError(f"{faults[named[0]] if named else cause}; try `device='cpu'`.")
    for card in named:
        if fault := faults[card]:
            _warn_once(fault)
    return usable


@cache
def _warn_once(fault: str) -> None:
    log.warning("%s, so it is not used.", fault)


@cache
def _faults() -> list[str | None]:
    """For each card, why it cannot run. Nothing is run, since that takes memory on every card."""
    with warnings.catch_warnings(action="ignore"):  # torch says the same at length.
        if not (count := torch.cuda.device_count()):  # It also counts those with too old a driver.
            return []
        try:
            torch.cuda.init()  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            cause = re.split(r"\.\s|\n", str(error))[0].rstrip(".")
            return [f"torch cannot start cuda:{card} ({cause})" for card in range(count)]
        return list(map(_lack_of_kernels, range(torch.cuda.device_count())))


def _lack_of_kernels(card: int) -> str | None:
    """Machine code (sm) runs on later cards of its generation, and PTX (compute) on any later."""
    major, minor = torch.cuda.get_device_capability(card)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built or any(  # AMD's builds name their cards otherwise.
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    ):
        return None
    model = f"{torch.cuda.get_device_name(card)}, sm_{major}{minor}"
    return f"torch {torch.__version__} was not built for cuda:{card} ({model})"
