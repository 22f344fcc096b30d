"""The stages that one call gives names to, for its specs."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from searchlab.errors import UsageError
from searchlab.evaluation.given_hits import GivenRun, is_run, load_run
from searchlab.ranking.contract import Ranker
from searchlab.ranking.custom_stages import CustomReranker, CustomRetriever, FindHits
from searchlab.ranking.spec import STAGE_NAME, check_recalls, is_built_in, parse_with_stages
from searchlab.ranking.tree import with_candidates
from searchlab.search.function_stages import function_stage, is_function


class NamedStages:
    """Each is read when a spec first names it. A string is a spec, or else a run's file."""

    def __init__(
        self,
        stages: Mapping[str, Any] | None,
        has_query_ids: bool = False,
        encoding: str | None = None,
        places: Mapping[str, str] | None = None,
    ) -> None:
        """Without query ids no run can be used, so none is read. `places` renumbers a run's."""
        if not isinstance(stages, Mapping | None):
            raise UsageError("stages is a dict by name, as in stages={'mine': function}.")
        self._given = dict(stages or {})
        for name in self._given:
            if not (isinstance(name, str) and re.fullmatch(STAGE_NAME, name)):
                raise UsageError(f"A stage's name is one word, such as my_model, not {name!r:.40}.")
            if is_built_in(name):
                raise UsageError(f"searchlab has a ranker {name} already; give yours another name.")
        self._has_query_ids, self._encoding, self._places = has_query_ids, encoding, places or {}
        self._made: dict[str, Ranker] = {}
        self._runs: dict[FindHits, GivenRun] = {}
        self._begun: list[str] = []  # the names whose specs are being parsed

    def add_row(self, name: str, given: Any) -> None:
        """A row's spec yields its name to a stage, as in {'mine': 'bm25 > mine'}."""
        if isinstance(given, str):
            if not is_built_in(name):
                self._given.setdefault(name, given)
        elif self._given.setdefault(name, given) is not given:
            raise UsageError(f"A row and another stage are both called {name}; rename one.")

    def ranker(self, given: Any, name: str | None = None) -> Ranker:
        """From a spec, or from what is itself a stage. A lone reranker is left to `standalone`."""
        is_known = name and not isinstance(given, str) and self._given.get(name) is given
        name = name or name_of(given) or ("run" if is_run(given) else "function")
        ranker = with_candidates(self.named(name) if is_known else self._make(given, name))
        if not isinstance(ranker, CustomReranker):
            check_recalls(ranker)
        return ranker

    def run_of(self, ranker: Ranker) -> GivenRun | None:
        """If the ranker is a run, and nothing more."""
        return self._runs.get(ranker.find) if isinstance(ranker, CustomRetriever) else None

    # What the parser asks

    @property
    def names(self) -> list[str]:
        return [name for name in self._given if name not in self._begun]

    def named(self, name: str) -> Ranker:
        if name not in self._made:
            self._begun.append(name)
            self._made[name] = self._make(self._given[name], name)
            self._begun.pop()
        return self._made[name]

    def from_file(self, label: str, path: str) -> Ranker:
        if label not in self._made:
            self._made[label] = self._run_stage(label, Path(path))
        return self._made[label]

    def _make(self, given: Any, name: str) -> Ranker:
        if isinstance(given, str):
            try:
                return parse_with_stages(given, self)
            except UsageError:
                if not (self._has_query_ids and os.path.isfile(given)):  # noqa: PTH113 (any text)
                    raise
            given = Path(given)
        if is_run(given):
            return self._run_stage(name, given)
        if is_function(given):
            return function_stage(name, given)
        raise UsageError(
            "A ranker is a spec, a function, a run (a Path, a dict or a DataFrame), an Index or a "
            f"PyTerrier transformer, not {given!r:.40}."
        )

    def _run_stage(self, name: str, given: Any) -> CustomRetriever:
        if not self._has_query_ids:
            raise UsageError(
                "A run needs queries with ids, so it is a stage only in `run` and `compare`."
            )
        run = load_run(name, given, self._encoding, self._places)
        stage = CustomRetriever(
            label=name,
            find=lambda _, query: run.hits(query),
            is_run=True,
            is_reversed=run.is_reversed,
            made_by=run.made_by,
        )
        self._runs[stage.find] = run
        return stage


def custom_ranker(
    given: Any, stages: Mapping[str, Any] | None, has_query_ids: bool, encoding: str | None
) -> Ranker | None:
    """For a search, in which None is the index's default."""
    if given is None and stages:
        raise UsageError("stages only names things; use them in ranker, as in 'bm25 > mine'.")
    return None if given is None else NamedStages(stages, has_query_ids, encoding).ranker(given)


def name_of(function: Any) -> str | None:
    """A function's own name, or an Index's."""
    name = getattr(function, "name" if hasattr(function, "search_many") else "__name__", None)
    return name if isinstance(name, str) and name != "<lambda>" else None
