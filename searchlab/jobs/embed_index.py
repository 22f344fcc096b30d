"""The job behind `embed`: vectors for the documents that lack them, committed shard by shard."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.checkpoints.names import is_trained
from searchlab.encoders.backends import open_image_encoder
from searchlab.encoders.compute_options import AUTO, ComputeOptions, hash_prefix, is_explicit
from searchlab.encoders.encoder import EmbeddingModel
from searchlab.encoders.image_encoder import ImageSplitter
from searchlab.encoders.passage_stream import PassageStream
from searchlab.encoders.shard_buffer import STOPPING_SECONDS, ShardCommit
from searchlab.encoders.shard_job import JobCounts, ShardJob, Workers
from searchlab.encoders.workers import local_workers, start_workers
from searchlab.errors import SearchlabError
from searchlab.ingest.parts import ImagePart, Part, TextPart
from searchlab.jobs import embed_plan
from searchlab.jobs.approximate_index import renew_approximations
from searchlab.jobs.embed_plan import EmbedRequest, ImportedVectors, ModelSets
from searchlab.jobs.output_lookup import OutputLookup
from searchlab.jobs.trained_models import remove_unused
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.search.retrieval import thread_count
from searchlab.store.snapshot import Snapshot, SnapshotReader
from searchlab.store.transaction import sole_embedder
from searchlab.store.vector_sets import VectorSet, VectorSettings
from searchlab.store.vector_writer import VectorWriter
from searchlab.store.writer import open_writer

if TYPE_CHECKING:
    from searchlab.checkpoints.vit_checkpoint import PictureModel

log = logging.getLogger(__name__)

_PAGE = 256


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


def embed_index(
    folder: Path, reader: SnapshotReader, request: EmbedRequest, progress: Progress
) -> EmbedReport:
    threads = thread_count(request.threads)
    options = ComputeOptions(request.device, request.precision, threads, request.ray)
    reader.require_index()  # Only a real index may be given a lock file.
    with sole_embedder(folder):
        sets = reader.read(lambda snapshot: snapshot.all_sets)
        imported = embed_plan.read_import(request)
        existing = embed_plan.choose_model(folder, request, imported, sets)
        trained = embed_plan.train_if_wanted(folder, request, existing)
        model = trained or embed_plan.open_text_model(folder, request, imported, existing)

        latest = existing.latest(request.replace)
        textless = reader.read(lambda snapshot: snapshot.textless_numbers)
        vit, pictures = None, latest.settings.pictures if latest else None
        if request.picture_model or len(textless):
            vit, pictures = embed_plan.open_picture_model(request, model, latest, sets)

        settings = embed_plan.choose_settings(folder, request, imported, latest, model, pictures)
        target = embed_plan.choose_target(folder, existing, settings, request.replace)
        writer = _SetWriter(folder, existing, settings, target)
        report = _EmbedJob(reader, writer, model, vit, imported, options, progress).run(textless)

        renew_approximations(folder, reader, progress)
        if is_trained(model.name):
            remove_unused(folder, model.name, reader.read(lambda snapshot: snapshot.all_sets))
        return report


def warn_of_unread(counts: JobCounts, max_tokens: int, consequence: str) -> None:
    if counts.truncated:
        log.warning(
            "The model read only the first %d tokens of %d documents, as `truncate=True` asks.",
            *(max_tokens, counts.truncated),
        )
    if counts.unreadable:
        log.warning(
            "The model cannot read %d of %d documents, %s; try `model='multilingual'`.",
            *(counts.unreadable, counts.documents, consequence),
        )


@dataclass
class _SetWriter:
    """Commits to one vector set. A new set is made with its first shard, not at a failed start."""

    folder: Path
    existing: ModelSets
    settings: VectorSettings
    target: VectorSet | None

    @property
    def is_replacement(self) -> bool:
        return bool(self.existing.serving) and not (self.target and self.target.serving)

    def write(self, commit: ShardCommit) -> None:
        with self._transaction(commit.is_stopping) as vectors:
            if commit.finished:
                vectors.add_shard(*commit.finished)
            if commit.unfinished:
                vectors.add_unfinished(*commit.unfinished)

    def finish(self) -> None:
        if self.target:
            with self._transaction() as vectors:
                vectors.drop_unfinished()
                vectors.merge_shards()
                if self.existing.serving and self.is_replacement:
                    vectors.take_place_of(self.existing.serving)

    @contextmanager
    def _transaction(self, is_stopping: bool = False) -> Iterator[VectorWriter]:
        target, (model, serving, abandoned) = self.target, self.existing
        with open_writer(self.folder, patient=not is_stopping, seconds=STOPPING_SECONDS) as writer:
            # The commit that made the set may have been interrupted and rolled back.
            if target is None or target.number not in {row.number for row in writer.vector_sets()}:
                if abandoned:
                    writer.vectors(abandoned).drop()
                target = writer.add_vector_set(model, self.settings, serving is None)
            settings = replace(target.settings, pictures=self.settings.pictures)
            self.target = target._replace(settings=settings)
            writer.update_vector_set(self.target)
            yield writer.vectors(self.target)


@dataclass
class _EmbedJob:
    reader: SnapshotReader
    writer: _SetWriter
    model: EmbeddingModel
    vit: "PictureModel | None"
    imported: ImportedVectors | None
    options: ComputeOptions
    progress: Progress

    def run(self, textless: Longs) -> EmbedReport:
        """`textless` are the numbers of such documents at the time when the models were chosen."""
        pending = self.reader.read(partial(self._pending, textless))
        has_text = ~np.isin(pending, textless)
        with closing(OutputLookup(self.writer.folder)) as lookup:
            embed = partial(self._embed, lookup)
            texts = embed(TextPart, pending[has_text], self._text_workers(lookup), "Embedding")
            images = embed(
                ImagePart, pending[~has_text], self._image_workers(), "Embedding pictures"
            )
        self.writer.finish()
        if self.imported and self.imported.is_usable and 2 * texts.reused < texts.passages:
            log.warning(
                "%s lacked %d of the %d passages; was it made from the same titles and texts?",
                *(self.imported.folder, texts.passages - texts.reused, texts.passages),
            )
        warn_of_unread(texts, self.model.max_tokens, "which will be ranked by their words")
        total = JobCounts(*map(sum, zip(astuple(texts), astuple(images), strict=True)))
        return EmbedReport(self.model.name, **asdict(total), pictures=images.documents)

    def _embed(
        self,
        lookup: OutputLookup,
        kind: type[Part],
        numbers: Longs,
        started: AbstractContextManager[tuple[PassageStream, Workers]],
        activity: str,
    ) -> JobCounts:
        """Embed one kind of part. Its encoder is loaded only if some document needs it."""
        if not len(numbers):
            return JobCounts()

        def find(hashes: Sequence[bytes]) -> dict[bytes, Floats]:
            found = lookup.find(hashes)
            rest = [key for key in hashes if key not in found]
            return found | self.reader.read(lambda snapshot: snapshot.find_vectors(rest))

        def report(done: float) -> None:
            self.progress(activity, done, len(numbers))

        with started as (stream, workers):
            self.model.prepare_queries(self.writer.settings.fingerprint)
            job = ShardJob(stream, workers, find, self.writer.write, report)
            counts = job.run(self._parts(numbers, kind))
        if job.skipped:
            lack = f"{plural(job.skipped, 'picture')} could not be read as indexed"
            if self.writer.is_replacement:
                raise SearchlabError(f"{lack}, so the old vectors still serve; run `index` first.")
            log.warning("%s; run `index` to bring the index up to date.", lack)
        return counts

    @contextmanager
    def _text_workers(self, lookup: OutputLookup) -> Iterator[tuple[PassageStream, Workers]]:
        settings, imported = self.writer.settings, self.imported
        options = self.options.with_fast(settings.fast)
        if imported and imported.is_usable and options.precision != imported.manifest.precision:
            options = options._replace(precision=AUTO).at_least(imported.manifest.precision)
        with start_workers(self.model, options) as workers:
            is_verified = settings.verified_precision or is_explicit(options.precision)
            prefix = hash_prefix(settings.fingerprint, workers.precision, is_verified)
            if imported and imported.is_usable:
                lookup.add(imported.folder, imported.manifest, imported.manifest.shards)
                prefix = imported.manifest.hash_prefix
            elif imported:
                log.warning(
                    "The vectors in %s may be less precise than %s, so none is taken; "
                    "leave out `precision=...` to take them.",
                    *(imported.folder, options.precision),
                )
            yield PassageStream(self.model.splitter(), prefix, settings.truncate), workers

    @contextmanager
    def _image_workers(self) -> Iterator[tuple[PassageStream, Workers]]:
        """They are on this machine, which has the files, even if the texts go to a cluster."""
        options = ComputeOptions(threads=self.options.threads) if self.options.ray else self.options
        key = self.writer.settings.picture_key
        encoder = open_image_encoder(self.model, self.vit, key, options)
        name = (self.vit or self.model).name
        log.info("Embedding pictures with %s in %s.", name, encoder.precision)
        with local_workers([encoder]) as workers:
            yield PassageStream(ImageSplitter(), f"{key} {encoder.precision}"), workers

    def _pending(self, textless: Longs, snapshot: Snapshot) -> Longs:
        numbers, target = snapshot.summary.numbers, self.writer.target
        pending = numbers[snapshot.vectors_of(target).pending] if target else numbers
        # One that came since then may have no model to read it, and waits for the next run.
        return np.setdiff1d(pending, np.setdiff1d(snapshot.textless_numbers, textless))

    def _parts(self, numbers: Longs, kind: type[Part]) -> Iterator[tuple[int, Part]]:
        """A page at a time, so that no read stays open for the length of the job."""

        def read(page: Longs, snapshot: Snapshot) -> list[tuple[int, Part]]:
            return [
                (document.number, part)
                for document in snapshot.documents(page)
                for part in snapshot.parts(document)
                if isinstance(part, kind)
            ]

        for start in range(0, len(numbers), _PAGE):
            yield from self.reader.read(partial(read, numbers[start : start + _PAGE]))
