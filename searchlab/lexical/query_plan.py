"""A batch of queries as the kernels take it."""

from typing import NamedTuple

from searchlab.arrays import Floats, Ints, Longs


class Plan(NamedTuple):
    """The queries' known terms, end to end. Each query has its weightiest first."""

    offsets: Longs
    terms: list[Ints]  # as each segment numbers them
    weights: Floats
    query_terms: Longs  # as the queries' dictionary numbers them
