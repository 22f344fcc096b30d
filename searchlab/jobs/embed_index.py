"""The job behind `embed`: vectors for the documents that lack them, committed shard by shard."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from pathlib import Path

from searchlab.arrays import Floats
from searchlab.checkpoints.names import is_trained
from searchlab.encoders.backends import kept_image_encoder
from searchlab.encoders.compute_options import (
    AUTO,
    ComputeOptions,
    hash_prefix,
    is_explicit,
    is_precise_enough,
)
from searchlab.encoders.encoder import EncoderInput
from searchlab.encoders.image_encoder import ImageSplitter
from searchlab.encoders.passage_stream import PassageStream
from searchlab.encoders.shard_buffer import STOPPING_SECONDS, ShardCommit
from searchlab.encoders.shard_job import JobCounts, Modality, ShardJob
from searchlab.encoders.workers import local_workers, start_workers
from searchlab.errors import SearchlabError
from searchlab.ingest.parts import ImagePart, TextPart
from searchlab.jobs.approximate_index import renew_approximations
from searchlab.jobs.embed_plan import EmbedPlan, EmbedRequest, plan_embed
from searchlab.jobs.output_lookup import OutputLookup, backend_of, warn_of_other_backend
from searchlab.jobs.trained_models import remove_unused
from searchlab.jobs.weigh_vectors import renew_weight
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.ranking.vector_models import open_vit
from searchlab.search.retrieval import thread_count
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_vector_store import FolderVectorStore
from searchlab.store.vector_cache import VectorCache
from searchlab.store.vector_store import Backlog, SetWriter, VectorStore

log = logging.getLogger(__name__)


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
    videos: int = 0  # among the documents; each frame is a passage


def embed_index(
    folder: Path, reader: FolderReader, request: EmbedRequest, progress: Progress, first: int = 0
) -> EmbedReport:
    """With `first`, it only embeds the documents from that number on, and tidies nothing."""
    with (store := FolderVectorStore(reader, first)).sole_embedder():
        report = embed_pending(store, request, progress, tidies=not first)
        if first:
            return report
        renew_approximations(folder, reader, progress)
        renew_weight(store, reader, report.model, thread_count(request.threads))
        if is_trained(report.model):
            remove_unused(folder, report.model, store.vector_sets())
        return report


def embed_pending(
    store: VectorStore, request: EmbedRequest, progress: Progress, tidies: bool = True
) -> EmbedReport:
    threads = thread_count(request.threads)
    options = ComputeOptions(request.device, request.precision, threads, request.ray)
    plan = plan_embed(store, request, store.has_images())
    return _EmbedJob(store, plan, options, progress).run(tidies)


def warm_up_embedding(folder: Path, reader: FolderReader, request: EmbedRequest) -> None:
    """Load the models that `embed_index` will find kept, and run the text's once."""
    model, settings, *_ = plan_embed(FolderVectorStore(reader), request, has_images=False)
    options = ComputeOptions(request.device, request.precision, thread_count(request.threads))
    model.prepare_queries(settings.fingerprint)
    with start_workers(model, options.with_fast(settings.fast)) as workers:
        workers.submit([model.splitter().blank().input]).seconds.result()
    if settings.pictures:
        kept_image_encoder(model, open_vit(folder, model, settings), settings.picture_key, options)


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
class _EmbedJob:
    store: VectorStore
    plan: EmbedPlan
    options: ComputeOptions
    progress: Progress

    def __post_init__(self) -> None:
        self._target = self.plan.target
        self._lookup = OutputLookup(self.store.scratch)
        self._cache = VectorCache(self.store.folder, self.plan.settings.fingerprint)
        is_replacing = not (self._target and self._target.serving)
        self._replaced = self.plan.serving if is_replacing else None

    def run(self, tidies: bool) -> EmbedReport:
        """Documents with images come last, so that texts need not wait for the slower model."""
        of_text, with_images = self.store.backlogs(self._target)
        with closing(self._lookup):
            texts = self._embed("Embedding", of_text)
            images = self._embed("Embedding pictures", with_images)
        videos = self.store.count_videos_done(self._target) if images.documents else 0
        if self._target and tidies:
            with self._transaction() as vectors:
                vectors.finish(self._replaced)
            self._cache.clear()
        self._warn_of_other_texts(texts)
        total = JobCounts(*map(sum, zip(astuple(texts), astuple(images), strict=True)))
        pictures = images.documents - videos
        return EmbedReport(self.plan.model.name, **asdict(total), pictures=pictures, videos=videos)

    def _warn_of_other_texts(self, texts: JobCounts) -> None:
        imported, model = self.plan.imported, self.plan.model
        if not imported or not imported.is_usable or 2 * texts.reused >= texts.passages:
            return
        if backend_of(imported.manifest, model) == model.backend:  # Else the cause has been named.
            log.warning(
                "%s lacked %d of the %d passages; was it made from the same titles and texts?",
                *(imported.folder, texts.passages - texts.reused, texts.passages),
            )

    def _embed(self, activity: str, backlog: Backlog) -> JobCounts:
        """An encoder is loaded only if some document needs it."""
        if not backlog.size:
            return JobCounts()

        def report(done: float) -> None:
            self.progress(activity, min(done, backlog.size), backlog.size)  # More may have come.

        model, starts = self.plan.model, {TextPart: self._texts, ImagePart: self._images}
        with ExitStack() as stack:
            modalities = {kind: stack.enter_context(starts[kind]()) for kind in backlog.kinds}
            model.prepare_queries(self.plan.settings.fingerprint)
            job = ShardJob(modalities, self._find, self._write, report)
            counts = job.run(backlog.documents)
        if job.skipped:
            lack = f"{plural(job.skipped, 'file')} could not be read as indexed"
            if self._replaced:
                raise SearchlabError(f"{lack}, so the old vectors still serve; run `index` first.")
            log.warning("%s; run `index` to bring the index up to date.", lack)
        warn_of_unread(counts, model.max_tokens, "which will be ranked by their words")
        return counts

    @contextmanager
    def _texts(self) -> Iterator[Modality]:
        model, settings, imported = self.plan.model, self.plan.settings, self.plan.imported
        options = self.options.with_fast(settings.fast)
        if imported and imported.is_usable and options.precision != imported.manifest.precision:
            options = options._replace(precision=AUTO).at_least(imported.manifest.precision)
        with start_workers(model, options) as workers:
            is_verified = settings.verified_precision or is_explicit(options.precision)
            prefix = hash_prefix(settings.fingerprint, workers.precision, is_verified)
            if imported and imported.is_usable:
                self._lookup.add(imported.folder, imported.manifest, imported.manifest.shards)
                warn_of_other_backend(imported.folder, imported.manifest, model)
                prefix = imported.manifest.hash_prefix
            elif imported:
                log.warning(
                    "The vectors in %s may be less precise than %s, so none is taken; "
                    "leave out `precision=...` to take them.",
                    *(imported.folder, options.precision),
                )
            stream = PassageStream(model.splitter(), prefix, settings.truncate)
            yield Modality(stream, workers, partial(self._find_cached, workers.precision))

    def _find_cached(self, precision: str, inputs: Sequence[EncoderInput]) -> dict[int, Floats]:
        """int8 is never mixed with the other precisions."""
        if not is_explicit(precision):
            return {}
        found = self._cache.find(keys := [self._cache.key(item.tobytes()) for item in inputs])
        return {
            place: found[key].vector
            for place, key in enumerate(keys)
            if key in found and is_precise_enough(found[key].precision, True, precision)
        }

    @contextmanager
    def _images(self) -> Iterator[Modality]:
        """They are embedded on this machine, which has the files, even if texts go to a cluster."""
        options = ComputeOptions(threads=self.options.threads) if self.options.ray else self.options
        model, key = self.plan.model, self.plan.settings.picture_key
        vit = open_vit(self.store.folder, model, self.plan.settings)
        encoder = kept_image_encoder(model, vit, key, options)
        log.info("Embedding pictures with %s in %s.", (vit or model).name, encoder.precision)
        with local_workers([encoder]) as workers:
            yield Modality(PassageStream(ImageSplitter(), f"{key} {encoder.precision}"), workers)

    def _find(self, hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        found = self._lookup.find(hashes)
        rest = [key for key in hashes if key not in found]
        return found | self.store.find_vectors(rest)

    def _write(self, commit: ShardCommit) -> None:
        with self._transaction(commit.is_stopping) as vectors:
            if commit.finished:
                vectors.add_shard(*commit.finished)
            if commit.unfinished:
                vectors.add_unfinished(*commit.unfinished)

    @contextmanager
    def _transaction(self, is_stopping: bool = False) -> Iterator[SetWriter]:
        """A new set is made with its first shard, so that a failed start changes nothing."""
        target, plan = self._target, self.plan
        with self.store.writing(STOPPING_SECONDS if is_stopping else None) as writer:
            # The commit that made the set may have been interrupted and rolled back.
            if target is None or target.number not in {row.number for row in writer.vector_sets()}:
                if plan.unfinished:
                    writer.vectors(plan.unfinished).drop()
                target = writer.add_vector_set(plan.model.name, plan.settings, not plan.serving)
            settings = replace(target.settings, pictures=plan.settings.pictures)
            self._target = target._replace(settings=settings)
            writer.update_vector_set(self._target)
            yield writer.vectors(self._target)
