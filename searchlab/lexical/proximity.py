"""How often two terms stand close together, as in Metzler and Croft's dependence model (2005)."""

from collections.abc import Iterator

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Doubles, Ints, Longs
from searchlab.lexical.positions import DOCUMENT_SHIFT, occurrences
from searchlab.lexical.segment import Segment

# Where the second term may be, from the first: following it, or on either side.
_WINDOWS = (1, 2), (-7, 7)


def count_pairs(segment: Segment, pairs: Ints, documents: Longs) -> Iterator[tuple[int, Doubles]]:
    """For each pair that the segment has, its place and its counts: (windows, documents)."""
    wanted = np.zeros(len(segment), bool)
    wanted[documents] = True
    known = {int(term) for pair in pairs for term in pair} - {ABSENT}
    found = {term: occurrences(segment, term, wanted) for term in known}
    order = np.argsort(documents)
    for place, (first, second) in enumerate(pairs):
        if len(found.get(first, ())) and len(found.get(second, ())):
            starts, others = found[first], found[second]
            columns = order[np.searchsorted(documents, starts >> DOCUMENT_SHIFT, sorter=order)]
            partners = (
                others.searchsorted(starts + last, "right") - others.searchsorted(starts + begin)
                for begin, last in _WINDOWS
            )
            yield (
                place,
                np.stack([np.bincount(columns, counts, len(documents)) for counts in partners]),
            )
