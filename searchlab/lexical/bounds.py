"""For each term, the most that it adds to a score for a query weight of 1."""

import numpy as np

from searchlab.arrays import Array, Floats, Ints, Shorts, frozen
from searchlab.jit import kernel
from searchlab.lexical.segment import Segment
from searchlab.lexical.statistics import Scales
from searchlab.lexical.term_weights import Weighting


def derive_bounds(weighting: Weighting, segment: Segment, scales: Scales) -> Floats:
    postings = segment.posting_offsets, segment.documents, segment.codes
    return frozen(_bounds(*postings, *scales, weighting.saturation))


@kernel
def _bounds(
    offsets: Ints,
    documents: Shorts,
    codes: Array,
    frequencies: Floats,
    norms: Floats,
    saturation: float,
) -> Floats:
    bounds = np.zeros(len(offsets) - 1, np.float32)
    for term in range(len(bounds)):
        best = 0.0
        for posting in range(offsets[term], offsets[term + 1]):
            frequency = frequencies[codes[posting]]
            best = max(best, frequency / (saturation * frequency + norms[documents[posting]]))
        bounds[term] = best
    return bounds
