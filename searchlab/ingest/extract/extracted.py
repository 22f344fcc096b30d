"""What a reader takes from a file, and the way back from that text to a place in the file."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from searchlab.ingest.sections import Heading


class Layout(NamedTuple):
    unit: str = "line"  # or "page", or "" if the file has neither
    starts: list[int] | None = None  # where in the text each begins, if not after each line end
    seconds: list[float] | None = None  # in a video: when each is shown
    frames: list[tuple[float, str]] | None = None  # a video's indexed ones: time and signature

    def locate(self, text: str, offset: int) -> int:
        """The line or page of a character, from 1."""
        if self.starts is None:
            return text.count("\n", 0, offset) + 1
        return max(bisect_right(self.starts, offset), 1)


NO_LINES = Layout("")  # A hit in such a file is placed by its section alone.


class Extracted(NamedTuple):
    title: str  # empty if the file states none
    text: str
    layout: Layout | None = Layout()  # None if it has no text
    metadata: Mapping[str, object] = {}
    headings: Sequence[Heading] = ()
