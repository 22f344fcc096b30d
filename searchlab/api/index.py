"""The public Index. Each method imports what it needs, so a search loads no model code."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from searchlab.api import searching
from searchlab.api.describing import IndexInfo, describe
from searchlab.api.progress import Progress, silent
from searchlab.api.searching import Hit
from searchlab.errors import UsageError
from searchlab.evaluation.runs import Ranking
from searchlab.ingest.judgments import as_judgments, read_judgments
from searchlab.ingest.queries import as_queries, read_queries
from searchlab.store.catalog import explained, open_catalog
from searchlab.store.location import index_folder
from searchlab.store.snapshot import Reader

if TYPE_CHECKING:
    from searchlab.api.embedding import EmbedReport
    from searchlab.api.indexing import Input
    from searchlab.evaluation.comparison import Comparison
    from searchlab.store.writer import Changes

FilePath = str | os.PathLike[str]


class Index:
    """A searchable collection in a folder.

    Each call sees the latest commit, whole. Threads may share an Index, and it needs no closing.
    """

    def __init__(self, path: FilePath) -> None:
        """Name an index that need not exist yet: the first `update` creates it.

        A string with no slash means `indexes/NAME`, as on the command line.
        """
        self.path: Path = index_folder(path)
        self._reader = Reader(self.path)

    @classmethod
    def open(cls, path: FilePath) -> Index:
        """An index that must exist."""
        index = cls(path)
        with explained(index.path):
            open_catalog(index.path).close()
        return index

    def update(
        self,
        *sources: Input,
        language: str | None = None,
        stemmer: str | None = None,
        stopwords: FilePath | None = None,
        encoding: str | None = None,
        id_prefix: str | None = None,
        prune: bool = False,
        progress: Progress = silent,
    ) -> Changes:
        """Add new documents, replace changed ones and drop those that have gone, all or none.

        A source is the path of a JSON Lines file, or any iterable of mappings like its lines; only
        files drop documents. With no source, it refreshes all the index's files, and its vectors.
        An option that is None stays as it was.
        """
        from searchlab.api.indexing import UpdateOptions, update

        options = UpdateOptions(language, stemmer, stopwords, encoding, id_prefix, prune)
        changes = update(self.path, sources, options, progress)
        for vectors in () if sources else self.info().vectors:
            if vectors.missing:
                self.embed(vectors.model, progress=progress)
        return changes

    def delete(self, *ids: str, sources: Sequence[FilePath] = ()) -> int:
        """Delete documents by id, and whole sources, all or none. Returns how many went."""
        from searchlab.api.upkeep import delete

        if isinstance(sources, str) or not all(isinstance(key, str) for key in ids):
            raise UsageError("delete takes each id as a string of its own, and a list of sources.")
        return delete(self.path, ids, sources)

    def compact(self) -> None:
        """Give back the space of deleted and replaced documents."""
        from searchlab.api.upkeep import compact

        compact(self.path)

    def embed(
        self,
        model: FilePath | None = None,
        *,
        truncate: bool | None = None,
        replace: bool = False,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        progress: Progress = silent,
    ) -> EmbedReport:
        """Store vectors for the documents that lack them.

        `model` and `truncate` default to what the index was embedded with before, and at first to
        `minilm` and False. Changing `truncate`, or the model's files, needs `replace`.
        """
        from searchlab.api.embedding import EmbedOptions, embed

        name = str(Path(model).absolute()) if isinstance(model, os.PathLike) else model
        streams = searching.thread_count(threads)
        options = EmbedOptions(name, truncate, replace, device, precision, streams)
        return embed(self.path, self._reader, options, progress)

    def search(self, query: str, k: int = 10, ranker: str | None = None) -> list[Hit]:
        """The best k documents. The default ranker is `rerank`, or without vectors `tfidf`."""
        return self._reader.read(lambda snapshot: searching.search(snapshot, query, k, ranker))

    def search_many(
        self,
        queries: Iterable[str],
        k: int = 10,
        ranker: str | None = None,
        threads: int | None = None,
    ) -> list[Ranking]:
        """Ids and scores for each query, in order. It reads no text, and uses every core."""
        if isinstance(queries, str | Mapping):
            raise UsageError("search_many takes a list of queries; `run` takes them by id.")
        texts = list(queries)
        return self._reader.read(
            lambda snapshot: searching.search_many(snapshot, texts, k, ranker, threads)
        )

    def run(
        self,
        queries: FilePath | Mapping[str, str],
        k: int = 1000,
        ranker: str | None = None,
        threads: int | None = None,
        *,
        encoding: str | None = None,
    ) -> dict[str, Ranking]:
        """Each query's ranking by its id. `queries` is a file, or texts by their ids."""
        texts = _queries(queries, encoding)
        return dict(zip(texts, self.search_many(texts.values(), k, ranker, threads), strict=True))

    def compare(
        self,
        queries: FilePath | Mapping[str, str],
        qrels: FilePath | Mapping[str, Mapping[str, int]],
        rankers: Sequence[str] = (),
        *,
        encoding: str | None = None,
        progress: Progress = silent,
    ) -> Comparison:
        """Measure rankers against judgments: a file, or grades by query id and document id.

        The default rankers are `tfidf` and `bm25`, and with vectors `dense` and `rerank` too.
        """
        from searchlab.api.comparing import compare

        texts = _queries(queries, encoding)
        if isinstance(qrels, str | os.PathLike):
            judgments = read_judgments(Path(qrels), encoding)
        else:
            judgments = as_judgments(qrels)
        specs = [rankers] if isinstance(rankers, str) else rankers
        return self._reader.read(
            lambda snapshot: compare(snapshot, texts, judgments, specs, progress)
        )

    def info(self) -> IndexInfo:
        return self._reader.read(describe)

    def analyze(self, text: str) -> list[str]:
        """The terms by which this index knows a text."""
        return self._reader.read(lambda snapshot: snapshot.analyzer(text))

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"


def _queries(queries: FilePath | Mapping[str, str], encoding: str | None) -> Mapping[str, str]:
    if isinstance(queries, str | os.PathLike):
        return read_queries(Path(queries), encoding)
    return as_queries(queries)
