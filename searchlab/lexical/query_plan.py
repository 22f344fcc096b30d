"""A batch of queries as the kernels take it."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Doubles, Floats, Longs, Out, Shorts
from searchlab.kernels import kernel, subroutine
from searchlab.lexical.bags import Bags
from searchlab.lexical.impacts import ImpactCache, ImpactLists
from searchlab.lexical.term_weights import weigh_query


class Plan(NamedTuple):
    """Query q takes the steps offsets[q]:offsets[q + 1]: one for each term, the weightiest first.

    That order depends on the query alone, never on its batch or on the segments.
    """

    lists: ImpactLists
    offsets: Longs
    slots: Out[Longs]  # in `lists`
    weights: Out[Floats]  # 0 for a term that no row holds
    origins: Out[Longs]  # each step's place in `Bags.terms`


class Postings(NamedTuple):
    """What one step adds to the rows of one segment."""

    rows: Shorts
    impacts: Floats
    weight: np.float32


def plan_queries(cache: ImpactCache, queries: Bags) -> Plan:
    generation, slots = cache.load(queries.terms)
    counts = [count for tally in queries.tallies for count in tally.values()]
    plan = Plan(
        generation.lists,
        np.array([0, *accumulate(map(len, queries.tallies))], np.int64),
        np.array(slots, np.int64),
        np.empty(len(slots), np.float32),
        np.empty(len(slots), np.int64),
    )
    _weigh_and_order(plan, cache.weighting.is_cosine, np.array(counts, float), np.empty(len(slots)))
    return plan


@kernel
def _weigh_and_order(plan: Plan, is_cosine: bool, counts: Doubles, idf: Out[Doubles]) -> None:
    lists, offsets, slots, weights, origins = plan
    for query in range(len(offsets) - 1):
        first, last = offsets[query], offsets[query + 1]
        for step in range(first, last):
            idf[step] = lists.idf[slots[step]]
        weigh_query(is_cosine, counts[first:last], idf[first:last], weights[first:last])
        for origin in range(first, last):  # An insertion sort, which keeps ties in their order.
            step, slot, weight = origin, slots[origin], weights[origin]
            while step > first and weights[step - 1] < weight:
                slots[step], weights[step] = slots[step - 1], weights[step - 1]
                origins[step] = origins[step - 1]
                step -= 1
            slots[step], weights[step], origins[step] = slot, weight, origin


@subroutine
def postings_at(plan: Plan, step: int, place: int) -> Postings:
    starts, rows, impacts = plan.lists.starts, plan.lists.rows, plan.lists.impacts
    start, end = starts[plan.slots[step], place], starts[plan.slots[step], place + 1]
    return Postings(rows[start:end], impacts[start:end], plan.weights[step])
