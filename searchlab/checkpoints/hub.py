"""Find a model's folder, downloading only what is needed and only once.

Other programs fill the hub's cache too, each with only the files that it reads. A file that is not
there may thus be one that the model lacks, or one that says how to pool.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from searchlab.checkpoints.checkpoint import read_checkpoint_settings
from searchlab.checkpoints.model_files import is_wanted, read_json, reading_settings
from searchlab.checkpoints.names import (
    ALIASES,
    TRAINED,
    hub_cache_folder,
    is_folder,
    is_trained,
    refuse_endpoint,
)
from searchlab.checkpoints.refusals import refuse_misread, require_vit
from searchlab.checkpoints.sentence_modules import (
    MODEL_SETTINGS,
    MODULES,
    NETWORK_KINDS,
    NETWORK_SETTINGS,
    is_e5,
    nested_modules,
)
from searchlab.endpoints.address import is_endpoint
from searchlab.errors import SearchlabError, UnsupportedModelError, install_hint
from searchlab.models.weight_files import SHARD_INDEX, WEIGHTS, tensor_files, weights_in

log = logging.getLogger(__name__)

_PIXELS = "preprocessor_config.json"
_MODULE_FILES = {
    **dict.fromkeys(("Dense", "WeightedLayerPooling", "CorpusWords"), ("config.json", WEIGHTS)),
    **dict.fromkeys(("Pooling", "WordWeights"), ("config.json",)),
    "StaticEmbedding": ("tokenizer.json", WEIGHTS),
}
# These files are downloaded first, since they decide which weights are needed, if any.
_SETTINGS = (
    *("config.json", MODULES, MODEL_SETTINGS, *NETWORK_SETTINGS, "router_config.json"),
    *("adapter_config.json", SHARD_INDEX, _PIXELS, "processor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "vocab.txt", "added_tokens.json"),
    "special_tokens_map.json",
)


def fetch_model(
    name: str,
    revision: str | None = None,
    for_pairs: bool = False,
    for_task: bool = False,
    for_pictures: bool = False,
) -> Path:
    """`name` is a full name. A folder from the hub or an endpoint is named after its revision."""
    for_vectors = not (for_pairs or for_task or for_pictures)
    if for_vectors and is_endpoint(name):
        from searchlab.checkpoints.remote_revisions import current_revision  # It imports HTTP.

        return current_revision(name, revision)
    refuse_endpoint(name)
    if is_folder(name):
        if not Path(name).is_dir():
            raise SearchlabError(
                f"The model folder {name} does not exist; if it has moved, name its new place."
            )
        return Path(name)
    if is_trained(name):
        raise SearchlabError(f"There is no model {name} here.").with_hint(
            f"Embedding with `train={name.removeprefix(TRAINED)!r}` makes it."
        )
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    cached, missing = None, []
    try:
        cached = _cached_snapshot(name, revision)
        if cached and not (missing := _missing_files(name, cached, for_vectors, for_pictures)):
            return cached
        family = "vit" if for_pictures else "gpt2" if for_task else None
        folder = _download(name, revision, for_pairs, family)
        _record_absent(folder, _missing_files(name, folder, for_vectors, for_pictures))
        return folder
    except SearchlabError:
        raise
    except Exception as error:  # The hub's client lets its HTTP library's own errors through.
        if cached and revision:  # A caller that gives a revision checks the fingerprint too.
            return cached
        if missing:
            raise SearchlabError(
                f"The cached copy of the model {name} may not be whole, since it has no "
                f"{missing[0]}, and the Hugging Face hub did not answer ({_cause(error)}); "
                "use it once with a network, or name its folder."
            ) from error
        raise SearchlabError(_explain(name, error)) from error


def is_clip(config: Mapping[str, Any]) -> bool:
    """sentence-transformers runs one even if it was saved by transformers alone."""
    return config.get("model_type") == "clip"


def require_library(error: UnsupportedModelError, is_its_model: bool) -> None:
    """Let the error through, unless sentence-transformers can run the model in our place."""
    if not is_its_model:
        raise error
    if find_spec("sentence_transformers") is None:
        hint = install_hint("sentence-transformers")
        raise SearchlabError(f"{str(error).rstrip('.')}; it needs {hint}.")


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    """It reads the cache's documented layout, since importing the client takes 0.25 s."""
    cached, revision = hub_cache_folder(name), revision or "main"
    if "--" in name:  # The hub allows no such name, and here it would stand for a slash.
        return None
    if (reference := cached / "refs" / revision).is_file():
        revision = reference.read_text()
    snapshot = cached / "snapshots" / revision
    is_begun = any((snapshot / file).is_file() for file in ("config.json", MODULES, WEIGHTS))
    return snapshot if is_begun else None


def _missing_files(name: str, snapshot: Path, for_vectors: bool, for_pictures: bool) -> list[str]:
    """Absent files that would change the results, except those that the model is known to lack."""
    with reading_settings(name):
        choices = list(_needed(name, snapshot, for_vectors, for_pictures))
    unmet = (choice for choice in choices if not any(map(Path.exists, choice)))
    missing = [path.relative_to(snapshot).as_posix() for choice in unmet for path in choice]
    if missing and (listed := _listed_files(name, snapshot)) is not None:
        return [file for file in missing if file in listed]
    return [file for file in missing if not (_absences(snapshot) / file).exists()]


def _record_absent(snapshot: Path, files: Iterable[str]) -> None:
    """Note the files that a model lacks, where and how the hub's client does."""
    for file in files:
        with suppress(OSError):  # A shared cache may be read-only.
            (mark := _absences(snapshot) / file).parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def _needed(name: str, folder: Path, for_vectors: bool, for_pictures: bool) -> Iterator[list[Path]]:
    """Yield groups of files. The model needs one file of each group."""
    has_modules = (folder / MODULES).exists()
    if for_vectors:
        yield [folder / MODULES]
    if has_modules and not is_e5(name):
        yield [folder / MODEL_SETTINGS]
    for module in nested_modules(folder):
        here = module.folder
        yield from ([here / file] for file in _MODULE_FILES.get(module.kind, ()))
        if module.kind not in NETWORK_KINDS:
            continue
        yield [here / "config.json"]
        yield [here / WEIGHTS, here / SHARD_INDEX]
        if (weights := weights_in(here)).exists():
            yield from ([shard] for shard in tensor_files(weights))
        if for_pictures or module.kind == "CLIPModel":
            yield [here / _PIXELS, here / "processor_config.json"]
        if not for_pictures:
            yield [here / "tokenizer_config.json"]
            yield [here / "tokenizer.json", here / "vocab.txt"]
        if has_modules and module.kind != "CLIPModel":
            yield [here / file for file in NETWORK_SETTINGS]


def _listed_files(name: str, snapshot: Path) -> set[str] | None:
    """The client keeps a model's list of files when it downloads a snapshot."""
    from huggingface_hub import errors, get_cached_repo_tree

    try:
        return {file.path for file in get_cached_repo_tree(name, revision=snapshot.name)}
    except errors.CachedRepoTreeNotFoundError:
        return None


def _absences(snapshot: Path) -> Path:
    return snapshot.parents[1] / ".no_exist" / snapshot.name


def _download(name: str, revision: str | None, for_pairs: bool, family: str | None) -> Path:
    """`family` is a model type that the caller accepts besides the text encoders."""
    from huggingface_hub import hf_hub_download, model_info

    # Without a network this fails at once, where a download would retry for half a minute.
    files = [
        file.rfilename for file in model_info(name, revision=revision, timeout=20).siblings or ()
    ]
    if "config.json" not in files and MODULES not in files:
        raise SearchlabError(f"The model {name} has no config.json.")

    def fetch(file: str) -> Path:
        return Path(hf_hub_download(name, file, revision=revision))

    first = fetch("config.json" if "config.json" in files else MODULES)
    folder, config = first.parent, read_json(first.with_name("config.json"), {})
    if family == "vit":
        require_vit(name, config)
    files = list(filter(is_wanted, files))
    if not any(file.endswith(".safetensors") for file in files):
        raise SearchlabError(f"The model {name} has no {WEIGHTS}; pickled weights are not loaded.")
    log.info("Fetching %s from the Hugging Face hub.", name)
    settings = [file for file in files if Path(file).name in _SETTINGS]
    for file in settings:
        fetch(file)
    refuse_misread(name, folder)
    rest = [file for file in files if file not in settings]
    try:
        if family and config.get("model_type") == family:
            weights = tensor_files(weights_in(folder))
        elif (checkpoint := read_checkpoint_settings(name, folder)).is_known_by_all_files:
            weights = [folder / file for file in rest]
        else:
            weights = [module / WEIGHTS for module in (*checkpoint.pooling.folders(), folder)]
        rest = [file for file in rest if folder / file in weights]
    except UnsupportedModelError as error:
        require_library(error, not family and (for_pairs or MODULES in files or is_clip(config)))
    # The weights come last, so that having them means having everything.
    for file in sorted(rest, key=lambda file: (file.endswith(".safetensors"), file == WEIGHTS)):
        fetch(file)
    return folder


def _explain(name: str, error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, ValueError) or status in (401, 403, 404):
        hint = f"./{name} for the folder" if Path(name).is_dir() else "a folder such as ./my-model"
        return (
            f"The Hugging Face hub has no model '{name}' that you can read; "
            f"give its full name, an alias ({', '.join(ALIASES)}) or {hint}."
        )
    return (
        f"Cannot download the model {name} from the Hugging Face hub ({_cause(error)}); "
        "the rankers tfidf and bm25 need no model."
    )


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()).split(". ")[0].rstrip(".")[:120] or type(error).__name__
