"""Fill a module from a file of tensors, by a table from our names to the stored ones."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from searchlab.errors import SearchlabError

Module = TypeVar("Module", bound=nn.Module)
# By a layer's name, those of the stored layers that are stacked into it. Others keep their names.
Sources = Mapping[str, list[str]]


class _Uninitialized(TorchFunctionMode):
    """Skip the random weights that loading overwrites: even meta ones cost a second of imports."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        return load_file(file)
    except SafetensorError as error:
        raise SearchlabError(f"{file} is not a whole safetensors file ({error}).") from None


def load_module(
    build: Callable[[], Module], stored: Mapping[str, Tensor], sources: Sources, file: Path
) -> Module:
    """In fp32, checking every name and shape. Spare tensors are ignored."""
    with torch.device("meta"), _Uninitialized():
        module = build()
    state: dict[str, Tensor] = {}
    for name, expected in module.state_dict().items():
        names = _stored_names(name, sources)
        shape = tuple(expected.shape)
        shape = (shape[0] // len(names), *shape[1:]) if len(names) > 1 else shape
        for source in names:
            if source not in stored or stored[source].shape != shape:
                raise SearchlabError(
                    f"{file} has no tensor '{source}' of shape {shape}, "
                    "which its config.json calls for."
                )
        parts = [stored[source] for source in names]
        state[name] = (torch.cat(parts) if len(parts) > 1 else parts[0].clone()).float()
    module.load_state_dict(state, assign=True)
    return module.eval()


def stored_tensors(module: nn.Module, sources: Sources) -> dict[str, Tensor]:
    """Views of the module's own tensors, by their stored names."""
    stored: dict[str, Tensor] = {}
    for name, tensor in module.state_dict().items():
        names = _stored_names(name, sources)
        parts = tensor.chunk(len(names)) if len(names) > 1 else (tensor,)
        stored.update(zip(names, parts, strict=True))
    return stored


def _stored_names(name: str, sources: Sources) -> list[str]:
    layer, _, kind = name.rpartition(".")
    return [f"{source}.{kind}" for source in sources[layer]] if layer in sources else [name]
