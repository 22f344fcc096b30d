"""Counts what lies within an element, by the places of a page's nodes and without a walk."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

from searchlab.ingest.extract.page_tree import Element


class Tally:
    """Counts some of a page's nodes, and their text, within any element."""

    def __init__(self, places: Iterable[int], sizes: Iterable[int] = ()) -> None:
        self._places = list(places)
        self._sums = [0, *accumulate(sizes)]

    @classmethod
    def of(cls, elements: list[Element]) -> "Tally":
        return cls([found.first for found in elements], [found.size for found in elements])

    def count(self, element: Element) -> int:
        return bisect_left(self._places, element.last) - bisect_left(self._places, element.first)

    def before(self, element: Element) -> int:
        return bisect_left(self._places, element.first)

    def size(self, element: Element) -> int:
        end = bisect_left(self._places, element.last)
        return self._sums[end] - self._sums[self.before(element)]


def outermost(elements: Iterable[Element]) -> Iterator[Element]:
    end = -1
    for element in elements:
        if element.first > end:
            end = element.last
            yield element


def merged(found: list[Element], more: Iterable[Element]) -> list[Element]:
    return list(outermost(sorted([*found, *more], key=lambda element: element.first)))


def places_within(elements: list[Element]) -> set[int]:
    return set().union(*(range(outer.first, outer.last) for outer in merged(elements, ())))
