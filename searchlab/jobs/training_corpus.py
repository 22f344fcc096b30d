"""The text that a model trains on. It comes from an index, made for the purpose if need be."""

import glob
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Longs
from searchlab.errors import UsageError
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.jobs.update_index import UpdateOptions, update
from searchlab.progress import silent
from searchlab.search.retrieval import search_many
from searchlab.store.catalog import CATALOG
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.training.data.token_store import Text
from searchlab.training.train_request import TrainRequest
from searchlab.training.workspace import Workspace

_PAGE = 256


class IndexCorpus:
    def __init__(self, folder: Path) -> None:
        self._reader = FolderReader(folder)
        self.analyzer = self._reader.read(lambda snapshot: snapshot.analyzer)

    def texts(self) -> Iterator[Text]:
        """In the order of their ids, so that an index's history does not change the model."""
        numbers = self._reader.read(_text_numbers)
        for start in range(0, len(numbers), _PAGE):
            page = self._reader.read(
                partial(FolderSnapshot.documents, numbers=numbers[start:][:_PAGE])
            )
            yield from ((document.id, document.title, document.text) for document in page)

    def search(self, queries: Sequence[str], k: int) -> list[list[str]]:
        found = self._reader.read(lambda snapshot: search_many(snapshot, queries, k, "bm25", None))
        return [ranking.ids for ranking in found]


def _text_numbers(snapshot: FolderSnapshot) -> Longs:
    numbers = np.array(snapshot.summary.numbers)
    return numbers[~np.isin(numbers, snapshot.textless_numbers)]


def open_corpus(
    workspace: Workspace, request: TrainRequest, name: str, data: Sequence[str]
) -> IndexCorpus:
    """The index that the data names, or a new one of it in the workspace's folder `name`."""
    if any(Path(path, CATALOG).exists() for path in data):
        if len(data) > 1:
            raise UsageError("An index must be the only data.")
        return IndexCorpus(Path(data[0]))

    def build(folder: Path) -> None:
        # Judgments need the ids that `index` gives. Without them, unrelated files may share ids.
        for number, paths in enumerate([data] if request.qrels else zip(data)):
            reading: Any = {"id_prefix": f"{number}/"} if number else {}
            reading |= {"text_fields": request.source_fields} | request.reading
            for path in filter(workspace.folder.is_relative_to, paths):  # The model is no data.
                output = glob.escape(str(workspace.folder.relative_to(path)))
                reading["exclude"] = [*ReaderOptions().updated(reading).exclude, f"/{output}/"]
            update(folder, paths, UpdateOptions(None, None, None, False, (), reading), silent)

    return IndexCorpus(workspace.prepared(name, build))
