"""From `rankers`, in whatever form a caller gives them, to the named rows of a comparison."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from searchlab.errors import UsageError
from searchlab.evaluation.given_hits import are_hits, is_run
from searchlab.evaluation.judged import renumbering
from searchlab.evaluation.trials import Row
from searchlab.ingest.qrels import Judgments
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import custom_stages
from searchlab.search.function_stages import is_function
from searchlab.search.named_stages import NamedStages, name_of


def comparison_rows(
    rankers: Any,
    given_stages: Mapping[str, Any] | None,
    queries: Mapping[str, str] | None,
    judgments: Judgments | None,
    encoding: str | None,
) -> list[Row]:
    """It reads the runs, so whatever can fail does so before any long work."""
    if given_stages and isinstance(rankers, Sequence) and not rankers:
        raise UsageError("stages only names things; use them in rankers, as in 'bm25 > mine'.")
    stages = NamedStages(given_stages, True, encoding, renumbering(queries or {}, judgments or {}))
    named, seen = _named(rankers), dict[str, Any]()
    for name, given in named:
        if not (isinstance(name, str) and (name.strip() or name is given)):
            raise UsageError(f"A row's name is some text, not {name!r:.40}.")
        is_unnamed = _is_typed(given) and name == os.fspath(given)
        if name in seen and not (is_unnamed and _is_typed(seen[name]) and seen[name] == given):
            raise UsageError(f"Two rows are called {name!r}; name them, as in ('mine', function).")
        seen[name] = given
        if not is_unnamed:
            stages.add_row(name, given)
    return [_row(name, given, stages) for name, given in named]


def _row(name: str, given: Any, stages: NamedStages) -> Row:
    ranker = stages.ranker(given, name)
    if custom_stages(ranker):
        return Row(name, ranker, run=stages.run_of(ranker))
    try:
        parse_ranker(given)
    except UsageError:  # It names another row, which means nothing after this call.
        given = str(ranker)
    return Row(name, ranker, given)


def _named(rankers: Any) -> list[tuple[Any, Any]]:
    if isinstance(rankers, Mapping) and not _is_bare_run(rankers):
        return list(rankers.items())
    is_one = isinstance(rankers, str) or is_run(rankers) or is_function(rankers)
    listed = [rankers] if is_one or not isinstance(rankers, Iterable) else rankers
    named = []
    for place, given in enumerate(listed, 1):
        if isinstance(given, tuple | list) and len(given) == 2:
            named.append((given[0], given[1]))
        elif isinstance(given, Mapping) and given and not _is_bare_run(given):
            named += given.items()
        else:
            named.append((_default_name(given, place), given))
    return named


def _is_bare_run(given: Mapping[Any, Any]) -> bool:
    """A run's values are hits, and those of named rows never are."""
    hits = [key for key, value in given.items() if are_hits(value) and not is_function(value)]
    if 0 < len(hits) < len(given):
        row = next(key for key in given if key not in hits)
        raise UsageError(
            f"This dict could be a run, by its hits for {hits[0]!r:.40}, or named rows, by "
            f"{row!r:.40}; a run among rows is {{name: {{query id: hits}}}}."
        )
    return bool(hits)


def _default_name(given: Any, place: int) -> str:
    if _is_typed(given):
        return str(os.fspath(given))
    return f"run {place}" if is_run(given) else name_of(given) or f"function {place}"


def _is_typed(given: object) -> bool:
    return isinstance(given, str | os.PathLike)
