"""The job behind `index ADDRESS LOCAL_INDEX`: make a cluster's index hold what a local one does.

The sources come along as they are, so a later update refreshes from the original files.
"""

import json
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn, cast

from searchlab.analysis.analyzer import Analyzer
from searchlab.cluster.reader import ClusterReader
from searchlab.cluster.writing.store import ClusterStore
from searchlab.cluster.writing.writer import ClusterWriter
from searchlab.errors import InputError, SearchlabError
from searchlab.ingest.documents import DocumentBatch, SourceDocument
from searchlab.ingest.formats import IMAGE_FORMATS
from searchlab.ingest.sources import STREAM
from searchlab.jobs.maintain import set_default_ranker
from searchlab.jobs.refresh_source import TooManyGoneError
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.store.block_writer import batches
from searchlab.store.document_writer import Changes, Deletion
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.index_store import IndexStore, IndexWriter
from searchlab.store.location import index_name
from searchlab.store.source_tables import SourceFile, StoredSource

log = logging.getLogger(__name__)


def copy_index(
    folder: Path,
    store: IndexStore,
    prepare: Callable[[IndexWriter, Analyzer], None],
    prune: bool,
    progress: Progress,
) -> Changes:
    def copy(local: FolderSnapshot) -> tuple[Changes, str | None]:
        with cast(ClusterStore, store).writer(create=True) as writer:
            prepare(writer, local.analyzer)
            writer.copied_index = local
            _Copy(local, writer, progress).run(prune)
        spec = local.saved_ranker
        return writer.changes, None if spec == writer.settings.default_ranker else spec

    changes, spec = FolderReader(folder).read(copy)
    try:
        if spec:
            set_default_ranker(store.folder, ClusterReader(store.folder), spec)
    except SearchlabError as error:
        log.warning("The default ranker, %s, is not copied. %s", spec, error)
    return changes


class _Copied(NamedTuple):
    """What the last copy brought, so that this one can tell it from the cluster's own."""

    sources: list[str]  # their paths
    deleted: list[str]  # ids


class _Copy:
    def __init__(self, local: FolderSnapshot, writer: ClusterWriter, progress: Progress) -> None:
        self._local, self._writer, self._progress = local, writer, progress
        self._name = index_name(local.folder)
        self._note = f"copy of {json.dumps(str(local.folder))}"
        self._earlier = _Copied(*writer.note(self._note) or ([], []))
        self._unread: list[tuple[SourceFile, SourceFile]] = []  # each local file, and its copy
        self._copies: dict[int, int] = {}  # the files' numbers, by their local ones
        self._complete: list[int] = []  # files that must keep only the documents that they get
        self._gone: list[int] = []
        self._done = 0

    def run(self, prune: bool) -> None:
        writer, tables = self._writer, self._writer.sources
        deletions = {row[0]: Deletion(*row[1:]) for row in self._local.deletions()}
        for key in (writer.deletions.keys() & self._earlier.deleted) - deletions.keys():
            tables.read_again(writer.deletions[key].file)
            writer.restore(key)
        known = {source.path: source for source in tables.all()}
        sources = list(filter(self._has_text, self._local.sources.all()))
        paths = [source.path for source in sources]
        involved = known.keys() & {*paths, *self._earlier.sources} - {STREAM}
        size = sum(tables.count_documents(known[path]) for path in involved)
        dropped = [known[path] for path in involved.difference(paths)]
        self._gone += [file.number for source in dropped for file in tables.files(source).values()]
        for source in sources:
            self._survey(source, known.get(source.path))
        writer.open_files.update(self._gone)
        for local_file, file in self._unread:
            writer.put(file, self._batches(local_file, file), _refuse)
        self._delete(deletions)
        self._drop_unmet(size, prune)
        for source in dropped:
            tables.forget(source)
        writer.set_note(self._note, _Copied(paths, list(deletions)))
        self._report_left_behind()

    def _has_text(self, source: StoredSource) -> bool:
        itself = self._local.sources.named_files(source, [""]).get("")
        return not (itself and itself.format in IMAGE_FORMATS)

    def _survey(self, local: StoredSource, old: StoredSource | None) -> None:
        writer, tables = self._writer, self._writer.sources
        options = local.options.updated({"images": False, "videos": False})
        source = tables.save(local._replace(number=old.number if old else 0, options=options))
        tables.save_memory(source, self._local.sources.memory(local))
        unseen = tables.files(source)
        for name, local_file in self._local.sources.files(local).items():
            if local_file.format in IMAGE_FORMATS:
                continue
            old_file = unseen.pop(name, None)
            file = local_file._replace(
                number=old_file.number if old_file else 0,
                source=source.number,
                is_current=local_file.is_current and self._is_well_read(local_file),
            )
            is_alike = source == old and file == old_file and file.is_current
            if is_alike and tables.count_in(file) == self._local.sources.count_in(local_file):
                writer.keep(file)
            else:
                self._unread.append((local_file, file := tables.save_file(file)))
                writer.open_files.add(file.number)
                self._complete += [file.number] * (source.path != STREAM)
            self._copies[local_file.number] = file.number
        if source.path != STREAM:
            self._gone += [file.number for file in unseen.values()]

    def _is_well_read(self, file: SourceFile) -> bool:
        """As in the migrations: format 1 misread some files, and format 2 found no sections."""
        return self._local.format >= (3 if file.layout else 2)

    def _batches(self, local_file: SourceFile, file: SourceFile) -> Iterator[DocumentBatch]:
        """A document that was deleted on the cluster stays out, as it would from its file."""
        writer = self._writer
        for batch in batches(self._local.documents_of(local_file)):
            self._done += len(batch)
            self._progress("Reading", self._done, None)
            documents = (SourceDocument(*one[2:6], self._name, 1, one.outline) for one in batch)
            if kept := [
                one
                for one in documents
                if one.id not in writer.deletions or not writer.keeps_out(one, file, False)
            ]:
                yield DocumentBatch.of(kept)

    def _delete(self, deletions: dict[str, Deletion]) -> None:
        """A document of that id from one of the cluster's own sources stays."""
        writer, copies = self._writer, {*self._copies.values(), *self._gone}
        found = writer.locate(list(deletions))
        writer.remove([number for number, file in found.values() if file in copies])
        for key, deletion in deletions.items():
            if key not in found or found[key][1] in copies:
                writer.save_deletion(
                    key, deletion._replace(file=self._copies.get(deletion.file, 0))
                )

    def _drop_unmet(self, size: int, prune: bool) -> None:
        gone = self._writer.unmet(*self._complete, *self._gone)
        if 2 * len(gone) > size and not prune:
            raise TooManyGoneError(
                f"{self._name} lacks {len(gone):,} of the {size:,} documents that the cluster has "
                "from its sources, so nothing was changed; add `prune=True` to drop them."
            )
        self._writer.remove(gone)
        self._writer.sources.forget_files(self._gone)

    def _report_left_behind(self) -> None:
        local, left = self._local, []
        if count := len(local.numbers_with_images):
            self._writer.changes.skipped += count
            left.append(plural(count, "picture or video", "pictures and videos"))
        left += [f"the labels in {field!r}" for field in local.labels.annotators]
        left += ["its queries and grades, which `judgments` moves"] * local.grades.exist()
        if left:
            log.warning("Not copied from %s: %s.", self._name, "; ".join(left))


def _refuse(error: InputError, _: str | None) -> NoReturn:
    raise error
