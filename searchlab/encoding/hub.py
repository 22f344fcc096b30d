"""Find a model's folder, downloading only what is needed and only once."""

import logging
import os
from collections.abc import Mapping
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from searchlab.encoding.checkpoint import WEIGHTS, read_json
from searchlab.encoding.foreign import is_wanted
from searchlab.encoding.names import ALIASES, TRAINED, is_folder, is_trained
from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.settings import read_settings

log = logging.getLogger(__name__)

_PIXELS = "preprocessor_config.json"
_OWN_FILES = (
    *(WEIGHTS, "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
    *("tokenizer.json", "tokenizer_config.json", "vocab.txt", _PIXELS),
    *("[0-9]_*/config.json", f"[0-9]_*/{WEIGHTS}"),
)


def fetch_model(
    name: str,
    revision: str | None = None,
    for_pairs: bool = False,
    for_task: bool = False,
    for_pictures: bool = False,
) -> Path:
    """`name` is a full name. A folder from the hub is named after its revision."""
    if is_folder(name):
        if not Path(name).is_dir():
            flag = "--picture-model" if for_pictures else "--model"
            cure = "name" if for_task or for_pairs else f"run `embed {flag}` with"
            raise SearchlabError(
                f"The model folder {name} does not exist; if it has moved, {cure} its new place."
            )
        return Path(name)
    if is_trained(name):
        raise SearchlabError(
            f"There is no model {name} here; `embed --train {name.removeprefix(TRAINED)}` makes it."
        )
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    cached = None
    try:
        weights = huggingface_hub.try_to_load_from_cache(name, WEIGHTS, revision=revision)
        cached = Path(weights).parent if isinstance(weights, str) else None
        # Another program may have cached the weights without the files that say how to pool.
        needed = _PIXELS if for_pictures else "modules.json"
        if cached and (revision or for_pairs or for_task or (cached / needed).exists()):
            return cached
        family = "vit" if for_pictures else "gpt2" if for_task else None
        return _download(name, revision, for_pairs, family)
    except SearchlabError:
        raise
    except Exception as error:  # The hub's client lets its HTTP library's own errors through.
        if cached:
            return cached
        raise SearchlabError(_explain(name, error)) from error


def is_clip(config: Mapping[str, Any]) -> bool:
    """sentence-transformers runs one even if it was saved by transformers alone."""
    return config.get("model_type") == "clip"


def require_library(error: UnsupportedModelError, is_its_model: bool) -> None:
    """Let the error through, unless sentence-transformers can run the model in our place."""
    if not is_its_model:
        raise error
    if find_spec("sentence_transformers") is None:
        raise SearchlabError(
            f"{str(error).rstrip('.')}; it needs `pip install 'searchlab[sentence-transformers]'`."
        )


def _download(name: str, revision: str | None, for_pairs: bool, family: str | None) -> Path:
    """`family` is wanted besides the encoders, by a caller that runs only our own modules."""
    from huggingface_hub import hf_hub_download, model_info

    # Without a network this fails at once, where a download would retry for half a minute.
    files = [
        file.rfilename for file in model_info(name, revision=revision, timeout=20).siblings or ()
    ]
    wanted = [file for file in files if any(fnmatch(file, own) for own in _OWN_FILES)]
    config = {}
    try:
        if "config.json" not in files:
            raise UnsupportedModelError(f"The model {name} has no config.json.")
        config = read_json(Path(hf_hub_download(name, "config.json", revision=revision)))
        if family == "vit":
            from searchlab.encoding.picture_model import require_vit  # It imports torch.

            require_vit(name, config)
        elif not (family and config.get("model_type") == family):
            read_settings(config, name)
        if WEIGHTS not in files:
            raise UnsupportedModelError(f"The model {name} has no {WEIGHTS}.")
    except UnsupportedModelError as error:
        require_library(
            error, not family and (for_pairs or "modules.json" in files or is_clip(config))
        )
        wanted = list(filter(is_wanted, files))
    if not any(file.endswith(".safetensors") for file in wanted):
        raise SearchlabError(f"The model {name} has no {WEIGHTS}; pickled weights are not loaded.")
    log.info("Fetching %s from the Hugging Face hub.", name)
    # The weights come last, so that having them means having everything.
    for file in sorted(wanted, key=lambda file: file == WEIGHTS):
        path = Path(hf_hub_download(name, file, revision=revision))
    return path.parents[file.count("/")]


def _explain(name: str, error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, ValueError) or status in (401, 403, 404):
        hint = f"./{name} for the folder" if Path(name).is_dir() else "a folder such as ./my-model"
        return (
            f"The Hugging Face hub has no model '{name}' that you can read; "
            f"give its full name, an alias ({', '.join(ALIASES)}) or {hint}."
        )
    cause = " ".join(str(error).split()).split(". ")[0].rstrip(".")[:120] or type(error).__name__
    return (
        f"Cannot download the model {name} from the Hugging Face hub ({cause}); "
        "the rankers tfidf and bm25 need no model."
    )
