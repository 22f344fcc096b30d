"""Fill a module from a file of tensors, by a table from our names to the stored ones."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from searchlab.errors import SearchlabError
from searchlab.models.weight_files import Sources, refuse_unused_in_parts, tensor_files

Built = TypeVar("Built", bound=nn.Module)
_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


class _Uninitialized(TorchFunctionMode):
    """Skip the random weights that loading overwrites: even meta ones cost a second of imports."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def read_tensors(weights: Path) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for file in tensor_files(weights):
        try:
            tensors |= load_file(file)
        except SafetensorError as error:
            raise SearchlabError(f"{file} is not a whole safetensors file ({error}).") from None
    return tensors


def load_module(
    build: Callable[[], Built], stored: Mapping[str, Tensor], sources: Sources, file: Path
) -> Built:
    """Build a module and fill it in fp32, checking every name and shape."""
    with torch.device("meta"), _Uninitialized():
        module = build()
    state: dict[str, Tensor] = {}
    used: set[str] = set()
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
            if expected.is_floating_point() and stored[source].dtype not in _FLOATS:
                raise SearchlabError(
                    f"{file} has '{source}' quantized, and searchlab loads only floats."
                )
        used.update(names)
        parts = [stored[source] for source in names]
        state[name] = (torch.cat(parts) if len(parts) > 1 else parts[0].clone()).float()
    refuse_unused_in_parts(stored, used, file)
    module.load_state_dict(state, assign=True)
    return module.eval()


@contextmanager
def fitting_weights(file: Path, settings_file: str = "config.json") -> Iterator[None]:
    """Turn the errors of reading tensors and of `load_state_dict` into one sentence."""
    try:
        yield
    except (KeyError, OSError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SearchlabError(f"{file} does not fit its {settings_file} ({cause}).") from None


def stored_tensors(module: nn.Module, sources: Sources) -> dict[str, Tensor]:
    """Views of the module's tensors, by their stored names."""
    stored: dict[str, Tensor] = {}
    for name, tensor in module.state_dict().items():
        names = _stored_names(name, sources)
        parts = tensor.chunk(len(names)) if len(names) > 1 else (tensor,)
        stored.update(zip(names, parts, strict=True))
    return stored


def _stored_names(name: str, sources: Sources) -> list[str]:
    layer, _, kind = name.rpartition(".")
    return [f"{source}.{kind}" for source in sources[layer]] if layer in sources else [name]
