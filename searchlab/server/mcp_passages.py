"""Hits as the passages of an MCP reply: each with its source, and all within a budget."""

from collections.abc import Mapping, Sequence
from typing import Any

from searchlab import Hit
from searchlab.server.reply_budget import abridged, most_that_fit, size

Json = dict[str, Any]

_LONGEST_TEXT = 3000  # so that one passage cannot crowd out the rest
_SHORTEST_CUT = 200
_FIELD_ROOM = 400
# A part of one of these would be wrong, so they are given whole or not at all.
_EXACT = ("index", "id", "path", "url", "source")
_ESSENTIAL = ("rank", "index", "id", "start", "end")


def bounded(fields: Mapping[str, Any], room: int, field_room: int = _FIELD_ROOM) -> Json:
    """A document's fields, of which `abridged` names those that were cut or dropped to fit.

    The essential ones stay whatever their size, so the result may still exceed the room.
    """
    fields = {name: value for name, value in fields.items() if value not in ("", [], {})}
    field_room = min(field_room, room // 2)
    kept = {
        name: value if name in _EXACT else abridged(value, field_room)
        for name, value in fields.items()
    }
    while True:
        cut = [name for name, value in fields.items() if kept.get(name) is not value]
        result = kept | ({"abridged": cut} if cut else {})
        optional = [name for name in kept if name not in _ESSENTIAL]
        if size(result) <= room or not optional:
            return result
        del kept[max(optional, key=lambda name: (name == "metadata", size(kept[name])))]


def fit_passages(hits: Sequence[tuple[str, Hit]], room: int) -> list[Json]:
    """Those that fit, in order. Each hit comes with its index's name."""
    passages: list[Json] = []
    source_room = max(min(room - 2 * _SHORTEST_CUT, _LONGEST_TEXT), room // 2)
    for rank, (index, hit) in enumerate(hits, 1):
        source = bounded({"rank": rank, "index": index} | _source(hit), source_room)
        if passage := _with_text(source, hit, room - 1):
            passages.append(passage)
            room -= size(passage) + 1  # and a comma
    return passages


def _source(hit: Hit) -> Json:
    """All that a hit says of its place. Scores are left out, as no two indexes' can be compared."""
    fields = hit.as_json()
    for name in "rank", "score", "snippet":
        del fields[name]
    if not hit.changed:
        fields.pop("changed", None)
    start, end = hit.span or (0, 0)
    return fields | {"copies": [copy.id for copy in hit.copies], "start": start, "end": end}


def _with_text(source: Json, hit: Hit, room: int) -> Json | None:
    """The text is always what `get` reads from `start` to `end`, even if it is cut at a match."""
    text = hit.snippet if hit.span else ""  # Otherwise the snippet is a title or a picture's size.
    if len(text) <= _LONGEST_TEXT and size(whole := source | {"text": text}) <= room:
        return whole
    match = hit.highlights[0][0] if hit.highlights else 0

    def cut(count: int) -> Json:
        skipped = max(min(match - count // 4, len(text) - count), 0)
        return source | {
            "start": source["start"] + skipped,
            "end": source["start"] + skipped + count,
            "abridged": [*source.get("abridged", ()), "text"],
            "text": text[skipped : skipped + count],
        }

    count = most_that_fit(min(len(text) - 1, _LONGEST_TEXT), room, cut)
    return cut(count) if count > 0 and size(cut(count)["text"]) >= _SHORTEST_CUT else None
