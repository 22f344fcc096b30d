"""Tell whether the hub's cache has all of a model.

Other programs fill the cache too, each with only the files that it reads. A file that is not there
may thus be one that the model lacks, or one that says how to pool.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from searchlab.checkpoints.model_files import reading_settings
from searchlab.checkpoints.sentence_modules import (
    MODEL_SETTINGS,
    MODULES,
    NETWORK_KINDS,
    NETWORK_SETTINGS,
    is_e5,
    nested_modules,
)
from searchlab.models.weight_files import SHARD_INDEX, WEIGHTS, tensor_files, weights_in

PIXELS = "preprocessor_config.json"
_MODULE_FILES = {
    **dict.fromkeys(("Dense", "WeightedLayerPooling", "CorpusWords"), ("config.json", WEIGHTS)),
    **dict.fromkeys(("Pooling", "WordWeights"), ("config.json",)),
    "StaticEmbedding": ("tokenizer.json", WEIGHTS),
}


def cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for file in ("config.json", MODULES, WEIGHTS):
        if isinstance(path := try_to_load_from_cache(name, file, revision=revision), str):
            return Path(path).parent
    return None


def missing_files(name: str, snapshot: Path, for_vectors: bool, for_pictures: bool) -> list[str]:
    """Absent files that would change the results, except those that the model is known to lack."""
    with reading_settings(name):
        choices = list(_needed(name, snapshot, for_vectors, for_pictures))
    unmet = (choice for choice in choices if not any(map(Path.exists, choice)))
    missing = [path.relative_to(snapshot).as_posix() for choice in unmet for path in choice]
    if missing and (listed := _listed_files(name, snapshot)) is not None:
        return [file for file in missing if file in listed]
    return [file for file in missing if not (_absences(snapshot) / file).exists()]


def record_absent(snapshot: Path, files: Iterable[str]) -> None:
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
            yield [here / PIXELS, here / "processor_config.json"]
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
