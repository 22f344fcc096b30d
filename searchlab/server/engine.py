"""The index that a server serves, and which rankers and models a request may name."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import cached_property
from typing import Annotated, TypeVar

from fastapi import Depends, Request

import searchlab
from searchlab import Index, UsageError, full_name, requirements, short_name
from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.server.search_limit import SearchLimit

MAX_PARTS = 8
MAX_DEPTH = 1000
MAX_READ = 200  # candidates that a model reads for one search
# They name no model and no depth.
_HARMLESS = "tfidf", "bm25", "match", "dense", "rerank", "hybrid"

Result = TypeVar("Result")


class Engine:
    """A request's names are only compared as text, so none can cause a file read or a download.

    Only the default model, which `rerank` names by itself, may be fetched at its first use.
    """

    def __init__(
        self,
        index: Index,
        rankers: Sequence[str] = (),
        models: Sequence[str] = (),
        answerers: Sequence[str] = (),
        index_flags: Sequence[str] = (),
        judge: str | None = None,
    ) -> None:
        """Requests may name these rankers and models, as well as those of the index.

        `index_flags` are what another command needs to open the index, besides its name.
        No request can name a judge: the Judge tab has this one, or none.
        """
        self.index = index
        self.index_flags = index_flags
        self.judge = judge
        self.searches = SearchLimit()
        self.answerers = {name: full_name(name) for name in answerers}
        self._rankers = rankers
        self._model_names = models
        self._rankers_models = {
            name for spec in rankers for name in requirements(spec).vector_models
        }

    @cached_property
    def _models(self) -> dict[str, "searchlab.Model"]:
        """By the names that the server was given. None is fetched before it has its port."""
        # An endpoint's server chooses its own device.
        return {
            short_name(name): searchlab.Model(name, "auto" if "://" in name else self.index.device)
            for name in self._model_names
        }

    def warm_up(self) -> None:
        """Load the models and the kernels now, so that no request waits for them."""
        # The index's own endpoint, if it is given as a model, is allowed for searches too.
        unnamed = {*self.index.models()} - {*self.index.models(allowed=True)}
        allowing = [f"rerank:'{name}'" for name in self._models if name in unnamed]
        self.index.warm_up([*self._rankers, *allowing], answerers=list(self.answerers.values()))
        for model in self._models.values():
            model.embed(["a"])
        if self.judge is not None:
            self.index.judging.model_standing(self.judge, self.pooled(), wait=False)

    def pooled(self, named: Sequence[str] = ()) -> Sequence[str]:
        """The rankers to judge, if this server may run them."""
        rankers = named or self.index.judging.rankers()
        self.read(lambda index: self.check_rankers(index, *rankers))
        return rankers

    def read(self, job: Callable[[Index], Result], pin: bool = True) -> Result:
        """Run a request's job on the latest commit, unless its client left while it waited.

        A job of one call sees one commit anyway, and a pin costs more than a search by words.
        """
        stop_if_cancelled()
        return self.index.pinned(job) if pin else job(self.index)

    def rankers(self, index: Index) -> list[str]:
        """The rankers that the page lists. `rerank` needs no vectors in the index."""
        return list(dict.fromkeys([*index.rankers(), "rerank", *self._rankers]))

    def in_question(self, specs: Iterable[str | None]) -> list[str]:
        """The rankers that a request may name on some indexes only, if at all."""
        allowed = *_HARMLESS, *self._rankers
        return [spec for spec in specs if spec is not None and spec not in allowed]

    def check_rankers(self, index: Index, *specs: str | None) -> None:
        for spec in self.in_question(specs):
            if spec not in (trusted := [*self._rankers, index.default_ranker()]):
                self._check_ranker(index, spec, trusted)

    def _check_ranker(self, index: Index, spec: str, trusted: list[str]) -> None:
        needs = requirements(spec)
        if needs.parts > MAX_PARTS:
            raise UsageError(f"A request's ranker can have at most {MAX_PARTS} parts.")
        if needs.depth > MAX_DEPTH:
            raise UsageError(f"A request's ranker can have a depth of at most {MAX_DEPTH:,}.")
        if needs.candidates_read > MAX_READ:
            raise UsageError(f"In a request, models can read a depth of at most {MAX_READ} in all.")
        if needs.candidates_embedded > MAX_READ and not index.models():
            raise UsageError(f"Until `embed` has run, a request's depth is at most {MAX_READ}.")
        for model, stage in needs.reranker_models.items():
            if not any(model in requirements(other).reranker_models for other in trusted):
                raise UsageError(
                    f"This server does not have the model of {stage!r:.100}; "
                    "start it with that ranker."
                )
        embedded = index.models(allowed=True)  # A spec that names an endpoint allows it.
        for name in needs.vector_models:
            if name not in self._rankers_models and short_name(name) not in embedded:
                raise _unknown(name, embedded, "embed the index with it")

    def answerer(self, name: str | None) -> str:
        if not self.answerers:
            raise UsageError("This server answers no questions; start it with a model that does.")
        if name is not None and name not in self.answerers:
            raise _unknown(name, list(self.answerers), "start the server with it")
        return self.answerers[name or next(iter(self.answerers))]

    def models(self, index: Index) -> list[str]:
        """The models that embed. The first is the default."""
        return list(dict.fromkeys([*index.models(), *self._models]))

    def model(self, index: Index, name: str | None) -> tuple[str, "searchlab.Model"]:
        known = self.models(index)
        if name is None and not known:
            raise UsageError("This server has no model; embed the index, or start it with one.")
        name = known[0] if name is None else short_name(name)
        if name not in known:
            raise _unknown(name, known, "start the server with it")
        return name, self._models.get(name) or index.model(name)


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    await request.body()  # The request caches it, so the watcher takes none of it away.
    with cancellable() as cancelled:

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            cancelled.set()

        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()
            cancelled.set()  # If the server is stopping, the request's thread still runs.


Served = Annotated[Engine, Depends(_engine)]
# Only for routes that change nothing: a grade is stored even if its tab has just closed.
STOPS_ON_DISCONNECT = Depends(_cancel_on_disconnect)


def _unknown(name: str, known: Sequence[str], cure: str) -> UsageError:
    others = f"only {', '.join(map(short_name, known))}" if known else "nor any other"
    return UsageError(f"This server has no model {name!r:.100}, {others}; {cure}.")
