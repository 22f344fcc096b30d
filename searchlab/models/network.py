"""What every family provides: its `Settings`, and for a text encoder, a `Network`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
from torch import Tensor, nn

from searchlab.errors import SearchlabError
from searchlab.models.architectures import ARCHITECTURES, Config, read_outline
from searchlab.models.weights import fitting_weights, read_tensors

HEAD_PREFIX = "head."  # of the stored tensors that belong to a head, not to the network


class Settings(ABC):
    """The sizes of a module. They are read from config.json, and they build or load the module.

    Each family has a frozen dataclass that derives from this.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    model_type: ClassVar[str]  # its row in ARCHITECTURES
    config_keys: ClassVar[Mapping[str, str]] = {}  # for the fields that config.json names otherwise
    layers: int

    @classmethod
    def of_family(cls, config: Config, model: str) -> Self:
        """Import the family that the config names, and read its settings."""
        family = resolve_name(ARCHITECTURES[config["model_type"]].settings)
        if not issubclass(family, cls):
            raise SearchlabError(
                f"The model {model} is a {family.model_type}, which cannot do this."
            )
        return family.from_config(config, model)

    @classmethod
    def from_config(cls, config: Config, model: str) -> Self:
        """Check each value against its field's type. `model` names it in errors."""
        values = {}
        for field in fields(cls):
            key = cls.config_keys.get(field.name, field.name)
            if key in config:
                try:
                    values[field.name] = msgspec.convert(config[key], field.type)
                except msgspec.ValidationError as error:
                    raise SearchlabError(
                        f"In the config.json of {model}, '{key}' is malformed ({error})."
                    ) from None
            elif field.default is MISSING:
                raise SearchlabError(f"The config.json of {model} lacks '{key}'.")
        return cls(**values)

    def to_config(self) -> dict[str, Any]:
        values = {self.config_keys.get(name, name): value for name, value in asdict(self).items()}
        return {"model_type": self.model_type} | values

    @abstractmethod
    def build(self) -> nn.Module:
        """A new module with random weights, ready to be trained."""

    @abstractmethod
    def load(self, weights: Path) -> nn.Module:
        """The module with its stored weights, in evaluation mode."""


class HeadLayout(NamedTuple):
    """How published models make and store the head that reads a whole text."""

    hidden: str
    activation: str
    output: str
    # If this is given, it builds the hidden layers, which then begin the heads for tokens too.
    build_hidden: Callable[[], nn.Module] | None = None
    pooling: str = "cls"


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """Those of a text encoder."""

    vocabulary: int
    width: int

    characters = 0  # that spell a token, in a network that reads more than the token's number

    @property
    def state_layers(self) -> int:
        return read_outline(self.to_config(), self.model_type).state_layers

    @property
    def head_layout(self) -> HeadLayout | None:
        return None

    def widened(self, width: int, fixed: Container[str]) -> Self:
        """For word vectors of this width. Other sizes follow, unless their names are `fixed`."""
        return replace(self, width=width)

    @abstractmethod
    def build(self) -> "Network": ...

    def load(self, weights: Path) -> "Network":
        """By default, the tensors are stored under the module's names for them."""
        network = self.build()
        with fitting_weights(weights):
            stored = read_tensors(weights).items()
            network.load_state_dict(
                {name: tensor for name, tensor in stored if not name.startswith(HEAD_PREFIX)}
            )
        return network.eval()


class Network(nn.Module, ABC):
    """A text encoder: token numbers in, a state for each token out.

    Inputs are (batch, length) and padded on the right. `mask` is False on the padding.
    """

    tokens: nn.Module  # from a token to its word vector

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.width = settings.width  # of a state

    @abstractmethod
    def layers(self, tokens: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        """The word vectors, and then each layer's states: all (batch, length, width)."""

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.layers(tokens, mask)[-1]

    def pair_layers(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> list[Tensor]:
        """`segments` is 1 on the second text of a pair. Most networks have no input for it."""
        return self.layers(tokens, mask)

    def context_weights(self) -> list[Tensor]:
        """While these are 0, new layers are *muted*: they add nothing to the word vectors."""
        return []

    @property
    def is_muted(self) -> bool:
        weights = self.context_weights()
        return bool(weights) and not any(weight.any() for weight in weights)

    def drop_layers(self) -> None:
        """`layers` then gives the word vectors alone. The settings still count the layers."""
        for stack in self.children():
            if isinstance(stack, nn.ModuleList):
                del stack[:]

    @property
    def word_table(self) -> nn.Embedding | None:
        """None if it builds a word's vector from its spelling."""
        return self.tokens if isinstance(self.tokens, nn.Embedding) else None

    def stored_weights(self) -> dict[str, Tensor]:
        """Under the names that `NetworkSettings.load` reads."""
        return self.state_dict()
