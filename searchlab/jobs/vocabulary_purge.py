"""Take the words of deleted documents out of the models that were trained inside an index.

A token that is part of no live word is in no live passage, so renaming it changes no vector.
"""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.names import is_trained
from searchlab.checkpoints.word_tokenizers import CONTINUES, SPECIAL, count_words, vocabulary
from searchlab.errors import DamageError
from searchlab.files import sync, write_whole
from searchlab.jobs.trained_models import MODELS, next_folder
from searchlab.store.snapshot import SnapshotReader
from searchlab.store.transaction import sole_embedder
from searchlab.store.vector_sets import VectorSet
from searchlab.store.writer import Writer

_GONE = "[GONE"  # No text gives such a token, since a bracket is a word of its own.


@contextmanager
def forgetting_words(folder: Path) -> Iterator[Callable[[Writer], None]]:
    """Wrap a transaction in this, and call the function once the documents are removed."""
    if not (folder / MODELS).is_dir():
        yield lambda _: None
        return
    with sole_embedder(folder):
        yield _forget
        # Unused folders go too: an unfinished training run holds the tokens of all its text.
        used = SnapshotReader(folder).read(lambda snapshot: snapshot.all_sets)
        for path in {*(folder / MODELS).iterdir()} - {folder / s.settings.folder for s in used}:
            shutil.rmtree(path)


def _forget(writer: Writer) -> None:
    folder = writer.folder
    sets = [vector_set for vector_set in writer.vector_sets() if is_trained(vector_set.model)]
    for vector_set in sets:
        model = read_checkpoint(vector_set.model, folder / vector_set.settings.folder)
        if model.fingerprint() != vector_set.settings.fingerprint:  # A copy would hide the damage.
            raise DamageError(folder / MODELS)
        if new_names := _new_names(model, writer.texts()):
            writer.update_vector_set(_renamed(folder, vector_set, new_names))


def _new_names(model: Checkpoint, texts: Iterable[str]) -> dict[str, str]:
    words = count_words(texts, model.tokenizer)
    all_words = " ".join(words)
    return {
        token: f"{_GONE}{number}]"
        for number, token in enumerate(vocabulary(model.tokenizer))
        if token not in SPECIAL and not token.startswith(_GONE) and token not in words
        if len(letters := token.removeprefix(CONTINUES)) > 1 and letters not in all_words
    }


def _renamed(folder: Path, vector_set: VectorSet, new_names: dict[str, str]) -> VectorSet:
    """Rename the tokens in a copy of the model's folder, which the commit makes current."""
    copy = next_folder(folder, vector_set.model)
    shutil.copytree(folder / vector_set.settings.folder, copy)

    def rewrite(path: Path, change: Callable[[Any], None]) -> None:
        change(content := read_json(path))
        write_whole(path, [json.dumps(content)])

    def in_tokenizer(tokenizer: Any) -> None:
        model = tokenizer["model"]
        model["vocab"] = {new_names.get(token, token): n for token, n in model["vocab"].items()}

    def in_weights(config: Any) -> None:
        config["vocab"] = [new_names.get(token, token) for token in config["vocab"]]
        weights = config["word_weights"].items()
        config["word_weights"] = {new_names.get(token, token): weight for token, weight in weights}

    rewrite(copy / "tokenizer.json", in_tokenizer)
    for path in copy.glob("*_WordWeights/config.json"):
        rewrite(path, in_weights)
    for path in [*copy.rglob("*"), copy, copy.parent]:
        sync(path)
    model = read_checkpoint(vector_set.model, copy)
    place = str(copy.relative_to(folder))
    settings = replace(
        vector_set.settings, fingerprint=model.fingerprint(), folder=place, stamp=model.stamp()
    )
    return vector_set._replace(settings=settings)
