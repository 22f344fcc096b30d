"""Several rankers' hits for one request, with how far each moved from the first list."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from searchlab.cancellation import stop_if_cancelled
from searchlab.search.hits import Hit
from searchlab.search.retrieval import hits_of, rank
from searchlab.search.search_request import Request
from searchlab.store.snapshot import Snapshot

_TRACED = 100  # A hit from further down the first list is just "new".


class Column(NamedTuple):
    ranker: str
    hits: list[Hit]
    moved: list[int | None]  # the places that each rose

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        hits = [
            hit.as_json(with_highlights=with_highlights) | {"moved": moved}
            for hit, moved in zip(self.hits, self.moved, strict=True)
        ]
        return {"ranker": self.ranker, "hits": hits}


def side_by_side(
    snapshot: Snapshot,
    request: Request,
    specs: Sequence[str],
    k: int,
    passages: bool,
    explain: bool,
) -> list[Column]:
    columns: list[Column] = []
    ranks: dict[str, int] = {}
    for spec in specs:
        stop_if_cancelled()
        is_traced = not columns and not passages
        ranked = rank(snapshot, request, max(k, _TRACED) if is_traced else k, spec)
        if is_traced:
            ids = snapshot.summary.ids.take(ranked.ordinals)
            ranks = {key: place for place, key in enumerate(ids, 1)}
        hits = hits_of(ranked, k, passages, explain)
        moved = [ranks[hit.id] - hit.rank if hit.id in ranks else None for hit in hits]
        columns.append(Column(spec, hits, moved))
    return columns
