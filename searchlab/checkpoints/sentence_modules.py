"""The files in which sentence-transformers lists a model's modules and their settings."""

import hashlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from searchlab.checkpoints.model_files import read_json, wanted_files
from searchlab.errors import SearchlabError

MODULES = "modules.json"
MODEL_SETTINGS = "config_sentence_transformers.json"
NETWORK_KINDS = ("Transformer", "Network", "CLIPModel")
# The library's first releases named this file after the architecture.
NETWORK_SETTINGS = tuple(
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
_E5_NAME = re.compile(r"(^|/)(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?$")


class SentenceModule(NamedTuple):
    class_name: str  # with its package
    folder: Path

    @property
    def kind(self) -> str:
        return self.class_name.rsplit(".", 1)[-1]


class Prompts(NamedTuple):
    query: str
    document: str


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


def _inside(folder: Path, path: str) -> Path:
    if Path(path).is_absolute() or ".." in Path(path).parts:
        raise SearchlabError(f"The model in {folder} lists a module outside its folder.")
    return folder / path
