"""The public Index. Each method imports what it needs, so a search loads no model code."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypedDict, TypeVar, TypeVarTuple, Unpack, cast

from searchlab.checkpoints.names import full_name, short_name
from searchlab.cluster.client.address import parse_address
from searchlab.devices import names_a_card, searching_on
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import is_address
from searchlab.ingest.frames import Frame, is_frame, text_list
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.progress import Progress, silent
from searchlab.store.access import is_public
from searchlab.store.folder_reader import FolderReader
from searchlab.store.location import (
    cluster_address,
    cluster_folder,
    index_folder,
    index_name,
    needless_options,
    refusal,
)
from searchlab.store.snapshot import Snapshot
from searchlab.store.snapshot_reader import SnapshotReader
from searchlab.terrier.operators import Transforming

if TYPE_CHECKING:
    from threading import Event

    from searchlab.cluster.reader import ClusterReader
    from searchlab.evaluation.results import Comparison
    from searchlab.evaluation.runs import Ranking, Run
    from searchlab.ingest.sources.source import Input
    from searchlab.jobs.annotate_index import AnnotateReport
    from searchlab.jobs.check_index import CheckReport
    from searchlab.jobs.embed_index import EmbedReport
    from searchlab.jobs.embed_plan import EmbedRequest
    from searchlab.jobs.index_info import IndexInfo
    from searchlab.jobs.judge import Judging
    from searchlab.jobs.preview_update import Preview
    from searchlab.model import Model
    from searchlab.search.answers import Answer
    from searchlab.search.document_view import DocumentView
    from searchlab.search.facets import Facet
    from searchlab.search.hits import Document, Hit, HitList
    from searchlab.search.search_request import Notice, QueryImage, SearchOptions
    from searchlab.store.document_writer import Changes

log = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]
# A spec, a function, a run (a Path, a mapping or a data frame), an Index or a transformer.
RankerLike = Any
Stages = Mapping[str, RankerLike] | None
Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_SHORT_BATCH = 64  # queries


class ForeignArguments(TypedDict, total=False):
    """How to search a cluster's index that searchlab did not make."""

    text_fields: Sequence[str]
    title_field: str | None
    id_field: str | None
    query_template: FilePath | Mapping[str, Any] | None


class Index(Transforming):
    """A searchable collection in a folder, or on an OpenSearch cluster.

    Each call sees the latest commit, whole. Threads may share an Index, and it needs no closing.
    """

    def __init__(
        self, path: FilePath, *, device: str = "auto", **foreign: Unpack[ForeignArguments]
    ) -> None:
        """Name an index that need not exist yet: the first `update` creates it.

        A string with no slash means `indexes/NAME`, as on the command line, and
        `opensearch+https://HOST:9200/NAME` a cluster's index. `device` is where its models run:
        under `auto`, queries and candidates are embedded on the CPU. A cluster's index that
        searchlab did not make needs `text_fields`, and is only read.
        """
        if unknown := sorted(foreign.keys() - ForeignArguments.__optional_keys__):
            raise TypeError(f"Index() got an unexpected keyword argument {unknown[0]!r}")
        self._reader = _open_reader(path, _checked_device(device), foreign)
        self.path: Path = self._reader.folder
        self._snapshot: Snapshot | None = None  # the one that `pinned` holds

    @classmethod
    def open(
        cls, path: FilePath, *, device: str = "auto", **foreign: Unpack[ForeignArguments]
    ) -> Index:
        """An index that must exist."""
        index = cls(path, device=device, **foreign)
        index._reader.require_index()
        return index

    def update(
        self,
        *sources: Input,
        language: str | None = None,
        stemmer: str | None = None,
        stopwords: FilePath | None = None,
        prune: bool = False,
        restore: Sequence[str] = (),
        shards: int | None = None,
        replicas: int | None = None,
        progress: Progress = silent,
        **reading: Unpack[ReaderArguments],
    ) -> Changes:
        """Add new documents, replace changed ones and drop those that have gone, all or none.

        A source is the path of a file or a folder, the URL of a site, or else records, which never
        drop a document: a data frame, an Index, or any iterable of mappings. With no source, it
        refreshes all sources, vectors and labels.
        An option that is None stays as it was. `restore` lets deleted ids be indexed again.
        `shards` and `replicas` are for a cluster, where a local index is a source too.
        """
        from searchlab.jobs.open_store import open_store
        from searchlab.jobs.update_index import UpdateOptions, update

        options = UpdateOptions(
            language, stemmer, stopwords, prune, _listed(restore), reading, shards, replicas
        )
        changes = update(self.path, sources, options, progress)
        if not sources and open_store(self.path).has_vectors_or_labels():
            self._fill_in_vectors_and_labels(progress)
        return changes

    def watch(
        self,
        *sources: Input,
        language: str | None = None,
        stemmer: str | None = None,
        stopwords: FilePath | None = None,
        prune: bool = False,
        restore: Sequence[str] = (),
        stop: Event | None = None,
        progress: Progress = silent,
        **reading: Unpack[ReaderArguments],
    ) -> Generator[Changes, None, None]:
        """Update the index, and again whenever a file changes, with its vectors and labels.

        It works while it is iterated, and yields each update's counts, until it is closed or `stop`
        is set. With no source, it watches all the index's files and folders.
        """
        from searchlab.jobs.update_index import UpdateOptions
        from searchlab.jobs.watch_index import Watch

        options = UpdateOptions(language, stemmer, stopwords, prune, _listed(restore), reading)
        return Watch(self._local("Watching"), sources, options, stop, progress).run()

    def _fill_in_vectors_and_labels(self, progress: Progress) -> None:
        from searchlab.jobs.embed_plan import EmbedRequest

        facts = self.info()
        for vectors in facts.vectors:
            if vectors.missing:  # `embed` would take a stored address for one that the user gave.
                self._embed(EmbedRequest(model=vectors.model, device=self.device), progress)
        for annotation in facts.annotations:
            try:
                if annotation.missing:
                    self.annotate(field=annotation.field, progress=progress)
            except SearchlabError as error:  # The documents are in, and searches need no labels.
                log.warning("`annotate` did not fill the field %r. %s", annotation.field, error)

    def preview(self, *sources: FilePath, **reading: Unpack[ReaderArguments]) -> Preview:
        """The files that `update` would read and skip. It writes nothing."""
        from searchlab.jobs.preview_update import preview

        return preview(self.path, sources, reading)

    def delete(self, *ids: str, sources: Sequence[FilePath] = ()) -> int:
        """Delete documents by id, and whole sources, all or none. Returns how many went.

        Their text is erased from the folder, and a file does not bring it back unchanged.
        """
        from searchlab.jobs.maintain import delete

        if isinstance(sources, str) or not all(isinstance(key, str) for key in ids):
            raise UsageError("delete takes each id as a string of its own, and a list of sources.")
        return delete(self.path, self._reader, ids, sources)

    def compact(self, *, progress: Progress = silent) -> None:
        """Give back the space of deleted and replaced documents."""
        from searchlab.jobs.maintain import compact

        compact(self.path, self._reader, progress)

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify every file and document by its checksum, and with `repair` mend what can be."""
        from searchlab.jobs.check_index import check

        return check(self._local("Checking").folder, repair)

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
        device: str | None = None,
        precision: str = "auto",
        threads: int | None = None,
        ray: str | None = None,
        progress: Progress = silent,
    ) -> EmbedReport:
        """Store vectors for the documents that lack them.

        `model`, `truncate` and `fast` default to what the index was embedded with before, and at
        first to `minilm` and False. Changing an option, or the model's files, needs `replace`.
        `vectors_from` is a folder that `encode` wrote, whose passages are not embedded again.
        `train` first trains a retriever of that architecture on the documents, and keeps it here.
        `picture_model` is the ViT classifier that looks at pictures, unless `model` is a CLIP.
        """
        from searchlab.jobs.embed_plan import EmbedRequest
        from searchlab.store.endpoint_consent import record_consent

        request = EmbedRequest(
            model=model,
            picture_model=picture_model,
            train=train,
            minutes=minutes,
            steps=steps,
            seed=seed,
            truncate=truncate,
            fast=fast,
            replace=replace,
            vectors_from=vectors_from,
            device=self.device if device is None else device,
            precision=precision,
            threads=threads,
            ray=ray,
            is_device_given=device is not None,
        )
        if model:
            record_consent(self.path, full_name(model))
        return self._embed(request, progress)

    def _embed(self, request: EmbedRequest, progress: Progress) -> EmbedReport:
        from searchlab.jobs.embed_index import embed_index

        if isinstance(self._reader, FolderReader):
            return embed_index(self.path, self._reader, request, progress)
        from searchlab.jobs.embed_cluster import embed_cluster

        return embed_cluster(cast("ClusterReader", self._reader), request, progress)

    def annotate(
        self,
        model: FilePath | None = None,
        *,
        field: str,
        device: str | None = None,
        progress: Progress = silent,
    ) -> AnnotateReport:
        """Store a classifier's label of each document in `field`, for filters and hits' metadata.

        `model` defaults to the one that filled the field before.
        """
        from searchlab.jobs.annotate_index import annotate

        name = None if model is None else full_name(model)
        device = self.device if device is None else device
        return annotate(self.path, self._local("Annotating"), name, field, device, progress)

    def drop_annotation(self, field: str) -> None:
        from searchlab.jobs.maintain import drop_annotation

        drop_annotation(self._local("Annotating").folder, field)

    def search(
        self,
        query: str = "",
        k: int = 10,
        ranker: RankerLike = None,
        *,
        stages: Stages = None,
        where: str | None = None,
        syntax: bool = False,
        like: str | None = None,
        image: QueryImage | None = None,
        passages: bool = False,
        explain: bool = False,
        sort: str | None = None,
        fold: bool = True,
    ) -> list[Hit]:
        """The best k documents. The ranker defaults to a saved one, `rerank`, or else `tfidf`.

        "Quoted words" are a phrase, and `syntax` adds operators. `like` takes a document's id in
        place of the query, and `image` a picture's path, bytes or open file. With `passages`, the
        hits are passages, each whole in its `snippet`. `sort='year:desc'` orders all the documents
        that have a word of the query by that field. `fold` makes one hit of a file's near-copies.
        The ranker may be a function, and its spec may name the functions in `stages`.
        """
        from searchlab.search import retrieval
        from searchlab.search.search_request import SearchRequest

        request = SearchRequest(query, where, syntax, like, image, passages, explain, sort, fold)
        ranker, is_custom = _ranker(ranker, stages)
        return self._read(retrieval.search, request.repeatable(), k, ranker, locked=is_custom)

    def side_by_side(
        self,
        query: str = "",
        k: int = 10,
        rankers: Sequence[str] = (),
        **options: Unpack[SearchOptions],
    ) -> list[HitList]:
        """Each ranker's hits, with how far they moved from the first's. Default: `rankers()`."""
        from searchlab.jobs.default_specs import default_specs
        from searchlab.search import retrieval
        from searchlab.search.search_request import SearchOptions, SearchRequest

        if unknown := sorted(options.keys() - SearchOptions.__optional_keys__):
            raise TypeError(f"side_by_side() got an unexpected keyword argument {unknown[0]!r}")
        request, specs = SearchRequest(query, **options).repeatable(), _listed(rankers)
        return self._read(
            lambda latest: retrieval.side_by_side(
                latest, request, k, specs or default_specs(latest)
            )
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
        device: str | None = None,
    ) -> Answer | None:
        """The words that best answer the question in the k best passages, or None if none do."""
        from searchlab.search.answers import ask
        from searchlab.search.search_request import SearchRequest

        request = SearchRequest(question, where, fold=False, texts_only=True)
        chosen = self.device if device is None else _checked_device(device)

        def answer(snapshot: Snapshot) -> Answer | None:
            with searching_on(chosen):
                return ask(snapshot, request, k, ranker, model, min_score)

        return self._read(answer)

    def notice(self, query: str, *, syntax: bool = False) -> Notice | None:
        """Why no word of the query is in the index, or None if one is."""
        from searchlab.search import search_request

        return self._read(search_request.unmatched, query, syntax)

    def suggest(self, query: str) -> str | None:
        """The query with near words in place of those that no document has, if there are any."""
        from searchlab.search import search_request

        return self._read(search_request.suggest, query)

    def document(self, id: str) -> Document:
        from searchlab.search.hits import whole_document

        return self._read(whole_document, id)

    def view(
        self,
        id: str,
        query: str = "",
        ranker: str | None = None,
        *,
        syntax: bool = False,
        like: str | None = None,
        span: tuple[int, int] | None = None,
        start: int | None = None,
        size: int | None = None,
    ) -> DocumentView:
        """A document with the query's matches, and the passage around a hit's `span`.

        With no span, the passage is around the snippet that the ranker would show. `size` limits
        the text to so many characters, from `start` or else around the passage.
        """
        from searchlab.search.document_view import view
        from searchlab.search.search_request import SearchRequest

        request = SearchRequest(query, syntax=syntax, like=like)
        return self._read(view, id, request, ranker, span, start, size)

    def facets(self, where: str | None = None) -> list[Facet]:
        """The fields with few values, or those that a filter names, and each value's filter."""
        from searchlab.search.facets import facets

        return self._read(facets, where)

    def fields(self) -> dict[str, list[Any]]:
        """Each field that a filter can test, with up to three of its values."""
        from searchlab.search.field_examples import field_examples

        return self._read(field_examples)

    def thumbnail(self, id: str, size: int = 320, seconds: float | None = None) -> bytes:
        """A picture, or a video's frame, as an upright JPEG of at most `size` pixels on a side.

        It has no metadata, and is made from the file, which must still be the one that was indexed.
        """
        from searchlab.search.media import thumbnail

        return self._read(thumbnail, id, size, seconds)

    def open_video(self, id: str) -> BinaryIO:
        """A video's file, if it is still the one that was indexed. The caller closes it."""
        from searchlab.search.media import video_file

        return self._read(video_file, id)()

    def search_many(
        self,
        queries: Iterable[str],
        k: int = 10,
        ranker: RankerLike = None,
        threads: int | None = None,
        *,
        stages: Stages = None,
        where: str | None = None,
    ) -> list[Ranking]:
        """Ids and scores for each query, in order. It makes no snippets, and uses every core."""
        from searchlab.search import retrieval

        if isinstance(queries, str | Mapping) or is_frame(queries):
            raise UsageError("search_many takes a list of queries; `run` takes them by id.")
        texts = text_list(queries)
        ranker, is_custom = _ranker(ranker, stages)
        is_long = is_custom or len(texts) > _SHORT_BATCH
        return self._read(retrieval.search_many, texts, k, ranker, threads, where, locked=is_long)

    def run(
        self,
        queries: FilePath | Mapping[str, str] | Frame,
        k: int = 1000,
        ranker: RankerLike = None,
        threads: int | None = None,
        *,
        stages: Stages = None,
        where: str | None = None,
        query_fields: Sequence[str] = (),
        encoding: str | None = None,
    ) -> Run:
        """Each query's ranking by its id. `queries` is a file, a frame, or texts by their ids."""
        from searchlab.evaluation.runs import Run
        from searchlab.search import retrieval
        from searchlab.search.named_stages import custom_ranker

        texts = _queries(queries, encoding, query_fields)
        chosen = custom_ranker(ranker, stages, True, encoding)
        arguments = list(texts.values()), k, chosen, threads, where, list(texts)
        rankings = self._read(retrieval.search_many, *arguments, locked=True)
        return Run(zip(texts, rankings, strict=True), texts, str(chosen or self.default_ranker()))

    def compare(
        self,
        queries: FilePath | Mapping[str, str] | Frame | None = None,
        qrels: FilePath | Mapping[str, Mapping[str, int]] | Frame | None = None,
        rankers: Sequence[RankerLike] | Mapping[str, RankerLike] | RankerLike = (),
        *,
        stages: Stages = None,
        judge: FilePath | None = None,
        metrics: Sequence[str] = (),
        tune: bool = False,
        against_default: bool = False,
        query_fields: Sequence[str] = (),
        encoding: str | None = None,
        progress: Progress = silent,
    ) -> Comparison:
        """Measure rankers against judgments: a file, or grades by query id and document id.

        A ranker is a spec, a function or a run. A dict or (name, ranker) pairs name them, and specs
        may use those names and the ones in `stages`. The first is the baseline, and the first
        metric is the one that is tested. The default rankers are `tfidf`, `bm25` and `rerank`,
        and with vectors `dense` and `hybrid` too. A folder in BEIR's layout, as `queries`, also
        gives the judgments. Without judgments, it measures the rankers' agreement.
        Without queries either, it uses those of `judging`, and their grades. With
        `against_default`, the result's `promotion` says if one clearly beats the index's default.
        A `judge`, such as `cross`, is a model that grades the top 10 where people have not.
        """
        from searchlab.jobs.compare_rankers import (
            ComparisonRequest,
            compare,
            input_files,
            judgments_for,
        )
        from searchlab.jobs.comparison_rows import comparison_rows

        if isinstance(queries, str | os.PathLike):
            queries, qrels = input_files(queries, qrels)
        texts = None if queries is None else _queries(queries, encoding, query_fields)
        judgments = judgments_for(texts, qrels, encoding)
        rows = comparison_rows(rankers, stages, texts, judgments, encoding)
        request = ComparisonRequest(
            texts, judgments, rows, _listed(metrics), tune, against_default, judge
        )
        return self._read(compare, request, progress, locked=True)

    @cached_property
    def judging(self) -> Judging:
        """The queries that this index keeps, and the grading of their hits."""
        from searchlab.jobs.judge import Judging

        return Judging(self._reader)

    def default_ranker(self) -> str:
        from searchlab.search import retrieval

        return self._read(retrieval.default_ranker)

    def word_ranker(self) -> str:
        """What recalls for `rerank`: `tfidf`, or `match` where searchlab did not make the index."""
        return self._read(lambda snapshot: snapshot.word_rankers[0])

    def saved_ranker(self) -> str | None:
        """The one that `set_default_ranker` was given, if any."""
        return self._read(lambda snapshot: snapshot.saved_ranker)

    def set_default_ranker(self, ranker: str | None) -> None:
        """What a search uses when it names no ranker. None goes back to `rerank` or `tfidf`."""
        from searchlab.jobs.maintain import set_default_ranker

        set_default_ranker(self.path, self._reader, ranker)

    def info(self) -> IndexInfo:
        from searchlab.jobs.index_info import describe

        return self._read(describe)

    def analyze(self, text: str) -> list[str]:
        """The terms by which this index knows a text."""
        return self._read(lambda snapshot: snapshot.terms_of(text))

    def rankers(self) -> list[str]:
        """The usual rankers that this index is ready for. `compare` adds `rerank` to them."""
        from searchlab.jobs.default_specs import default_specs

        return self._read(default_specs)

    def models(self, *, allowed: bool = False) -> list[str]:
        """The models whose vectors the index has. The first is the default.

        `allowed` leaves out each endpoint that you have not named for this index.
        """
        from searchlab.store.endpoint_consent import has_consent

        names = [found.model for found in self._read(lambda snapshot: snapshot.serving_sets)]
        return [short_name(name) for name in names if not allowed or has_consent(self.path, name)]

    def model(self, name: str | None = None) -> Model:
        """One of `models()`, at the revision that made its vectors."""
        from searchlab.model import model_of_vectors

        return self._read(lambda snapshot: model_of_vectors(snapshot.vectors(name)))

    def warm_up(self, rankers: Sequence[str] = (), *, answerers: Sequence[FilePath] = ()) -> None:
        """Load all that `rankers()`, these rankers and these models for `ask` need."""
        from searchlab.search.warm_up import warm_up

        self._read(warm_up, self.rankers(), _listed(rankers))
        for name in _listed(answerers):
            from searchlab.search.answers import open_models

            with searching_on(self.device):
                open_models(name)

    def ping(self) -> None:
        """Raise an error unless the index can be read, and its default model is unchanged."""
        from searchlab.search.warm_up import load_default_model

        self._read(load_default_model)

    def pinned(self, job: Callable[[Index], Result]) -> Result:
        """Call `job` with an Index whose reads all see one commit, and return its result.

        If a writer removes that commit's files meanwhile, `job` is called again with the next.
        """
        pinned = copy(self)

        def run(snapshot: Snapshot) -> Result:
            pinned._snapshot = snapshot
            return job(pinned)

        try:
            return self._read(run, locked=True)
        finally:
            pinned._snapshot = None

    def commit(self) -> str:
        """A name that changes whenever the index does."""
        return self._read(lambda snapshot: snapshot.commit_name)

    def has_pictures(self) -> bool:
        return self._read(lambda snapshot: snapshot.with_images is not None)

    def is_public(self, id: str | None = None) -> bool | None:
        """Whether every local user can read the index, or a document's file. None if it is gone."""
        file = None if id is None else Path(self.document(id).source)
        try:
            return is_public(file) if file else self._reader.is_public()
        except OSError as error:
            return None if isinstance(error, FileNotFoundError) else False

    @property
    def name(self) -> str:
        """What to call it on the command line."""
        return index_name(self.path)

    @property
    def address(self) -> str | None:
        """None for a local index. A cluster's has only its grades and vector cache in `path`."""
        return cluster_address(self.path)

    @property
    def device(self) -> str:
        return self._reader.device

    def __contains__(self, id: str) -> bool:
        return self._read(lambda snapshot: snapshot.has_id(str(id)))

    def __iter__(self) -> Iterator[Document]:
        """It reads a page at a time, each from the latest commit; see `pinned` for a single one."""
        from searchlab.search.listing import all_documents

        return all_documents(self._read)

    def __repr__(self) -> str:
        return f"Index({self.address or str(self.path)!r})"

    def _read(
        self,
        job: Callable[[Snapshot, *Arguments], Result],
        *given: *Arguments,
        locked: bool = False,
    ) -> Result:
        """Call `job` on the latest snapshot, or the pinned one. A long job should be `locked`."""
        reader = self._reader
        if self._snapshot:
            return reader.run(job, self._snapshot, *given)
        return reader.read(job, *given) if locked else reader.read_optimistically(job, *given)

    def _local(self, what: str) -> FolderReader:
        """For a job that cannot be done on a cluster."""
        if not isinstance(self._reader, FolderReader):
            raise refusal(self.path, what)
        return self._reader


def _open_reader(
    path: FilePath, device: str, foreign: ForeignArguments
) -> SnapshotReader[Snapshot]:
    name = os.fspath(path)
    folder = cluster_folder(str(parse_address(name))) if is_address(name) else index_folder(path)
    texts, template = (
        tuple(_listed(foreign.get("text_fields") or ())),
        foreign.get("query_template"),
    )
    title, key = foreign.get("title_field"), foreign.get("id_field")
    has_options = bool(texts) or (title, key, template) != (None, None, None)
    if not cluster_address(folder):
        if has_options:
            raise needless_options(folder)
        return FolderReader(folder, device)
    from searchlab.cluster.foreign.foreign_snapshot import ForeignOptions
    from searchlab.cluster.foreign.foreign_template import read_template
    from searchlab.cluster.reader import ClusterReader

    options = ForeignOptions(
        texts, title, key, None if template is None else read_template(template)
    )
    return ClusterReader(folder, device, options if has_options else None)


def _checked_device(device: str) -> str:
    """A card that cannot run is refused before any work, and whatever the ranker."""
    if names_a_card(device):
        from searchlab.encoders.cards import usable_cards  # It imports torch.

        usable_cards(device)
    return device


def _listed(values: Sequence[Any]) -> list[Any]:
    """One name or path will do for a list of them."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _ranker(given: RankerLike, stages: Stages) -> tuple[Any, bool]:
    """And whether it may call a function of the caller's, which no retry should call again."""
    if stages is None and (given is None or isinstance(given, str)):
        return given, False
    from searchlab.search.named_stages import custom_ranker

    return custom_ranker(given, stages, False, None), True


def _queries(
    queries: FilePath | Mapping[str, str] | Frame, encoding: str | None, fields: Sequence[str]
) -> Mapping[str, str]:
    from searchlab.ingest.queries import as_queries, read_queries

    if isinstance(queries, str | os.PathLike):
        return read_queries(queries, encoding, _listed(fields))
    return as_queries(queries, _listed(fields))
