"""Make a JSON reply fit in a number of characters. Every size here is that of the encoded JSON."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import islice
from typing import Any

# JSON escapes the other control characters by itself. These could hide or reverse text.
_INVISIBLE = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile("[\ud800-\udfff]")  # from a file's name that is not valid Unicode
_CHARACTERS_PER_ITEM = 8


def encoded(value: Any) -> str:
    """Other scripts stay as they are, since escapes would cost a model several times the tokens."""
    text = _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False, separators=(",", ":")))
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def size(value: Any) -> int:
    return len(encoded(value))


def most_that_fit(most: int, room: int, build: Callable[[int], Any]) -> int:
    """The largest count, up to `most`, for which `build(count)` fits. It is -1 if none does."""
    return bisect_right(range(most + 1), room, key=lambda count: size(build(count))) - 1


def abridged(value: Any, room: int) -> Any:
    """The value with its longest texts and lists cut, each ending in "…". It needs a room of 30."""
    limit, short = max(room, 0), value
    if size(value) > room:
        while size(short := _clipped(value, limit)) > room and limit:
            limit = limit * 7 // 8
    return short


def _clipped(value: Any, limit: int) -> Any:
    if not isinstance(value, list | tuple | dict):
        text = str(value)
        return text[:limit] + "…" if len(text) > limit else value
    count = limit // _CHARACTERS_PER_ITEM
    more = f"{len(value) - count:,} more" if len(value) > count else ""
    inner = limit * 7 // 8  # This bounds the depth too.
    if isinstance(value, dict):
        items = islice(value.items(), count)
        kept = {_clipped(key, inner): _clipped(item, inner) for key, item in items}
        return kept | ({"…": more} if more else {})
    return [_clipped(item, inner) for item in value[:count]] + [f"… {more}"] * bool(more)
