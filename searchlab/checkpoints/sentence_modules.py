"""The files in which sentence-transformers describes a model: its modules, prompts and pooling."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from searchlab.checkpoints.model_files import read_json, wanted_files
from searchlab.errors import SearchlabError, UnsupportedModelError

MODULES = "modules.json"
MODEL_SETTINGS = "config_sentence_transformers.json"
NETWORK_KINDS = ("Transformer", "Network", "CLIPModel")
# The library's first releases named this file after the architecture.
NETWORK_SETTINGS = tuple(
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
_E5_NAME = re.compile(r"(^|/)(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?$")

# In the order in which sentence-transformers concatenates them.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_DENSE_ACTIVATIONS = ("Tanh", "Identity", "ReLU", "GELU")  # as torch.nn names them

_WIDTH = ("word_embedding_dimension", "embedding_dimension")
# The settings that we apply, for each kind of module that we have.
MODULE_KEYS: dict[str, tuple[str, ...]] = {
    "WeightedLayerPooling": (*_WIDTH, "layer_start", "num_hidden_layers"),
    "WordWeights": ("vocab", "word_weights", "unknown_word_weight"),
    "Pooling": (*_WIDTH, *POOLING_FLAGS, "pooling_mode", "include_prompt"),
    "Dense": ("in_features", "out_features", "bias", "activation_function", "use_residual"),
    "Normalize": (),
    "CorpusWords": ("share",),
}
ROUTING_KEYS = ("module_input_name", "module_output_name")
_ON_THE_VECTOR = {key: ["sentence_embedding"] for key in ROUTING_KEYS}
_ORDER = re.compile(
    "(WeightedLayerPooling )?(WordWeights )?(Pooling (Dense |Normalize )*(CorpusWords )?)?"
)


class SentenceModule(NamedTuple):
    class_name: str  # with its package
    folder: Path

    @property
    def kind(self) -> str:
        return self.class_name.rsplit(".", 1)[-1]


class Prompts(NamedTuple):
    query: str
    document: str


class DenseLayer(NamedTuple):
    folder: Path
    inputs: int
    outputs: int
    bias: bool
    activation: str
    residual: bool


@dataclass(frozen=True)
class Pooling:
    """The steps from a network's states to one vector, in order. Each path is a module's folder."""

    layer_mix: Path | None
    word_weights: Path | None
    modes: tuple[str, ...]
    includes_prompt: bool
    head: tuple[DenseLayer | None, ...]  # None normalises
    truncated_to: int | None  # dimensions, if the vector has more
    corpus_words: Path | None

    def folders(self) -> list[Path]:
        dense = (layer.folder for layer in self.head if layer)
        return list(filter(None, (self.layer_mix, self.word_weights, *dense, self.corpus_words)))


def list_modules(folder: Path) -> list[SentenceModule]:
    """A folder that transformers saved is one network."""
    listed = read_json(folder / MODULES, [])
    modules = [SentenceModule(entry["type"], _inside(folder, entry["path"])) for entry in listed]
    return modules or [SentenceModule("sentence_transformers.models.Transformer", folder)]


def nested_modules(folder: Path) -> list[SentenceModule]:
    """The listed modules, and those that a Router chooses among for queries and documents."""
    modules = list_modules(folder)
    for router in (module for module in modules if module.kind in ("Router", "Asym")):
        settings = read_json(router.folder / "router_config.json", {})
        members = (settings or read_json(router.folder / "config.json"))["types"]
        modules += [
            SentenceModule(name, _inside(router.folder, path)) for path, name in members.items()
        ]
    return modules


def read_network_settings(folder: Path) -> dict[str, Any]:
    return next(filter(None, (read_json(folder / file, {}) for file in NETWORK_SETTINGS)), {})


def unknown_key(
    settings: Mapping[str, Any], known: Collection[str], fixed: Mapping[str, Collection[Any]]
) -> str | None:
    """The first key that is set, and is neither known nor at one of its `fixed` values."""
    for key, value in settings.items():
        if value and key not in known and value not in list(fixed.get(key, ())):
            return key
    return None


def is_e5(model: str) -> bool:
    """The E5 models were trained with prompts that only their model cards mention."""
    return bool(_E5_NAME.search(model))


def read_prompts(model: str, folder: Path) -> Prompts:
    settings = read_json(folder / MODEL_SETTINGS, {})
    prompts = {role: prompt for role, prompt in (settings.get("prompts") or {}).items() if prompt}
    if not prompts and is_e5(model):
        return Prompts("query: ", "passage: ")
    default = prompts.get(settings.get("default_prompt_name"), "")
    documents = [prompts[role] for role in ("document", "passage", "corpus") if role in prompts]
    return Prompts(prompts.get("query", default), documents[0] if documents else default)


def describe_folder(folder: Path, prompts: Prompts) -> str:
    """The settings in the fingerprint of a model that is known by all of its files.

    Stored fingerprints depend on it. Prompts count only where they differ from the two that the
    library applies by itself.
    """
    names = " ".join(str(path.relative_to(folder)) for path in wanted_files(folder))
    listed = read_json(folder / MODEL_SETTINGS, {}).get("prompts") or {}
    is_usual = prompts == (listed.get("query") or "", listed.get("document") or "")
    digest = hashlib.sha256(names.encode(errors="replace")).hexdigest()
    return digest if is_usual else f"{digest} {list(prompts)}"


def read_pooling(
    model: str, folder: Path, modules: list[SentenceModule], width: int, gives_layers: bool
) -> Pooling:
    """`modules` follow a network of this `width`. With none, its tokens are averaged."""
    settings = {module: _read_config(model, module) for module in modules}
    if not _ORDER.fullmatch("".join(f"{module.kind} " for module in modules)):
        raise UnsupportedModelError(f"The model {model} has its modules in an unusual order.")
    folders = {module.kind: module.folder for module in modules}
    pooler = next((settings[module] for module in modules if module.kind == "Pooling"), {})
    modes = _read_modes(model, pooler)
    if "WordWeights" in folders and modes != ("mean",):
        raise UnsupportedModelError(
            f"The model {model} weighs its words, so it must pool by their mean."
        )
    head = tuple(
        _read_dense(model, module.folder, settings[module]) if module.kind == "Dense" else None
        for module in modules
        if module.kind in ("Dense", "Normalize")
    )
    dimensions = width * len(modes)
    for layer in filter(None, head):
        if layer.inputs != dimensions:
            raise ValueError(f"a dense layer takes {layer.inputs} of {dimensions} dimensions")
        dimensions = layer.outputs
    kept = read_json(folder / MODEL_SETTINGS, {}).get("truncate_dim")
    if kept is not None and (type(kept) is not int or kept < 1):
        raise ValueError("truncate_dim is no size")
    return Pooling(
        # The library skips the mix unless the network is set to return its layers.
        layer_mix=folders.get("WeightedLayerPooling") if gives_layers else None,
        word_weights=folders.get("WordWeights"),
        modes=modes,
        includes_prompt=pooler.get("include_prompt", True),
        head=head,
        truncated_to=kept if kept and kept < dimensions else None,
        corpus_words=folders.get("CorpusWords"),
    )


def require_known(
    model: str,
    part: str,
    settings: Mapping[str, Any],
    known: Collection[str],
    fixed: Mapping[str, Collection[Any]],
) -> None:
    if key := unknown_key(settings, known, fixed):
        raise UnsupportedModelError(
            f"The model {model} sets '{key}' in its {part}, which searchlab's modules do not apply."
        )


def _read_config(model: str, module: SentenceModule) -> dict[str, Any]:
    if module.kind not in MODULE_KEYS:
        raise UnsupportedModelError(
            f"The model {model} has a {module.kind} module, which searchlab lacks."
        )
    if module.kind == "WordWeights":  # Its file is as long as the vocabulary, so loading reads it.
        return {}
    known = MODULE_KEYS[module.kind]
    # A Normalize module is usually an empty folder, or none.
    config: dict[str, Any] = read_json(module.folder / "config.json", None if known else {})
    require_known(model, f"{module.kind} module", config, known, _ON_THE_VECTOR)
    return config


def _read_modes(model: str, config: Mapping[str, Any]) -> tuple[str, ...]:
    listed = config.get("pooling_mode") or [
        mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)
    ]
    modes = (listed,) if isinstance(listed, str) else tuple(listed or ["mean"])
    if unknown := set(modes) - set(POOLING_FLAGS.values()):
        raise UnsupportedModelError(
            f"The model {model} pools by '{unknown.pop()}', which searchlab lacks."
        )
    return modes


def _read_dense(model: str, folder: Path, config: Mapping[str, Any]) -> DenseLayer:
    activation = config.get("activation_function", "Tanh").rsplit(".", 1)[-1]
    if activation not in _DENSE_ACTIVATIONS:
        raise UnsupportedModelError(
            f"The model {model} has a dense layer with {activation}, which searchlab lacks."
        )
    sizes = int(config["in_features"]), int(config["out_features"])
    bias, residual = bool(config.get("bias", True)), bool(config.get("use_residual"))
    return DenseLayer(folder, *sizes, bias, activation, residual)


def _inside(folder: Path, path: str) -> Path:
    if Path(path).is_absolute() or ".." in Path(path).parts:
        raise SearchlabError(f"The model in {folder} lists a module outside its folder.")
    return folder / path
