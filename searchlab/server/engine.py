"""What a server keeps warm, and which rankers and models a request may name."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Annotated, NamedTuple

from fastapi import Depends
from fastapi import Request as HttpRequest

from searchlab.cancellation import stop_if_cancelled
from searchlab.checkpoints.names import (
    ALIASES,
    DEFAULT_CROSS_ENCODER,
    full_name,
    given_name,
    short_name,
)
from searchlab.errors import SearchlabError, UsageError
from searchlab.jobs.default_specs import default_specs
from searchlab.jobs.judge import Judging
from searchlab.ranking.candidate_reader import PairReader
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import candidates_read, named_parts
from searchlab.ranking.vector_models import model_folder, model_of
from searchlab.search import retrieval
from searchlab.search.search_request import Request
from searchlab.store.snapshot import Reader, Result, Snapshot

if TYPE_CHECKING:
    from searchlab.model import Model

log = logging.getLogger(__name__)

MAX_PARTS = 8
MAX_DEPTH = 1000
MAX_READ = 200  # candidates that a model reads for one search


class Offer(NamedTuple):
    """What the server was started with."""

    rankers: Sequence[str] = ()
    models: Sequence[str] = ()
    answerers: Sequence[str] = ()


class Engine:
    def __init__(self, folder: Path, offer: Offer) -> None:
        self.reader = Reader(folder)
        self.judging = Judging(folder, self.reader)
        self.offer = offer
        self._answerers = {name: given_name(name) for name in offer.answerers}
        self._models = {name: given_name(name) for name in offer.models}
        self._loaded: dict[str, Model] = {}
        self._loading = Lock()

    def warm_up(self) -> None:
        """Load the models and the kernels now, so that no request waits for them."""

        def search(snapshot: Snapshot, spec: str) -> None:
            words = snapshot.documents_at([0])[0].text[:60] if snapshot.size else ""
            retrieval.search(
                snapshot, Request(f"a {words}", None, False, None), 1, spec, False, True
            )
            for part in named_parts(parse_ranker(spec)):
                if isinstance(part, PairReader):
                    part.scorer()

        def load(snapshot: Snapshot) -> None:
            for spec in self.rankers(snapshot):
                try:
                    search(snapshot, spec)
                except SearchlabError as error:
                    if spec in self.offer.rankers:
                        raise
                    log.warning("The ranker %s cannot run. %s", spec, error)
            if snapshot.pictures is not None and snapshot.serving_sets:
                try:
                    model_of(snapshot.vectors(None)).picture_encoder  # noqa: B018 - This loads it.
                except SearchlabError as error:
                    log.warning("A picture cannot be the query. %s", error)
            for name in self._models:
                self.model(snapshot, name)[1].embed(["a"])

        self.reader.read(load)
        for name in self._answerers.values():
            from searchlab.search.answers import open_models

            open_models(name, "auto")

    def read(self, job: Callable[[Snapshot], Result]) -> Result:
        """Run a request's job on the latest commit, unless its client left while it waited."""
        stop_if_cancelled()
        return self.reader.read(job)

    def can_read(self) -> bool:
        try:
            return self.reader.read(lambda snapshot: snapshot.size >= 0)
        except SearchlabError:
            return False

    def can_search(self) -> bool:
        """The index can be read, and its first model is still the one that embedded it."""
        try:
            self.reader.read(lambda own: own.serving_sets and model_of(own.vectors(None)).encoder)
        except SearchlabError:
            return False
        return True

    def rankers(self, snapshot: Snapshot) -> list[str]:
        """Those that the page lists."""
        return list(dict.fromkeys([*default_specs(snapshot), *self.offer.rankers]))

    def check_ranker(self, snapshot: Snapshot, spec: str | None) -> None:
        """Names are compared as text, so a request makes nothing look at a path or the hub."""
        trusted = [*self.offer.rankers, *filter(None, [snapshot.saved_ranker])]
        if spec is None or spec in trusted:
            return
        ranker = parse_ranker(spec)
        parts = list(named_parts(ranker))
        if len(parts) > MAX_PARTS:
            raise UsageError(f"A request's ranker can have at most {MAX_PARTS} parts.")
        if max(getattr(part, "depth", None) or 0 for part in parts) > MAX_DEPTH:
            raise UsageError(f"A request's ranker can have a depth of at most {MAX_DEPTH:,}.")
        if candidates_read(ranker) > MAX_READ:
            raise UsageError(f"In a request, models can read a depth of at most {MAX_READ} in all.")
        for part in parts:
            if isinstance(part, PairReader):
                if _reader_key(part) not in set(_reader_keys(trusted)):
                    raise UsageError(
                        f"This server does not have the model of {str(part)!r:.100}; "
                        "start it with that ranker."
                    )
            elif (model := getattr(part, "model", None)) and not self._holds(snapshot, model):
                held = [vector_set.model for vector_set in snapshot.serving_sets]
                raise _unknown(model, held, "embed the index with it")

    def answerer(self, name: str | None) -> str:
        if not self._answerers:
            raise UsageError("This server answers no questions; start it with a model that does.")
        if name is not None and name not in self._answerers:
            raise _unknown(name, list(self._answerers), "start the server with it")
        return self._answerers[name or self.offer.answerers[0]]

    def models(self, snapshot: Snapshot) -> list[str]:
        """Those that embed. The first is the default."""
        names = [*(own.model for own in snapshot.serving_sets), *self._models]
        return list(dict.fromkeys(map(short_name, names)))

    def model(self, snapshot: Snapshot, name: str | None) -> tuple[str, "Model"]:
        known = self.models(snapshot)
        if name is None and not known:
            raise UsageError("This server has no model; embed the index, or start it with one.")
        name = short_name(known[0] if name is None else name)
        if name not in known:
            raise _unknown(name, known, "start the server with it")
        from searchlab.model import Model

        started = {short_name(own): full for own, full in self._models.items()}
        place: str | Path
        if self._holds(snapshot, name) and name not in started:
            embedded = snapshot.vectors(name)
            model_of(embedded).encoder  # noqa: B018 - It refuses a model whose files have changed.
            _, model, settings, _ = embedded.vector_set
            key, place = settings.fingerprint, model_folder(snapshot.folder, model, settings)
        else:
            key = place = started[name]
        with self._loading:
            if key not in self._loaded:
                live = {*started.values(), *(own.settings.fingerprint for own in snapshot.all_sets)}
                self._loaded = {own: kept for own, kept in self._loaded.items() if own in live}
                self._loaded[key] = Model(place)
            return name, self._loaded[key]

    def _holds(self, snapshot: Snapshot, name: str) -> bool:
        """By the index's name for it, or by the one in a ranker that the server started with."""
        parts = (part for spec in self.offer.rankers for part in named_parts(parse_ranker(spec)))
        is_offered = any(getattr(part, "model", None) == name for part in parts)
        full = full_name(name) if is_offered else ALIASES.get(name, name)
        return any(own.model == full for own in snapshot.serving_sets)


async def _engine(request: HttpRequest) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


Served = Annotated[Engine, Depends(_engine)]


def _reader_key(part: PairReader) -> tuple[str, str]:
    return part.name, part.model or DEFAULT_CROSS_ENCODER


def _reader_keys(specs: Sequence[str]) -> Iterator[tuple[str, str]]:
    for spec in specs:
        for part in named_parts(parse_ranker(spec)):
            if isinstance(part, PairReader):
                yield _reader_key(part)


def _unknown(name: str, known: Sequence[str], cure: str) -> UsageError:
    others = f"only {', '.join(map(short_name, known))}" if known else "nor any other"
    return UsageError(f"This server has no model {name!r:.100}, {others}; {cure}.")
