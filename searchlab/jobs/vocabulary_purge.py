"""Take the words of deleted documents out of the models that were trained inside an index.

A token that is part of no live word is in no live passage, so renaming it changes no vector.
"""

import json
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.names import is_trained
from searchlab.checkpoints.word_tokenizers import CONTINUES, SPECIAL, count_words, vocabulary
from searchlab.errors import DamageError
from searchlab.files import sync, write_whole
from searchlab.jobs.trained_models import MODELS, next_folder
from searchlab.store.catalog import explained
from searchlab.store.snapshot import Reader
from searchlab.store.transaction import locked
from searchlab.store.vector_sets import VectorSet, list_sets, rename_set

_GONE = "[GONE"  # No text gives such a token, since a bracket is a word of its own.


@contextmanager
def forgetting_words(folder: Path) -> Iterator[Callable[[sqlite3.Connection], None]]:
    """Around a transaction, which calls the function once its documents are removed."""
    if not (folder / MODELS).is_dir():
        yield lambda _: None
        return
    with explained(folder), locked(folder / "embed.lock", 0, "embedding"):
        yield partial(_forget, folder)
        # A run that is not finished keeps the tokens of all its text.
        used = Reader(folder).read(lambda snapshot: snapshot.all_sets)
        for path in {*(folder / MODELS).iterdir()} - {folder / s.settings.folder for s in used}:
            shutil.rmtree(path)


def _forget(folder: Path, connection: sqlite3.Connection) -> None:
    sets = [vector_set for vector_set in list_sets(connection) if is_trained(vector_set.model)]
    for vector_set in sets:
        model = read_checkpoint(vector_set.model, folder / vector_set.settings.folder)
        if model.fingerprint() != vector_set.settings.fingerprint:  # A copy would hide the damage.
            raise DamageError(folder / MODELS)
        if new_names := _new_names(model, connection):
            rename_set(connection, _renamed(folder, vector_set, new_names))


def _new_names(model: Checkpoint, connection: sqlite3.Connection) -> dict[str, str]:
    texts = (
        text for row in connection.execute("SELECT title, text FROM documents") for text in row
    )
    words = count_words(texts, model.tokenizer)
    all_words = " ".join(words)
    return {
        token: f"{_GONE}{number}]"
        for number, token in enumerate(vocabulary(model.tokenizer))
        if token not in SPECIAL and not token.startswith(_GONE) and token not in words
        if len(letters := token.removeprefix(CONTINUES)) > 1 and letters not in all_words
    }


def _renamed(folder: Path, vector_set: VectorSet, new_names: dict[str, str]) -> VectorSet:
    """In a copy of the model's folder, which only the commit makes current."""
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
