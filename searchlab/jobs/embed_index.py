"""The job behind `embed`: vectors for the documents that lack them, committed shard by shard."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import (
    DEFAULT_MODEL,
    DEFAULT_PICTURE_MODEL,
    TRAINED,
    full_name,
    given_name,
    is_folder,
    is_trained,
)
from searchlab.checkpoints.refusals import refuse_other_similarity
from searchlab.encoders.backends import AnyModel, open_model, sees_pictures, splitter_for
from searchlab.encoders.passage_stream import Cutting, Tally, Text
from searchlab.encoders.precision import AUTO, is_named, salt_of, serves
from searchlab.encoders.query_encoder import ensure_exported
from searchlab.encoders.shard_buffer import STOPPING_SECONDS, Commit
from searchlab.encoders.shard_job import ShardJob
from searchlab.encoders.workers import Machines, start_workers
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.jobs.approximate_index import renew_approximations
from searchlab.jobs.trained_models import Training, remove_unused, train_for
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.ranking.vector_models import model_changed, model_folder
from searchlab.search.retrieval import thread_count
from searchlab.store.catalog import explained
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.store.stored_parts import picture_numbers
from searchlab.store.transaction import locked, transaction
from searchlab.store.vector_sets import (
    PictureSettings,
    VectorSet,
    VectorSettings,
    find_vectors,
    insert_set,
    list_sets,
    rename_set,
)
from searchlab.store.vector_writer import VectorWriter
from searchlab.vector_files.lookup import Lookup
from searchlab.vector_files.manifest import Manifest, complete_manifest

if TYPE_CHECKING:
    from searchlab.checkpoints.vit_checkpoint import PictureModel

log = logging.getLogger(__name__)

_PAGE = 256


@dataclass(frozen=True)
class EmbedOptions:
    model: str | None
    truncate: bool | None
    replace: bool
    fast: bool | None
    machines: Machines
    training: Training | None
    imported: Path | None  # an output of `encode`
    picture_model: str | None = None


@dataclass(frozen=True)
class EmbedReport:
    model: str
    documents: int  # that got vectors in this run
    passages: int
    reused: int  # passages whose text already had a vector
    tokens: int  # that the model read
    truncated: int  # documents whose end the model did not read
    unreadable: int  # documents of mostly unknown tokens, which are ranked by their words
    pictures: int = 0  # among the documents; each is one passage


@dataclass(frozen=True, kw_only=True)
class EmbedRequest:
    """The arguments of `Index.embed`."""

    model: str | os.PathLike[str] | None
    picture_model: str | os.PathLike[str] | None
    train: str | None
    minutes: float | None
    steps: int | None
    seed: int
    truncate: bool | None
    fast: bool | None
    replace: bool
    vectors_from: str | os.PathLike[str] | None
    device: str
    precision: str
    threads: int | None
    ray: str | None


def embed_index(
    folder: Path, reader: Reader, request: EmbedRequest, progress: Progress
) -> EmbedReport:
    model, train = request.model, request.train
    budget = request.minutes, request.steps, request.seed
    machines = Machines(
        request.device, request.precision, thread_count(request.threads), request.ray
    )
    imported = None if request.vectors_from is None else expand_home(request.vectors_from)
    if train and imported:
        raise UsageError("Give `train=...` or `vectors_from=...`, not both.")
    if (model and train) or (not train and budget != (None, None, 0)):
        raise UsageError(
            "`minutes=...`, `steps=...` and `seed=...` go with `train=...`, "
            "and `model=...` does not."
        )
    options = EmbedOptions(
        str(Path(model).absolute()) if isinstance(model, os.PathLike) else model,
        request.truncate,
        request.replace,
        request.fast,
        machines,
        Training(train, *budget, request.device) if train else None,
        imported,
        given_name(request.picture_model) if request.picture_model else None,
    )
    return embed(folder, reader, options, progress)


def embed(folder: Path, reader: Reader, options: EmbedOptions, progress: Progress) -> EmbedReport:
    reader.read(lambda snapshot: None)  # Only a real index may be given a lock file.
    with explained(folder), locked(folder / "embed.lock", 0, "embedding"):
        report = _Embedding(folder, reader, options, progress).run()
        renew_approximations(folder, reader, progress)
        if is_trained(report.model):
            remove_unused(folder, report.model, reader.read(lambda snapshot: snapshot.all_sets))
        return report


def warn_of_unread(tally: Tally, max_tokens: int, fate: str) -> None:
    if tally.truncated:
        log.warning(
            "The model read only the first %d tokens of %d documents, as --truncate asks.",
            *(max_tokens, tally.truncated),
        )
    if tally.unreadable:
        log.warning(
            "The model cannot read %d of %d documents, %s; try --model multilingual.",
            *(tally.unreadable, tally.documents, fate),
        )


def _importable(folder: Path) -> Manifest:
    manifest = complete_manifest(folder)
    if not (manifest.recipe.passages or manifest.recipe.truncate):
        raise SearchlabError(
            f"An index needs a vector for each passage; encode {folder} with --passages."
        )
    return manifest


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
        self._imported = _importable(options.imported) if options.imported else None
        self._reusable_import = self._imported if self._is_precise(self._imported) else None
        usual = self._imported.model if self._imported else sets[0].model if sets else DEFAULT_MODEL
        self._model = full_name(options.model or usual)
        if options.training:
            self._model = TRAINED + options.training.arch
        sets = _follow_moved_model(folder, sets, self._model)
        own = {found.serving: found for found in sets if found.model == self._model}
        self._serving, self._unfinished = own.get(True), own.get(False)
        self._checkpoint = self._open()
        self._pictures = reader.read(lambda snapshot: picture_numbers(snapshot.connection))
        self._vit, picture_settings = self._open_vit(sets)
        self._settings = replace(self._choose_settings(), pictures=picture_settings)
        self._target = self._existing_target()

    def run(self) -> EmbedReport:
        pending = self._reader.read(self._pending_numbers)
        is_picture = np.isin(pending, self._pictures)
        tally = Tally() if is_picture.all() else self._embed(pending[~is_picture])
        pictures, reused = self._embed_pictures(pending[is_picture]) if is_picture.any() else (0, 0)
        if self._target:
            with self._writing() as writer:
                writer.drop_spares()
                writer.merge_shards()
                if self._serving and not self._target.serving:
                    writer.take_place_of(self._serving)
        if self._reusable_import and 2 * tally.reused < tally.passages:
            log.warning(
                "%s lacked %d of the %d passages; was it made from the same titles and texts?",
                *(self._options.imported, tally.passages - tally.reused, tally.passages),
            )
        warn_of_unread(tally, self._checkpoint.max_tokens, "which will be ranked by their words")
        tally.documents += pictures
        tally.passages += pictures
        tally.reused += reused
        return EmbedReport(self._model, **asdict(tally), pictures=pictures)

    def _is_precise(self, imported: Manifest | None) -> bool:
        asked = self._options.machines.precision
        return imported is not None and serves(imported.precision, imported.is_verified, asked)

    def _open(self) -> AnyModel:
        training, serving = self._options.training, self._serving
        if training and (self._options.replace or not serving):
            return open_model(self._model, train_for(self._folder, training, serving))
        if training:
            log.info("This index has the model %s; --replace trains a new one.", self._model)
        if serving and (not self._options.replace or is_trained(self._model)):
            folder = model_folder(self._folder, self._model, serving.settings)
            return open_model(self._model, folder)
        imported = self._imported
        revision = imported.revision if imported and imported.model == self._model else None
        checkpoint = open_model(self._model, fetch_model(self._model, revision))
        if not imported:  # Like an index's own vectors, those that an output has stay usable.
            refuse_other_similarity(self._model, checkpoint.folder)
        is_bilm = isinstance(checkpoint, Checkpoint) and checkpoint.is_bilm
        if not (
            (checkpoint.folder / "modules.json").exists() or is_bilm or sees_pictures(checkpoint)
        ):
            log.warning(
                "The model %s does not say how to pool, so its tokens are averaged; "
                "a model that was not trained for retrieval ranks badly.",
                self._model,
            )
        return checkpoint

    def _open_vit(
        self, sets: list[VectorSet]
    ) -> tuple["PictureModel | None", PictureSettings | None]:
        """By default the one that this set has, else the one that another set has."""
        named, own = (
            self._options.picture_model,
            (self._options.replace and self._unfinished) or self._serving,
        )
        if not named and not len(self._pictures):
            return None, own.settings.pictures if own else None
        if sees_pictures(self._checkpoint):
            if named:
                raise UsageError(
                    f"{self._model} reads pictures itself, so it takes no --picture-model."
                )
            return None, None
        from searchlab.jobs.embed_pictures import open_vit

        used = (found.settings.pictures for found in [own, *sets] if found)
        earlier = next(filter(None, used), None)
        name = full_name(named or (earlier.model if earlier else DEFAULT_PICTURE_MODEL))
        return open_vit(name, earlier)

    def _choose_settings(self) -> VectorSettings:
        checkpoint, truncate, fast = self._checkpoint, self._options.truncate, self._options.fast
        earlier = (self._options.replace and self._unfinished) or self._serving
        usual = self._imported.recipe if self._imported else earlier and earlier.settings
        is_own, fingerprint = is_trained(self._model), checkpoint.fingerprint()
        if self._imported and self._imported.recipe.fingerprint != fingerprint:
            raise SearchlabError(
                f"The vectors in {self._options.imported} are by {self._imported.model}, and the "
                f"files of {self._model} here are another model's."
            )
        if self._imported and fast not in (None, self._imported.recipe.fast):
            raise SearchlabError(
                f"The vectors in {self._options.imported} were made "
                f"{'without' if fast else 'with'} --fast, and an index cannot mix the two."
            )
        if self._reusable_import:
            is_verified = self._reusable_import.is_verified
        elif earlier and earlier.settings.fingerprint == fingerprint:
            is_verified = earlier.settings.verified_precision
        else:
            is_verified = True
        return VectorSettings(
            verified_precision=is_verified,
            truncate=bool(usual and usual.truncate) if truncate is None else truncate,
            fast=bool(usual and usual.fast) if fast is None else fast,
            stamp=checkpoint.stamp(),
            fingerprint=fingerprint,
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
        flags = {own: getattr(found.settings, own) for own in ("truncate", "fast")}
        changed = [own for own, value in flags.items() if value != getattr(self._settings, own)]
        old, new = found.settings.pictures, self._settings.pictures
        same_vit = not old or not new or old.fingerprint == new.fingerprint
        if same_model and same_vit and not changed:
            return found
        if self._options.replace:
            return None
        if not same_model:
            raise SearchlabError(model_changed(self._folder, self._model))
        if old and not same_vit:
            raise SearchlabError(
                f"The pictures were embedded by {old.model} as it was then, which is not this "
                "picture model; add --replace to embed them anew."
            )
        how = "with" if flags[changed[0]] else "without"
        raise SearchlabError(
            f"This index was embedded by {self._model} {how} --{changed[0]}; "
            "add --replace to embed it the other way."
        )

    @contextmanager
    def _writing(self, is_stopping: bool = False) -> Iterator[VectorWriter]:
        """A new set comes into being with its first shard, so a failed start changes nothing."""
        target = self._target
        with transaction(
            self._folder, patient=not is_stopping, seconds=STOPPING_SECONDS
        ) as connection:
            if target is None or target.number not in {row.number for row in list_sets(connection)}:
                if self._unfinished:
                    VectorWriter(self._folder, connection, self._unfinished).drop()
                is_first = self._serving is None
                target = insert_set(connection, self._model, self._settings, is_first)
            settings = replace(target.settings, pictures=self._settings.pictures)
            # An interrupted commit may have been rolled back, so the catalogue is asked each time.
            self._target = target._replace(settings=settings)
            rename_set(connection, self._target)
            yield VectorWriter(self._folder, connection, self._target)

    def _write(self, commit: Commit) -> None:
        with self._writing(commit.is_stopping) as writer:
            if commit.finished:
                writer.add_shard(*commit.finished)
            if commit.spares:
                writer.add_spares(*commit.spares)

    def _pending_numbers(self, snapshot: Snapshot) -> Longs:
        numbers = snapshot.summary.numbers
        pending = numbers[snapshot.embedded(self._target).pending] if self._target else numbers
        # Pictures that came since the models were chosen wait for the next run.
        return np.setdiff1d(
            pending, np.setdiff1d(picture_numbers(snapshot.connection), self._pictures)
        )

    def _embed(self, pending: Longs) -> Tally:
        model, settings, imported = self._checkpoint, self._settings, self._reusable_import
        machines = self._options.machines.fast(settings.fast)
        if imported and machines.precision != imported.precision:
            machines = machines._replace(precision=AUTO).joining(imported.precision)
        with (
            start_workers(model, settings.fingerprint, machines) as workers,
            closing(Lookup(self._folder)) as lookup,
        ):
            ensure_exported(model, settings.fingerprint)
            if imported and self._options.imported:
                lookup.add(self._options.imported, imported, imported.shards)
            elif self._imported:
                log.warning(
                    "The vectors in %s may be less precise than %s, so none is taken; "
                    "leave out --precision to take them.",
                    *(self._options.imported, machines.precision),
                )

            def find(hashes: Sequence[bytes]) -> dict[bytes, Floats]:
                found = lookup.find(hashes)
                rest = [key for key in hashes if key not in found]
                return found | self._reader.read(
                    lambda own: find_vectors(own.folder, own.connection, rest)
                )

            def report(done: float) -> None:
                self._progress("Embedding", done, len(pending))

            report(0)
            is_verified = settings.verified_precision or is_named(machines.precision)
            salt = salt_of(settings.fingerprint, workers.precision, is_verified)
            job = ShardJob(
                splitter_for(model),
                workers,
                imported.salt if imported else salt,
                Cutting(settings.truncate),
                find,
                self._write,
                report,
            )
            return job.run(self._texts(pending))

    def _embed_pictures(self, pending: Longs) -> tuple[int, int]:
        """How many got vectors, and how many of those were reused. It runs on this machine."""
        from searchlab.encoders.picture_encoder import picture_encoder
        from searchlab.jobs.embed_pictures import PictureJob

        device, precision, threads, ray, _ = self._options.machines
        model, key = self._checkpoint, self._settings.picture_key
        encoder = picture_encoder(
            model, self._vit, key, *(("auto", "auto") if ray else (device, precision))
        )
        ensure_exported(model, self._settings.fingerprint)
        log.info("Embedding pictures with %s in %s.", (self._vit or model).name, encoder.precision)

        def report(done: float) -> None:
            self._progress("Embedding pictures", done, len(pending))

        salt = f"{key} {encoder.precision}"
        job = PictureJob(self._reader, encoder, salt, threads, self._write, report)
        job.run(pending)
        if job.unreadable:
            lack = f"{plural(job.unreadable, 'picture')} could not be read as indexed"
            if self._serving and self._options.replace:
                raise SearchlabError(f"{lack}, so the old vectors still serve; run `index` first.")
            log.warning("%s; run `index` to bring the index up to date.", lack)
        return job.embedded, job.reused

    def _texts(self, numbers: Longs) -> Iterator[Text]:
        """A page at a time, so that no read stays open for the length of the job."""
        for start in range(0, len(numbers), _PAGE):
            page = numbers[start : start + _PAGE]
            for stored in self._reader.read(partial(Snapshot.documents, numbers=page)):
                yield stored.number, stored.title, stored.text
