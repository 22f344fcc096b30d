"""The public Index. Each method imports what it needs, so a search loads no model code."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from searchlab.checkpoints.names import given_name
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.runs import Ranking
from searchlab.files import expand_home
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.jobs.index_info import IndexInfo, describe
from searchlab.progress import Progress, silent
from searchlab.search import retrieval
from searchlab.search.hits import Document, Hit, thumbnail, whole_document
from searchlab.search.search_request import Request, suggest
from searchlab.store.catalog import CATALOG, explained, open_to_read
from searchlab.store.location import index_folder
from searchlab.store.snapshot import Reader
from searchlab.store.sources import list_sources

if TYPE_CHECKING:
    from searchlab.evaluation.results import Comparison
    from searchlab.jobs.annotate_index import AnnotateReport
    from searchlab.jobs.check_index import CheckReport
    from searchlab.jobs.embed_index import EmbedReport
    from searchlab.jobs.judge import Judging
    from searchlab.jobs.preview_update import Preview
    from searchlab.jobs.refresh_source import Input
    from searchlab.search.answers import Answer
    from searchlab.store.writer import Changes

log = logging.getLogger(__name__)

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
            open_to_read(index.path).close()
        return index

    def update(
        self,
        *sources: Input,
        language: str | None = None,
        stemmer: str | None = None,
        stopwords: FilePath | None = None,
        prune: bool = False,
        restore: Sequence[str] = (),
        progress: Progress = silent,
        **reading: Unpack[ReaderArguments],
    ) -> Changes:
        """Add new documents, replace changed ones and drop those that have gone, all or none.

        A source is the path of a file or a folder, or any iterable of mappings, which never drops
        a document. With no source, it refreshes all the index's sources, vectors and labels.
        An option that is None stays as it was. `restore` has ids that `delete` is to forget.
        """
        from searchlab.jobs.update_index import UpdateOptions, update

        restored = [restore] if isinstance(restore, str) else restore
        options = UpdateOptions(language, stemmer, stopwords, prune, restored, reading)
        changes = update(self.path, sources, options, progress)
        if sources:
            return changes
        facts = self.info()
        for vectors in facts.vectors:
            if vectors.missing:
                self.embed(vectors.model, progress=progress)
        for annotation in facts.annotations:
            try:
                if annotation.missing:
                    self.annotate(field=annotation.field, progress=progress)
            except SearchlabError as error:  # The documents are in, and searches need no labels.
                log.warning("`annotate` did not fill the field %r. %s", annotation.field, error)
        return changes

    def preview(self, *sources: FilePath, **reading: Unpack[ReaderArguments]) -> Preview:
        """The files that `update` would read and skip. It writes nothing."""
        from searchlab.jobs.preview_update import preview

        known = []
        if not sources or (self.path / CATALOG).exists():
            known = self._reader.read(lambda snapshot: list_sources(snapshot.connection))
        return preview(known, sources, reading)

    def delete(self, *ids: str, sources: Sequence[FilePath] = ()) -> int:
        """Delete documents by id, and whole sources, all or none. Returns how many went.

        Their text is erased from the folder, and a file does not bring it back unchanged.
        """
        from searchlab.jobs.maintain import delete

        if isinstance(sources, str) or not all(isinstance(key, str) for key in ids):
            raise UsageError("delete takes each id as a string of its own, and a list of sources.")
        return delete(self.path, self._reader, ids, sources)

    def compact(self) -> None:
        """Give back the space of deleted and replaced documents."""
        from searchlab.jobs.maintain import compact

        compact(self.path, self._reader)

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify every file and document by its checksum, and with `repair` mend what can be."""
        from searchlab.jobs.check_index import check

        return check(self.path, repair)

    def embed(
        self,
        model: FilePath | None = None,
        *,
        picture_model: FilePath | None = None,
        train: str | None = None,
        minutes: float | None = None,
        steps: int | None = None,
        seed: int = 0,
        truncate: bool | None = None,
        fast: bool | None = None,
        replace: bool = False,
        vectors_from: FilePath | None = None,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        ray: str | None = None,
        progress: Progress = silent,
    ) -> EmbedReport:
        """Store vectors for the documents that lack them.

        `model`, `truncate` and `fast` default to what the index was embedded with before, and at
        first to `minilm` and False. Changing a flag, or the model's files, needs `replace`.
        `vectors_from` is a folder that `encode` wrote, whose passages are not embedded again.
        `train` first trains a retriever of that architecture on the documents, and keeps it here.
        `picture_model` is the ViT classifier that looks at pictures, unless `model` is a CLIP.
        """
        from searchlab.encoders.workers import Machines
        from searchlab.jobs.embed_index import EmbedOptions, embed
        from searchlab.jobs.trained_models import Training

        name = str(Path(model).absolute()) if isinstance(model, os.PathLike) else model
        machines = Machines(device, precision, retrieval.thread_count(threads), ray)
        imported = None if vectors_from is None else expand_home(vectors_from)
        if train and imported:
            raise UsageError("Give --train or --from, not both.")
        if (model and train) or (not train and (minutes, steps, seed) != (None, None, 0)):
            raise UsageError("--minutes, --steps and --seed go with --train, and --model does not.")
        training = Training(train, minutes, steps, seed, device) if train else None
        vit = given_name(picture_model) if picture_model else None
        options = EmbedOptions(name, truncate, replace, fast, machines, training, imported, vit)
        return embed(self.path, self._reader, options, progress)

    def annotate(
        self,
        model: FilePath | None = None,
        *,
        field: str,
        device: str = "auto",
        progress: Progress = silent,
    ) -> AnnotateReport:
        """Store a classifier's label of each document in `field`, for filters and hits' metadata.

        `model` defaults to the one that filled the field before.
        """
        from searchlab.jobs.annotate_index import annotate

        name = None if model is None else given_name(model)
        return annotate(self.path, self._reader, name, field, device, progress)

    def drop_annotation(self, field: str) -> None:
        from searchlab.jobs.maintain import drop_annotation

        drop_annotation(self.path, field)

    def search(
        self,
        query: str = "",
        k: int = 10,
        ranker: str | None = None,
        *,
        where: str | None = None,
        syntax: bool = False,
        like: str | None = None,
        image: FilePath | bytes | None = None,
        passages: bool = False,
        explain: bool = False,
    ) -> list[Hit]:
        """The best k documents. The ranker defaults to a saved one, `rerank`, or else `tfidf`.

        "Quoted words" are a phrase, and `syntax` adds operators. `like` takes a document's id in
        place of the query, and `image` a picture's file or its content. With `passages`, the hits
        are passages, each whole in its `snippet`.
        """
        request = Request(query, where, syntax, like, image)
        return self._reader.read(
            lambda snapshot: retrieval.search(snapshot, request, k, ranker, passages, explain)
        )

    def ask(
        self,
        question: str,
        k: int = 5,
        ranker: str | None = None,
        *,
        model: FilePath | None = None,
        where: str | None = None,
        min_score: float | None = None,
        device: str = "auto",
    ) -> Answer | None:
        """The words that best answer the question in the k best passages, or None if none do."""
        from searchlab.search.answers import Question, ask

        asked = Question(question, where, given_name(model) if model else None, min_score, device)
        return self._reader.read(lambda snapshot: ask(snapshot, asked, k, ranker))

    def suggest(self, query: str) -> str | None:
        """The query with near words in place of those that no document has, if there are any."""
        return self._reader.read(lambda snapshot: suggest(snapshot, query))

    def document(self, id: str) -> Document:
        return self._reader.read(lambda snapshot: whole_document(snapshot, id))

    def thumbnail(self, id: str, size: int = 320) -> bytes:
        """A picture as an upright JPEG with no metadata, and at most `size` pixels on a side.

        It is made from the picture's file, which must still be the one that was indexed.
        """
        return self._reader.read(lambda snapshot: thumbnail(snapshot, id, size))

    def search_many(
        self,
        queries: Iterable[str],
        k: int = 10,
        ranker: str | None = None,
        threads: int | None = None,
        *,
        where: str | None = None,
    ) -> list[Ranking]:
        """Ids and scores for each query, in order. It makes no snippets, and uses every core."""
        if isinstance(queries, str | Mapping):
            raise UsageError("search_many takes a list of queries; `run` takes them by id.")
        texts = list(queries)
        return self._reader.read(
            lambda snapshot: retrieval.search_many(snapshot, texts, k, ranker, threads, where)
        )

    def run(
        self,
        queries: FilePath | Mapping[str, str],
        k: int = 1000,
        ranker: str | None = None,
        threads: int | None = None,
        *,
        where: str | None = None,
        query_fields: Sequence[str] = (),
        encoding: str | None = None,
    ) -> dict[str, Ranking]:
        """Each query's ranking by its id. `queries` is a file, or texts by their ids."""
        texts = _queries(queries, encoding, query_fields)
        rankings = self.search_many(texts.values(), k, ranker, threads, where=where)
        return dict(zip(texts, rankings, strict=True))

    def compare(
        self,
        queries: FilePath | Mapping[str, str] | None = None,
        qrels: FilePath | Mapping[str, Mapping[str, int]] | None = None,
        rankers: Sequence[FilePath] = (),
        *,
        metrics: Sequence[str] = (),
        tune: bool = False,
        against_default: bool = False,
        query_fields: Sequence[str] = (),
        encoding: str | None = None,
        progress: Progress = silent,
    ) -> Comparison:
        """Measure rankers against judgments: a file, or grades by query id and document id.

        A ranker is a spec, or the `Path` of a TREC run. The first is the baseline, and the first
        metric is the one that is tested. The default rankers are `tfidf` and `bm25`, and with
        vectors `dense`, `rerank` and `hybrid` too. Without judgments, it measures their agreement.
        Without queries either, it uses those of `judging`, and their grades. With
        `against_default`, the result's `promotion` says if one clearly beats the index's default.
        """
        from searchlab.ingest.qrels import as_judgments, read_judgments
        from searchlab.jobs.compare_rankers import Contest, compare, compare_by_grades

        if queries is None and qrels is not None:
            raise UsageError("Judgments need their queries; give both, or neither for the stored.")
        texts = {} if queries is None else _queries(queries, encoding, query_fields)
        judgments = None
        if isinstance(qrels, str | os.PathLike):
            judgments = read_judgments(qrels, encoding)
        elif qrels is not None:
            judgments = as_judgments(qrels)
        entrants = [rankers] if isinstance(rankers, str | os.PathLike) else list(rankers)
        if not all(isinstance(own, str | os.PathLike) for own in entrants):
            raise UsageError("A ranker is a spec, or the Path of a run file.")
        names = [metrics] if isinstance(metrics, str) else metrics
        contest = Contest(texts, judgments, entrants, names, tune, encoding, against_default)
        job = compare_by_grades if queries is None else compare
        return self._reader.read(lambda snapshot: job(snapshot, contest, progress))

    @cached_property
    def judging(self) -> Judging:
        """The queries that this index keeps, and the grading of their hits."""
        from searchlab.jobs.judge import Judging

        return Judging(self.path, self._reader)

    def set_default_ranker(self, ranker: str | None) -> None:
        """What a search uses when it names no ranker. None goes back to `rerank` or `tfidf`."""
        from searchlab.jobs.maintain import set_default_ranker

        set_default_ranker(self.path, self._reader, ranker)

    def info(self) -> IndexInfo:
        return self._reader.read(describe)

    def analyze(self, text: str) -> list[str]:
        """The terms by which this index knows a text."""
        return self._reader.read(lambda snapshot: snapshot.analyzer(text))

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"


def _queries(
    queries: FilePath | Mapping[str, str], encoding: str | None, fields: Sequence[str]
) -> Mapping[str, str]:
    from searchlab.ingest.queries import as_queries, read_queries

    if isinstance(queries, str | os.PathLike):
        return read_queries(queries, encoding, [fields] if isinstance(fields, str) else fields)
    return as_queries(queries)
