"""The job behind `embed`: vectors for the documents that lack them, committed shard by shard."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from searchlab.api.own_models import Training, remove_unused, train_for
from searchlab.api.progress import Progress
from searchlab.arrays import Floats, Longs
from searchlab.encoding.checkpoint import Checkpoint
from searchlab.encoding.hub import fetch_model
from searchlab.encoding.job import ShardJob, Tally, Text
from searchlab.encoding.names import DEFAULT_MODEL, TRAINED, full_name, is_folder, is_trained
from searchlab.encoding.opening import AnyModel, encoder_for, open_model, splitter_for
from searchlab.encoding.queries import ensure_exported
from searchlab.errors import SearchlabError
from searchlab.store.catalog import explained
from searchlab.store.embedded import model_changed, model_folder
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.store.transaction import locked, transaction
from searchlab.store.vector_sets import (
    VectorSet,
    VectorSettings,
    find_vectors,
    insert_set,
    list_sets,
    rename_set,
)
from searchlab.store.vector_writer import VectorWriter

log = logging.getLogger(__name__)

_PAGE = 256


@dataclass(frozen=True)
class EmbedOptions:
    model: str | None
    truncate: bool | None
    replace: bool
    device: str
    precision: str
    threads: int
    training: Training | None = None


@dataclass(frozen=True)
class EmbedReport:
    model: str
    documents: int  # that got vectors in this run
    passages: int
    reused: int  # passages whose text already had a vector
    tokens: int  # that the model read
    truncated: int  # documents whose end the model did not read
    unreadable: int  # documents of mostly unknown tokens, which are ranked by their words


def embed(folder: Path, reader: Reader, options: EmbedOptions, progress: Progress) -> EmbedReport:
    reader.read(lambda snapshot: None)  # Only a real index may be given a lock file.
    with explained(folder), locked(folder / "embed.lock", 0, "embedding"):
        report = _Embedding(folder, reader, options, progress).run()
        if is_trained(report.model):
            remove_unused(folder, report.model, reader.read(lambda snapshot: snapshot.all_sets))
        return report


def _follow_moved_model(folder: Path, sets: list[VectorSet], model: str) -> list[VectorSet]:
    """A set whose model's folder has gone passes to another folder with the same model in it."""
    orphans = [found for found in sets if is_folder(found.model) and not Path(found.model).exists()]
    if not orphans or not is_folder(model) or any(found.model == model for found in sets):
        return sets
    checkpoint = open_model(model, fetch_model(model))
    fingerprint = checkpoint.fingerprint()
    names = [found.model for found in orphans if found.settings.fingerprint == fingerprint]
    with transaction(folder, patient=True) as connection:
        for found in orphans:
            if found.model in names[:1]:
                settings = replace(found.settings, folder=model, stamp=checkpoint.stamp())
                rename_set(connection, found._replace(model=model, settings=settings))
        return list_sets(connection)


class _Embedding:
    def __init__(
        self, folder: Path, reader: Reader, options: EmbedOptions, progress: Progress
    ) -> None:
        self._folder = folder
        self._reader = reader
        self._options = options
        self._progress = progress
        sets = reader.read(lambda snapshot: snapshot.all_sets)
        self._model = full_name(options.model or (sets[0].model if sets else DEFAULT_MODEL))
        if options.training:
            self._model = TRAINED + options.training.arch
        sets = _follow_moved_model(folder, sets, self._model)
        own = {found.serving: found for found in sets if found.model == self._model}
        self._serving, self._unfinished = own.get(True), own.get(False)
        self._checkpoint = self._open()
        self._settings = self._choose_settings()
        self._target = self._existing_target()

    def run(self) -> EmbedReport:
        pending = self._reader.read(self._pending_numbers)
        tally = Tally()
        if len(pending):
            job = self._make_job(len(pending))
            for rows, vectors in job.shards(self._texts(pending)):
                with self._writing() as writer:
                    writer.add_shard(rows, vectors)
            tally = job.tally
        if self._target:
            with self._writing() as writer:
                writer.merge_shards()
                if self._serving and not self._target.serving:
                    writer.take_place_of(self._serving)
        if tally.truncated:
            log.warning(
                "The model read only the first %d tokens of %d documents, as --truncate asks.",
                *(self._checkpoint.max_tokens, tally.truncated),
            )
        if tally.unreadable:
            log.warning(
                "The model cannot read %d of %d documents, which will be ranked by their words; "
                "try --model multilingual.",
                *(tally.unreadable, tally.documents),
            )
        return EmbedReport(self._model, **asdict(tally))

    def _open(self) -> AnyModel:
        training, serving = self._options.training, self._serving
        if training and (self._options.replace or not serving):
            return open_model(self._model, train_for(self._folder, training, serving))
        if training:
            log.info("This index has the model %s; --replace trains a new one.", self._model)
        if serving and (not self._options.replace or is_trained(self._model)):
            folder = model_folder(self._folder, self._model, serving.settings)
            return open_model(self._model, folder)
        checkpoint = open_model(self._model, fetch_model(self._model))
        is_bilm = isinstance(checkpoint, Checkpoint) and checkpoint.is_bilm
        if not (checkpoint.folder / "modules.json").exists() and not is_bilm:
            log.warning(
                "The model %s does not say how to pool, so its tokens are averaged; "
                "a model that was not trained for retrieval ranks badly.",
                self._model,
            )
        return checkpoint

    def _choose_settings(self) -> VectorSettings:
        checkpoint, truncate = self._checkpoint, self._options.truncate
        earlier = (self._options.replace and self._unfinished) or self._serving
        is_own = is_trained(self._model)
        return VectorSettings(
            truncate=bool(earlier and earlier.settings.truncate) if truncate is None else truncate,
            stamp=checkpoint.stamp(),
            fingerprint=checkpoint.fingerprint(),
            revision=None if is_own or is_folder(self._model) else checkpoint.folder.name,
            folder=str(
                checkpoint.folder.relative_to(self._folder) if is_own else checkpoint.folder
            ),
        )

    def _existing_target(self) -> VectorSet | None:
        """The set to go on with, if there is one."""
        found = self._unfinished if self._options.replace else self._serving
        if found is None:
            return None
        same_model = found.settings.fingerprint == self._settings.fingerprint
        if same_model and found.settings.truncate == self._settings.truncate:
            return found
        if self._options.replace:
            return None
        if not same_model:
            raise SearchlabError(model_changed(self._folder, self._model))
        how = "with" if found.settings.truncate else "without"
        raise SearchlabError(
            f"This index was embedded by {self._model} {how} --truncate; "
            "add --replace to embed it the other way."
        )

    @contextmanager
    def _writing(self) -> Iterator[VectorWriter]:
        """A new set comes into being with its first shard, so a failed start changes nothing."""
        with transaction(self._folder, patient=True) as connection:
            if self._target is None:
                if self._unfinished:
                    VectorWriter(self._folder, connection, self._unfinished).drop()
                serves = self._serving is None
                self._target = insert_set(connection, self._model, self._settings, serves)
            yield VectorWriter(self._folder, connection, self._target)

    def _pending_numbers(self, snapshot: Snapshot) -> Longs:
        numbers = snapshot.summary.numbers
        return np.sort(
            numbers[snapshot.embedded(self._target).pending] if self._target else numbers
        )

    def _make_job(self, documents: int) -> ShardJob:
        options, fingerprint = self._options, self._settings.fingerprint
        encoder = encoder_for(self._checkpoint, options.device, options.precision, options.threads)
        ensure_exported(self._checkpoint, fingerprint)
        log.info("Embedding with %s on %s in %s.", self._model, encoder.device, encoder.precision)
        self._progress("Embedding", 0, documents)
        return ShardJob(
            splitter_for(self._checkpoint),
            encoder,
            fingerprint,
            self._settings.truncate,
            self._find_vectors,
            lambda done: self._progress("Embedding", done, documents),
        )

    def _texts(self, numbers: Longs) -> Iterator[Text]:
        """A page at a time, so that no read stays open for the length of the job."""
        for start in range(0, len(numbers), _PAGE):
            page = numbers[start : start + _PAGE]
            for stored in self._reader.read(partial(Snapshot.documents, numbers=page)):
                yield stored.number, stored.title, stored.text

    def _find_vectors(self, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        return self._reader.read(
            lambda snapshot: find_vectors(self._folder, snapshot.connection, input_hashes)
        )
