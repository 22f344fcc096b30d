"""Which segments, or which shards, are worth rewriting."""

from collections.abc import Sequence
from typing import NamedTuple


class Occupancy(NamedTuple):
    """How well one segment or shard is used."""

    fullness: float  # its live contents, as a share of what one file can hold
    live_share: float  # the share of its contents that is live


def plan_merge(pieces: Sequence[Occupancy], thoroughly: bool = False, fewest: int = 2) -> list[int]:
    """The places of the pieces to rewrite together.

    A small piece is taken once the smaller ones add up to half its size, if that makes `fewest`
    pieces. So there are few small pieces, and a document is rewritten only a logarithmic number
    of times.
    """
    if thoroughly:
        wasteful = [place for place, piece in enumerate(pieces) if min(piece) < 1]
        is_only_the_last = len(wasteful) == 1 and pieces[wasteful[0]].live_share == 1
        return [] if is_only_the_last else wasteful
    chosen = {place for place, piece in enumerate(pieces) if piece.live_share <= 0.5}
    small = [place for place, piece in enumerate(pieces) if piece.fullness < 0.5]
    small.sort(key=lambda place: pieces[place].fullness)
    smaller = 0.0
    for count, place in enumerate(small):
        if 0 < pieces[place].fullness <= 2 * smaller and count + 1 >= fewest:
            chosen.update(small[: count + 1])
        smaller += pieces[place].fullness
    return sorted(chosen)
