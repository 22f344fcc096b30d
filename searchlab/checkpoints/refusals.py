"""Refuse a model that would load, here or in sentence-transformers, and compute something else.

transformers ignores the settings that it does not know, and fills in missing weights at random.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from searchlab.checkpoints.model_files import read_json, reading_settings
from searchlab.checkpoints.sentence_modules import (
    MODEL_SETTINGS,
    MODULE_KEYS,
    NETWORK_KINDS,
    ROUTING_KEYS,
    SentenceModule,
    list_modules,
    nested_modules,
    read_network_settings,
    unknown_key,
)
from searchlab.errors import SearchlabError
from searchlab.models.architectures import FORMAT_KEY

_OUR_MODULES = ("searchlab.Network", "searchlab.CorpusWords")
_BRINGS_CODE = "brings code of its own, which searchlab does not run"
# These had relative positions in transformers 4. Version 5 ignores the setting.
_ONLY_ABSOLUTE = (
    *("albert", "bert", "bert-generation", "camembert", "canine", "data2vec-text", "electra"),
    *("ernie", "megatron-bert", "roberta", "roberta-prelayernorm", "roc_bert", "xlm-roberta"),
    *("xlm-roberta-xl", "xmod"),
)
# Each names files that take the place of the usual ones.
_REDIRECTS = ("configuration_files", "transformers_weights", "fast_tokenizer_files")


class RefusedModelError(SearchlabError):
    """A model whose results would be wrong, as are any of its vectors that an index holds."""

    def __init__(self, model: str, cause: str) -> None:
        super().__init__(model, cause)

    def __str__(self) -> str:
        return "The model {} {}.".format(*self.args)


def refuse_misread(model: str, folder: Path) -> None:
    """It reads settings only, so it can run before the weights are downloaded."""
    with reading_settings(model):
        for cause in _causes(folder):
            raise RefusedModelError(model, cause)


def refuse_other_similarity(model: str, folder: Path) -> None:
    """An index ranks by cosine, which the other measures equal only on unit vectors."""
    measure = read_json(folder / MODEL_SETTINGS, {}).get("similarity_fn_name") or "cosine"
    is_unit = list_modules(folder)[-1].kind == "Normalize"
    if measure != "cosine" and not (is_unit and measure in ("dot", "dot_product", "euclidean")):
        raise RefusedModelError(
            model, f"compares vectors by '{measure}', and searchlab ranks by their cosine"
        )


def require_vit(name: str, config: Mapping[str, Any]) -> None:
    names = config.get("id2label") or {}
    if config.get("model_type") != "vit" or names.get("0", "LABEL_0") == "LABEL_0":
        raise SearchlabError(
            f"The picture model {name} is no ViT classifier with named labels."
        ).with_hint("A CLIP model goes in `model=...`.")


def _causes(folder: Path) -> Iterator[str]:
    kind = read_json(folder / MODEL_SETTINGS, {}).get("model_type") or "SentenceTransformer"
    if kind not in ("SentenceTransformer", "CrossEncoder"):
        yield f"is a {kind}, which gives neither one dense vector for a text nor a score for a pair"
    for module in nested_modules(folder):
        is_stock = module.class_name.startswith("sentence_transformers.")
        if not is_stock and module.class_name not in _OUR_MODULES:
            yield _BRINGS_CODE
        if module.kind in NETWORK_KINDS:
            yield from _network_causes(module.folder)
        elif module.kind in ("Dense", "Normalize"):
            yield from _module_causes(module)


def _network_causes(folder: Path) -> Iterator[str]:
    config = read_json(folder / "config.json", {})
    if FORMAT_KEY in config:  # Our modules trained it, whatever its parent's config says.
        return
    if (folder / "adapter_config.json").exists():
        yield "has an adapter, which searchlab does not apply; merge it into the weights"
    overrides = read_network_settings(folder)
    config |= overrides.get("config_args") or overrides.get("config_kwargs") or {}
    others = ("tokenizer_config.json", "preprocessor_config.json", "processor_config.json")
    for settings in (config, *(read_json(folder / file, {}) for file in others)):
        yield from _config_causes(settings)


def _config_causes(config: Mapping[str, Any]) -> Iterator[str]:
    if config.get("auto_map"):
        yield _BRINGS_CODE
    if config.get("quantization_config") or config.get("compression_config"):
        yield "is quantized, and searchlab loads only weights that are floats"
    positions = config.get("position_embedding_type") or "absolute"
    if positions != "absolute" and config.get("model_type") in _ONLY_ABSOLUTE:
        yield f"has '{positions}' positions, and searchlab computes only absolute ones"
    for key in _REDIRECTS:
        if config.get(key):
            yield f"sets '{key}', which searchlab does not follow"


def _module_causes(module: SentenceModule) -> Iterator[str]:
    settings = read_json(module.folder / "config.json", {})
    # The library drops any other key of these modules.
    if key := unknown_key(settings, (*MODULE_KEYS[module.kind], *ROUTING_KEYS), {}):
        yield f"sets '{key}' in its {module.kind} module, which searchlab does not know"
    if not settings.get("activation_function", "torch.").startswith("torch."):
        yield _BRINGS_CODE
