"""Searches on one commit: hits to read, or ids and scores in bulk."""

import logging
import math
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import lru_cache
from itertools import count, repeat
from typing import Any

import numpy as np

from searchlab.analysis.snippets import snippets
from searchlab.analysis.strings import ABSENT
from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.runs import Ranking, named
from searchlab.ranking.contract import DEPTH, Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.lexical import LexicalTrace, explain_hit
from searchlab.ranking.match import word_ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.stored_specs import allow_endpoints, saved_ranker
from searchlab.ranking.tree import calls_functions, custom_caveats, standalone
from searchlab.search.folding import Group, folded, unfolded
from searchlab.search.hits import Hit, HitList, NearCopy, locate, make_hit
from searchlab.search.matches import Match, Retrieved
from searchlab.search.passages import passage_hits
from searchlab.search.search_request import SearchRequest, allowed_by, checked, interpret
from searchlab.search.section_snippets import winning_snippets
from searchlab.search.sorting import Order
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot
from searchlab.threads import usable_cores

log = logging.getLogger(__name__)

# A batch is large enough to spread Python's costs, and small enough to bound its arrays.
_BATCH_QUERIES = 1024
_BATCH_HITS = 1 << 18
_BASELINE_DEPTH = 100
_BY_NAMES = "Pictures are found only by their names"
_VIDEOS_BY_WORDS = "Videos are found only by their names and subtitles"

Spec = str | Ranker | None  # One that has custom stages is parsed already. None is the default.


def default_ranker(snapshot: Snapshot) -> str:
    return saved_ranker(snapshot) or (
        "rerank" if snapshot.serving_sets else snapshot.word_rankers[0]
    )


def search(snapshot: Snapshot, request: SearchRequest, k: int, spec: Spec) -> list[Hit]:
    _check_k(k)
    snapshot.expect_to_show(k)
    if snapshot.searcher.has_sections or request.passages or request.explain:
        return _hits(*_matches(snapshot, request, k, spec), request, k)
    found = rank(snapshot, request, k, spec)
    if isinstance(found.trace, LexicalTrace):
        return _whole_records(snapshot, found)
    return _hits(found, unfolded(found, k), request, k)


def _whole_records(snapshot: Snapshot, found: Retrieved) -> list[Hit]:
    """Words score a record whole, so it has no passage that won, and it is never folded."""
    records = snapshot.documents_at(found.ordinals)
    shown = snippets(snapshot.analyzer, found.focus, [one.text or one.title for one in records])
    return list(map(make_hit, repeat(snapshot), count(1), records, found.scores, shown))


def side_by_side(
    snapshot: Snapshot, request: SearchRequest, k: int, specs: Sequence[str]
) -> list[HitList]:
    """Several rankers' hits, with how far each moved from the first list."""
    _check_k(k)
    if not specs:
        return []
    allow_endpoints(snapshot, filter(None, specs))
    baseline, groups = _matches(snapshot, request, k, specs[0], _BASELINE_DEPTH)
    lists = [_hits(baseline, groups, request, k)]
    for spec in specs[1:]:
        stop_if_cancelled()
        lists.append(search(snapshot, request, k, spec))
    shown = {hit.id for hits in lists for hit in hits}
    ranks = {} if request.passages else _ranks(baseline, request, k, groups, shown)
    return [
        HitList(
            spec,
            [
                replace(hit, moved=ranks[hit.id] - hit.rank) if hit.id in ranks else hit
                for hit in hits
            ],
        )
        for spec, hits in zip(specs, lists, strict=True)
    ]


def _ranks(
    found: Retrieved, request: SearchRequest, k: int, groups: list[Group], wanted: set[str]
) -> dict[str, int]:
    """The ranks of these ids, as far as the baseline's depth. A copy has its hit's rank."""
    snapshot = found.trace.batch.snapshot
    ids = snapshot.ids_at(found.ordinals[: max(k, _BASELINE_DEPTH)])
    ranks = {key: place for place, key in enumerate(ids, 1)}
    if not _folds(snapshot, request):
        return ranks
    read = {match.document.id for matches, _ in groups for match in matches}
    if deepest := max((ranks.get(key, 0) for key in wanted - read), default=0):
        head = found._replace(ordinals=found.ordinals[:deepest], scores=found.scores[:deepest])
        below = folded(head, deepest)[len(groups) :]
        groups = [*groups, *below]
    places = enumerate(groups, 1)
    return {match.document.id: place for place, (matches, _) in places for match in matches}


def rank(snapshot: Snapshot, request: SearchRequest, k: int, spec: Spec) -> Retrieved:
    # Naming the default ranker skips the warning that it cannot find pictures: for a query that
    # is one, `_ranker_for_textless` has a better message.
    chosen = default_ranker(snapshot) if spec is None and request.image is not None else spec
    ranker, depth = prepare(snapshot, chosen, k)
    batch, phrases = interpret(snapshot, request)
    like = None if request.like is None else snapshot.ordinal_of(str(request.like))
    is_textless = request.image is not None or (like is not None and snapshot.is_textless(like))
    if is_textless:
        ranker = _ranker_for_textless(snapshot, ranker, spec is None, like)
    if request.sort is not None:
        if is_textless or request.passages:
            raise UsageError("Only a search for documents by words can be sorted.")
        ranked = Order(snapshot, request.sort).first(ranker, batch, depth)
    else:
        ranked = ranker.recall(batch, depth)
    _warn_of_custom_stages(spec)
    ordinals = ranked.documents[0]
    size = len(ordinals) - ordinals.tolist().count(ABSENT)
    return Retrieved(
        ranked.trace, batch.focus(0, phrases), ordinals[:size], ranked.scores[0, :size].tolist()
    )


def _folds(snapshot: Snapshot, request: SearchRequest) -> bool:
    return request.fold and snapshot.searcher.has_sections


def _matches(
    snapshot: Snapshot, request: SearchRequest, k: int, spec: Spec, depth: int = 0
) -> tuple[Retrieved, list[Group]]:
    """A ranking of at least that depth, and the matches that make each of its first k hits."""
    _check_k(k)
    if not _folds(snapshot, request):
        found = rank(snapshot, request, max(k, depth), spec)
        return found, unfolded(found, k)
    depth = max(3 * int(k), depth, DEPTH)
    while True:
        found = rank(snapshot, request, depth, spec)
        groups = folded(found, min(k, snapshot.size))
        if len(groups) == k or len(found.ordinals) < depth:
            return found, groups
        depth *= 8


def _hits(found: Retrieved, groups: list[Group], request: SearchRequest, k: int) -> list[Hit]:
    # A copy's field may be another, and it is the first one's that gave the hit its place.
    leaders = [matches[0] if request.sort else leader for matches, leader in groups]
    scores = [matches[0].score for matches, _ in groups]
    if request.passages:
        hits = passage_hits(found, leaders, scores, k)
    else:
        hits = _with_snippets(found, leaders, scores)
    if not request.explain and all(len(matches) == 1 for matches, _ in groups):
        return hits
    extras = {
        leader.document.id: _extras(found, matches, leader, request.explain)
        for leader, (matches, _) in zip(leaders, groups, strict=True)
    }
    return [replace(hit, **extras[hit.id]) for hit in hits]


def _extras(
    found: Retrieved, matches: Sequence[Match], leader: Match, explain: bool
) -> dict[str, Any]:
    first, by_words = matches[0], word_ranker(found.trace.batch.snapshot)
    return {
        "copies": [_copy(found, match) for match in matches if match is not leader],
        "explanation": explain_hit(found.trace, first.ordinal, first.score, by_words)
        if explain
        else None,
    }


def _with_snippets(found: Retrieved, matches: list[Match], scores: list[float]) -> list[Hit]:
    snapshot = found.trace.batch.snapshot
    rows = zip(matches, scores, winning_snippets(found, matches), strict=True)
    return [
        make_hit(snapshot, place, match.document, score, shown, match.section, match.frame)
        for place, (match, score, shown) in enumerate(rows, 1)
    ]


def _copy(found: Retrieved, match: Match) -> NearCopy:
    source, file = found.trace.batch.snapshot.file(match.document.file)
    if not file.layout:
        return NearCopy(match.document.id, None, None)
    # Only a page is part of its URL, so no other file needs its snippet.
    place = winning_snippets(found, [match])[0].place if file.layout.unit == "page" else 0
    where = locate(source, file, match.document.text, place, match.section)
    return NearCopy(match.document.id, where["path"], where["url"])


def search_many(
    snapshot: Snapshot,
    queries: Sequence[str],
    k: int,
    spec: Spec,
    threads: int | None,
    where: str | None = None,
    ids: Sequence[str] = (),
) -> list[Ranking]:
    ranker, k = prepare(snapshot, spec, k)
    queries = checked(queries)
    allowed = allowed_by(snapshot, where)
    threads = thread_count(threads)
    # A caller's function need not be safe for threads, so it runs in the caller's own.
    workers = 1 if isinstance(spec, Ranker) and calls_functions(spec) else threads
    size = max(1, min(math.ceil(len(queries) / workers), _BATCH_QUERIES, _BATCH_HITS // k))

    def run(start: int) -> list[Ranking]:
        some = slice(start, start + size)
        batch = QueryBatch(snapshot, queries[some], allowed, threads=threads, ids=ids[some])
        return named(ranker.recall(batch, k))

    rankings = _in_batches(run, range(0, len(queries), size), workers)
    _warn_of_custom_stages(spec)
    return rankings


def _in_batches(run: Callable[[int], list[Ranking]], starts: range, threads: int) -> list[Ranking]:
    if threads == 1 or len(starts) == 1:
        return [ranking for start in starts for ranking in run(start)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool, cancellable() as cancelled:
        context = copy_context()
        try:
            batches = pool.map(lambda start: context.copy().run(run, start), starts)
            return [ranking for rankings in batches for ranking in rankings]
        finally:
            cancelled.set()  # Or Ctrl-C would wait for every batch that has begun.


def _warn_of_custom_stages(spec: Spec) -> None:
    if isinstance(spec, Ranker):
        for name, caveat in custom_caveats(spec):
            log.warning("%s %s.", name, caveat)


def thread_count(threads: int | None) -> int:
    if threads is None:
        return usable_cores()
    if not 1 <= threads <= 1024:
        raise UsageError(f"The number of threads must be from 1 to 1024, not {threads}.")
    return threads


def _check_k(k: int) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise UsageError(f"k must be a whole number of at least 1, not {k!r}.")


def prepare(snapshot: Snapshot, spec: Spec, k: int) -> tuple[Ranker, int]:
    _check_k(k)
    if isinstance(spec, str) or not isinstance(spec, Ranker | None):
        ranker = parse_ranker(spec)
    else:
        ranker = standalone(spec or parse_ranker(default_ranker(snapshot)), snapshot)
    if spec is not None:
        allow_endpoints(snapshot, [spec])
    elif snapshot.with_images is not None and not ranker.finds_textless:
        embed = f"run `{embed_command(snapshot.folder)}`"
        cure = "use `rerank`" if snapshot.serving_sets else embed
        lack = _VIDEOS_BY_WORDS if snapshot.has_videos() else _BY_NAMES
        _warn_once(snapshot.commit_name, lack, cure)
    return ranker, min(int(k), max(snapshot.size, 1))


@lru_cache(maxsize=1)
def _warn_once(_commit: str, lack: str, cure: str) -> None:
    """The cache keeps the warning from repeating until the index changes."""
    log.warning("%s; to find what they show, %s.", lack, cure)


def _ranker_for_textless(
    snapshot: Snapshot, ranker: Ranker, is_default: bool, like: int | None
) -> Ranker:
    """A query with no text can be matched only by vectors."""
    vectors = snapshot.vectors(None)
    if like is not None and all(
        snapshot.vectors_of(vector_set).are_pending(np.array([like], np.int32)).item()
        for vector_set in snapshot.serving_sets
    ):
        command = embed_command(snapshot.folder, vectors.vector_set.model)
        raise SearchlabError(f"That picture has no vector yet; run `{command}`.")
    if not ranker.finds_textless and not is_default:
        raise UsageError(
            f"The ranker '{ranker}' recalls by words, and a picture has none; use dense."
        )
    return ranker if ranker.finds_textless else Dense()
