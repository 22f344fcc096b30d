"""A batch of queries as the kernels take it."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Longs, Shorts
from searchlab.kernels import subroutine
from searchlab.lexical.bags import Bags
from searchlab.lexical.impacts import ImpactCache, ImpactLists


class Plan(NamedTuple):
    """Query q takes the steps offsets[q]:offsets[q + 1]: one for each term, the weightiest first.

    That order depends on the query alone, never on its batch or on the segments.
    """

    lists: ImpactLists
    offsets: Longs
    slots: Longs  # in `lists`
    weights: Floats  # 0 for a term that no row holds
    origins: Longs  # each step's place in `Bags.terms`


class Postings(NamedTuple):
    """What one step adds to the rows of one segment."""

    rows: Shorts
    impacts: Floats
    weight: np.float32


def plan_queries(cache: ImpactCache, queries: Bags) -> Plan:
    generation, loaded = cache.load(queries.terms)
    slots, sizes = np.array(loaded, np.int64), list(map(len, queries.tallies))
    counts = np.array([count for tally in queries.tallies for count in tally.values()], float)
    query_of_term = np.arange(len(sizes)).repeat(sizes)
    exact = cache.weighting.query_weights(counts, generation.idf[slots], query_of_term)
    weights = exact.astype(np.float32)
    order = np.lexsort((-weights, query_of_term))
    offsets = np.array([0, *accumulate(sizes)], np.int64)
    return Plan(generation.lists, offsets, slots[order], weights[order], order)


@subroutine
def postings_at(plan: Plan, step: int, place: int) -> Postings:
    starts, _, rows, impacts = plan.lists
    start, end = starts[plan.slots[step], place], starts[plan.slots[step], place + 1]
    return Postings(rows[start:end], impacts[start:end], plan.weights[step])
