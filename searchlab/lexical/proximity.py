"""How often two terms stand close together, as in Metzler and Croft's dependence model (2005)."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Array, Doubles, Longs
from searchlab.lexical.positions import DOCUMENT_SHIFT, occurrences
from searchlab.lexical.segment import Segment

# Where the second term may be, from the first: following it, or on either side.
_WINDOWS = (1, 2), (-7, 7)


def occurrences_in(segment: Segment, numbers: Mapping[str, int], rows: Longs) -> dict[str, Longs]:
    """In these rows, for each term that has a number in the segment."""
    wanted = np.zeros(len(segment), bool)
    wanted[rows] = True
    return {term: occurrences(segment, at, wanted) for term, at in numbers.items() if at != ABSENT}


def closeness(
    terms: Sequence[str], idf: Doubles, found: Mapping[str, Longs], rows: Longs, norms: Array
) -> Doubles:
    """Each row's BM25 for the pairs of a query's neighbouring terms, which occur as `found`."""
    scores, order = np.zeros(len(rows)), np.argsort(rows)
    for place, (first, second) in enumerate(pairwise(terms)):
        if first != second and len(found.get(first, ())) and len(found.get(second, ())):
            starts, others = found[first], found[second]
            columns = order[np.searchsorted(rows, starts >> DOCUMENT_SHIFT, sorter=order)]
            for begin, last in _WINDOWS:
                near = others.searchsorted(starts + last, "right") - others.searchsorted(
                    starts + begin
                )
                counts = np.bincount(columns, near, len(rows))
                scores += min(idf[place], idf[place + 1]) * counts / (counts + norms)
    return scores
