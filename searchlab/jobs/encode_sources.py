"""The job behind `encode`: vectors with no index, in a folder of shards."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

from searchlab.arrays import Floats
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import DEFAULT_MODEL, full_name, is_folder, is_trained
from searchlab.checkpoints.refusals import refuse_other_similarity
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import ComputeOptions, is_explicit
from searchlab.encoders.encoder import EmbeddingModel
from searchlab.encoders.endpoint_options import refuse_for_endpoint
from searchlab.encoders.passage_stream import PassageStream
from searchlab.encoders.shard_buffer import ShardCommit, ShardRows
from searchlab.encoders.shard_job import Modality, ShardJob, Workers
from searchlab.encoders.workers import start_workers
from searchlab.endpoints.address import is_endpoint
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.parts import TextPart
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.ingest.sources import SOURCE_FAILED
from searchlab.ingest.sources.source import Input
from searchlab.jobs.embed_index import warn_of_unread
from searchlab.jobs.output_lookup import OutputLookup, backend_of, warn_of_other_backend
from searchlab.jobs.scratch_catalog import staged
from searchlab.progress import Progress, silent
from searchlab.ranking.vector_models import model_folder
from searchlab.search.retrieval import thread_count
from searchlab.store.access import close_like_folder
from searchlab.store.folder_reader import FolderReader
from searchlab.store.staged_documents import StagedDocuments
from searchlab.vector_files import shard_files
from searchlab.vector_files.manifest import MANIFEST, Manifest, OutputShard, Recipe, is_output
from searchlab.vector_files.output import Output, open_output

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncodeReport:
    path: str
    model: str
    documents: int  # in the output
    rows: int
    skipped: int  # copies, bad records, pictures and unreadable files, which the manifest names
    resumed: int  # documents that an earlier, unfinished run had done. The rest counts the others.
    passages: int
    reused: int  # passages whose text already had a vector
    tokens: int  # that the model read
    truncated: int
    unreadable: int


def encode(
    *sources: Input,
    output: str | os.PathLike[str],
    model: str | os.PathLike[str] | None = None,
    truncate: bool = False,
    passages: bool = False,
    parquet: bool = False,
    fast: bool = False,
    replace: bool = False,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[ReaderArguments],
) -> EncodeReport:
    """Embed sources, or an index, into the folder `output`, which `load_vectors` reads.

    The same call resumes a run that was killed, and later embeds only the text that is new.
    """
    if not sources:
        raise UsageError("Name what to encode: files, folders or an index.")
    folder = expand_home(output).absolute()
    for source in sources:
        if isinstance(source, str | os.PathLike):
            _check_source(expand_home(source), folder)
    if parquet:
        shard_files.parquet(folder)
    options = ComputeOptions(device, precision, thread_count(threads), ray).with_fast(fast)
    try:
        with open_output(folder) as target, staged(target, sources, reading, progress) as documents:
            if not documents.size:
                raise SearchlabError("The sources hold no documents, so nothing was changed.")
            opened = _open(model, target, documents.index, replace)
            refuse_for_endpoint(opened.name, fast, precision, ray, device)
            recipe = Recipe(opened.fingerprint(), truncate, passages, parquet, fast)
            if not replace and (earlier := target.old or target.unfinished):
                _refuse_change(folder, earlier, recipe)
                _refuse_loss(folder, earlier, documents.size)
            if documents.omissions:
                log.warning(
                    "Some input gets no row, so match rows by their ids; `skipped` in %s names it. "
                    "In all: %d. Copies: %d.",
                    *(folder / MANIFEST, len(documents.omissions), documents.copies),
                )
            return _EncodeJob(target, documents, opened, recipe, progress).run(options)
    except OSError as error:
        if SOURCE_FAILED in getattr(error, "__notes__", ()):
            raise
        raise SearchlabError(f"Cannot encode into {folder}: {error.strerror or error}.") from error


def _check_source(source: Path, output: Path) -> None:
    if output.resolve().is_relative_to(source.resolve()):
        raise UsageError(
            f"The output cannot lie inside the source {source}; give `output=...` another folder."
        )
    if is_output(source):
        raise UsageError(f"{source} holds vectors, not documents; name what they were made from.")


def _open(
    given: str | os.PathLike[str] | None, target: Output, index: Path | None, is_replacing: bool
) -> EmbeddingModel:
    """By default the output's model, else the index's first."""
    earlier = (is_replacing and target.unfinished) or target.old or target.unfinished
    sets = FolderReader(index).read(lambda snapshot: snapshot.serving_sets) if index else []
    usual = earlier.model if earlier else sets[0].model if sets else full_name(DEFAULT_MODEL)
    name = full_name(given) if given else usual
    for found in sets:
        if index and found.model == name and not is_folder(name):
            if given and is_endpoint(name):
                return open_model(name, fetch_model(name, found.settings.revision))
            return open_model(name, model_folder(index, name, found.settings))
    if is_endpoint(name) and not given:  # The output may be someone else's.
        raise UsageError(
            f"{target.folder} was encoded by the endpoint {name}; to send the documents there, "
            "give that as `model=...`."
        )
    if earlier and earlier.model == name and not is_replacing:
        return open_model(name, fetch_model(name, earlier.revision))
    model = open_model(name, fetch_model(name))
    refuse_other_similarity(name, model.folder)
    return model


def _refuse_change(folder: Path, earlier: Manifest, recipe: Recipe) -> None:
    new = asdict(recipe)
    for option, old in asdict(earlier.recipe).items():
        if old != new[option]:
            how = f"{'with' if old else 'without'} `{option}=True`"
            if option == "fingerprint":
                how = f"by {earlier.model} as it was then, which is not this model"
            raise SearchlabError(f"{folder} was encoded {how}; add `replace=True` to make it anew.")


def _refuse_loss(folder: Path, earlier: Manifest, documents: int) -> None:
    """An export that was cut short must not take the place of a whole one."""
    if 2 * documents < earlier.documents:
        raise SearchlabError(
            f"The sources hold {documents:,} documents and {folder} has {earlier.documents:,}, "
            "so nothing was changed; if they are whole, add `replace=True`."
        )


def _hashes(made: ShardRows) -> shard_files.Columns:
    return {"hash": [(row.input_hash or b"").hex() for row in made.rows]}


@dataclass
class _EncodeJob:
    target: Output
    documents: StagedDocuments
    model: EmbeddingModel
    recipe: Recipe
    progress: Progress

    def __post_init__(self) -> None:
        self._lookup = OutputLookup(self.target.work)
        self._index = FolderReader(self.documents.index) if self.documents.index else None

    def run(self, options: ComputeOptions) -> EncodeReport:
        target, documents, model, recipe = self.target, self.documents, self.model, self.recipe
        reusable = self._reusable_outputs(options.precision)
        if reusable:  # This machine may differ from the one that made them.
            options = options.at_least(reusable[0][1].precision)
        with closing(self._lookup), start_workers(model, options) as workers:
            new = self._start(reusable, workers, self._is_verified(reusable, options.precision))
            resumed = new.documents

            def report(done: float) -> None:
                self.progress("Embedding", done, documents.size - resumed)

            splitter, pool = model.splitter(), not recipe.passages
            stream = PassageStream(
                splitter, new.hash_prefix, recipe.truncate, pool, splitter.blank()
            )
            find, write = partial(self._find, new), partial(self._write, new, workers)
            counts = ShardJob({TextPart: Modality(stream, workers)}, find, write, report).run(
                (number, [TextPart(title, text, outline)])
                for number, title, text, outline in documents.texts(after=resumed)
            )
        target.publish(new, (omission._asdict() for omission in documents.omissions))
        close_like_folder(target.folder)
        warn_of_unread(counts, model.max_tokens, "whose vectors mean little")
        totals = asdict(counts) | {"documents": documents.size, "skipped": len(documents.omissions)}
        return EncodeReport(str(target.folder), new.model, rows=new.rows, resumed=resumed, **totals)

    def _reusable_outputs(self, precision: str) -> list[tuple[Path, Manifest]]:
        """The unfinished and the old output, if their rows can be part of the new one."""
        target, recipe = self.target, self.recipe
        return [
            (folder, earlier)
            for folder, earlier in [(target.work, target.unfinished), (target.folder, target.old)]
            if earlier
            and (earlier.recipe.fingerprint, earlier.recipe.fast)
            == (recipe.fingerprint, recipe.fast)
            and (
                not is_explicit(precision)
                or (earlier.is_verified and earlier.precision == precision)
            )
        ]

    def _is_verified(self, reusable: list[tuple[Path, Manifest]], precision: str) -> bool:
        """Unless a precision is named, unverified vectors are reused, and the output says so."""
        if reusable:
            return reusable[0][1].is_verified
        sets = self._index.read(lambda snapshot: snapshot.serving_sets) if self._index else []
        return is_explicit(precision) or all(
            found.settings.verified_precision
            for found in sets
            if found.settings.fingerprint == self.recipe.fingerprint
        )

    def _start(
        self, reusable: list[tuple[Path, Manifest]], workers: Workers, is_verified: bool
    ) -> Manifest:
        """The new output's manifest, with what can be kept of an unfinished run."""
        target, name = self.target, self.model.name
        revision = None if is_folder(name) or is_trained(name) else self.model.folder.name
        generation = target.old.generation + 1 if target.old else 1
        new = Manifest(
            name, revision, self.recipe, workers.precision, workers.dimensions, generation
        )
        new.computed_in, new.backend = [] if is_verified else None, self.model.backend
        for folder, earlier in reusable:
            if earlier.hash_prefix != new.hash_prefix:
                continue
            are_whole = self._lookup.add(folder, earlier, earlier.shards)
            self._lookup.add(folder, earlier, earlier.spares)
            new.add_precisions(earlier.computed_in or ())
            if earlier is target.unfinished:
                if (earlier.recipe, earlier.generation) == (new.recipe, generation):
                    new.shards = list(self._unchanged_shards(earlier.shards, are_whole))
                if new.shards:  # They keep their hashes.
                    new.backend = backend_of(earlier, self.model)
                new.spares = earlier.spares + earlier.shards[len(new.shards) :]
            else:
                warn_of_other_backend(folder, earlier, self.model)
        return new

    def _unchanged_shards(
        self, shards: list[OutputShard], are_whole: list[bool]
    ) -> Iterator[OutputShard]:
        """Those before the first that is damaged, or whose documents have changed."""
        done = 0
        for shard, is_whole in zip(shards, are_whole, strict=True):
            first, done = done + 1, done + shard.documents
            if not is_whole or shard.digest != self.documents.digest(first, done):
                return
            yield shard

    def _find(self, new: Manifest, hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        found = self._lookup.find(hashes)
        if self._index and (rest := [key for key in hashes if key not in found]):
            stored = self._index.read(lambda snapshot: snapshot.find_vectors(rest))
            new.add_precisions([new.precision] if stored else [])
            found |= stored
        return found

    def _write(self, new: Manifest, workers: Workers, commit: ShardCommit) -> None:
        new.add_precisions(workers.computed_in.copy())
        entries = [self._add_shard(new, commit.finished)] if commit.finished else []
        if unfinished := commit.unfinished:
            entries.append(self.target.add_unfinished(new, _hashes(unfinished), unfinished.vectors))
        self.target.commit(new)
        close_like_folder(self.target.folder)
        if not commit.is_stopping:
            self._lookup.add(self.target.work, new, entries)

    def _add_shard(self, new: Manifest, finished: ShardRows) -> OutputShard:
        rows, vectors = finished
        first, last = rows[0].document, rows[-1].document
        facts = self.documents.facts(first, last)
        ids, titles, metadata = map(
            list, zip(*(facts[row.document - first] for row in rows), strict=True)
        )
        columns: shard_files.Columns = {"id": ids}
        if new.recipe.passages:
            columns |= {"start": [row.start for row in rows], "end": [row.end for row in rows]}
        if new.recipe.parquet:
            columns |= {"title": titles, "metadata": metadata}
        digest = self.documents.digest(first, last)
        return self.target.add_shard(new, columns | _hashes(finished), vectors, len(facts), digest)
