"""The small jobs: `delete`, `compact`, the default ranker, and dropping a model's labels."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.names import is_trained
from searchlab.checkpoints.word_tokenizers import CONTINUES, SPECIAL, count_words, vocabulary
from searchlab.errors import DamageError, SearchlabError, UnknownIdError
from searchlab.files import sync, write_whole
from searchlab.ingest.crawl.journal import journals
from searchlab.ingest.fields import find_field
from searchlab.ingest.sources.source_kinds import locate_source, source_identity
from searchlab.jobs.approximate_index import renew_approximations
from searchlab.jobs.open_store import open_store
from searchlab.jobs.trained_models import MODELS, next_folder
from searchlab.progress import Progress, silent
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.stored_specs import stray_endpoint
from searchlab.ranking.tree import anchored
from searchlab.search.retrieval import search_many
from searchlab.store.document_writer import DocumentWriter
from searchlab.store.folder_reader import FolderReader
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot
from searchlab.store.snapshot_reader import SnapshotReader
from searchlab.store.transaction import sole_annotator, sole_crawler, sole_embedder
from searchlab.store.vector_sets import VectorSet
from searchlab.store.writer import Writer, open_writer

_GONE = "[GONE"  # No text gives such a token, since a bracket is a word of its own.


def delete(
    folder: Path,
    reader: SnapshotReader[Snapshot],
    ids: Sequence[str],
    paths: Sequence[str | os.PathLike[str]],
) -> int:
    has_models = (folder / MODELS).is_dir()
    with sole_embedder(folder) if has_models else nullcontext():
        with open_store(folder).writer() as writer:
            _remove(writer, ids, paths)
            if left := journals(folder):  # A killed crawl has left pages there.
                with sole_crawler(folder):
                    for journal in left:
                        journal.discard()
            writer.purge()  # Replaced documents go too, since some are earlier versions of these.
            if has_models and isinstance(writer, Writer):
                _forget_words(writer)
                used = {folder / vector_set.settings.folder for vector_set in writer.vector_sets()}
        # Unused folders go too: an unfinished training run holds the tokens of all its text.
        for path in {*(folder / MODELS).iterdir()} - used if has_models else ():
            shutil.rmtree(path)
    _renew_approximations(reader)
    return writer.changes.removed


def compact(folder: Path, reader: SnapshotReader[Snapshot], progress: Progress) -> None:
    open_store(folder, progress=progress).compact()
    _renew_approximations(reader)


def set_default_ranker(folder: Path, reader: SnapshotReader[Snapshot], spec: str | None) -> None:
    if spec is not None:
        spec = str(anchored(parse_ranker(spec)))
        if address := reader.read(stray_endpoint, spec):
            raise SearchlabError(
                "A default ranker can name only an endpoint that the index is embedded with; "
                f"run `{embed_command(folder, address)}` first."
            )
        reader.read(lambda snapshot: search_many(snapshot, [""], 1, spec, 1))  # Prove that it runs.
    open_store(folder).set_default_ranker(spec)


def drop_annotation(folder: Path, field: str) -> None:
    with sole_annotator(folder), open_writer(folder) as writer:
        if (name := find_field(writer.labels.annotators, [field])) is None:
            raise SearchlabError(f"No model has filled a field {field!r}; `info` lists them.")
        writer.labels.set_annotator(name, None)


def _renew_approximations(reader: SnapshotReader[Snapshot]) -> None:
    if isinstance(reader, FolderReader):  # A cluster has none.
        renew_approximations(reader.folder, reader, silent)


def _remove(
    writer: DocumentWriter, ids: Sequence[str], paths: Sequence[str | os.PathLike[str]]
) -> None:
    sources = {source_identity(source.path): source for source in writer.sources.all()}
    found = writer.locate(list(ids))
    if missing := [key for key in ids if key not in found]:
        raise UnknownIdError(f"No document has the id {missing[0]!r}, so none was deleted.")
    writer.delete([number for number, _ in found.values()])
    for path in dict.fromkeys(source_identity(locate_source(given)[1]) for given in paths):
        if path not in sources:
            raise SearchlabError(f"{path} is not a source of this index; `info` lists them.")
        files = writer.sources.files(sources[path]).values()
        writer.remove(writer.unmet(*(file.number for file in files)))
        writer.sources.forget(sources[path])


def _forget_words(writer: Writer) -> None:
    """Take the words of deleted documents out of the models that were trained in the index.

    A token that is part of no live word is in no live passage, so renaming it changes no vector.
    """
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
