"""Find a place of a composed text again in the text as it was written."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from searchlab.analysis.analyzer import compose


def written_places(text: str, places: Iterable[int]) -> Iterator[int]:
    """`places` are characters of `compose(text)`, in rising order. No letter loses its accents."""
    written = composed = 0
    for place in places:
        piece = _longest_piece(text, written, place - composed)
        written += len(piece)
        composed += len(compose(piece))
        yield written


def _longest_piece(text: str, start: int, most: int) -> str:
    """The text from `start` on that composes to at most so many characters."""

    def composed_length(size: int) -> int:
        return len(compose(text[start : start + size]))

    if composed_length(most) == most < composed_length(most + 1):  # Nothing has moved.
        return text[start : start + most]
    beyond = most + 1
    while start + beyond < len(text) and composed_length(beyond) <= most:
        beyond *= 2
    size = bisect_right(range(beyond + 1), most, key=composed_length) - 1
    return text[start : start + size]
