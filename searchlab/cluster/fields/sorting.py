"""Find where a search's first matches in a field's order are, without fetching every match."""

from collections import defaultdict

from searchlab.cluster.clause import Clause
from searchlab.cluster.client.connection import Json
from searchlab.cluster.fields.filter_fields import ORDER, VALUES, Kind, Mark
from searchlab.cluster.fields.listing import NO_HITS, counts_in, first_terms
from searchlab.cluster.fields.patterns import escaped
from searchlab.cluster.fields.stored_field import StoredField
from searchlab.store.comparisons import CLOCKS, MOMENTS, NUMBERS, TEXTS

MOST_SORTED = 10_000  # OpenSearch's default limit on a search's hits

# The groups that each kind's sort keys can be in.
_GROUPS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys([Kind.INTEGER, Kind.FLOAT, Kind.NUMERAL, Mark.CONSTANT], (NUMBERS,)),
    **dict.fromkeys([Kind.DATED, Kind.TEXT], (MOMENTS, TEXTS)),
    Kind.MOMENT: (MOMENTS,),
    Kind.CLOCK: (CLOCKS,),
}
_BLANKS = [Kind.TEXT + ORDER, Mark.CONSTANT + ORDER]  # They have no sort key.


def shortlists(
    field: StoredField, is_descending: bool, matching: Clause, k: int
) -> list[tuple[Clause, int]]:
    """All that come before the k-th value, the best of those with it, and all the unsorted."""
    unsorted = field.marked([Mark.UNSORTED])
    prefixes = [
        f"{kind}{ORDER}{group}"
        for kind in sorted(_GROUPS.keys() & {mark[0] for mark in field.marks})
        for group in _GROUPS[kind]
    ]
    lists = {
        str(place): first_terms(VALUES, k, escaped(field.key + prefix) + ".*", is_descending)
        for place, prefix in enumerate(prefixes)
    }
    aggregations = {
        "unsorted": {"filter": unsorted.query},
        "sorted": {"filter": (~unsorted).query, "aggs": lists},
    }
    body = {**NO_HITS, "query": matching.query, "aggs": aggregations}
    found = field.snapshot.connection.search(body)["aggregations"]
    if (others := found["unsorted"]["doc_count"]) > MOST_SORTED:
        raise field.snapshot.refusal(
            f"Sorting over {MOST_SORTED:,} matches whose {field.name} is a list, an object, "
            "a long text or an amount such as 5 kg"
        )
    before, last = _first_tokens(field, [found["sorted"][name] for name in lists], is_descending, k)
    ties = field.holding(last) if last else ~field.has_value | field.holding(_BLANKS)
    parts = [(ties & ~unsorted, k)]
    parts += [(field.holding(before) & ~unsorted, k)] * bool(before)
    parts += [(unsorted, others)] * bool(others)
    return parts


def _first_tokens(
    field: StoredField, aggregations: list[Json], is_descending: bool, k: int
) -> tuple[list[str], list[str]]:
    """Those before the k-th match's value, and those of that value, if it has one."""
    by_sort_key: dict[str, dict[str, int]] = defaultdict(dict)
    for aggregation in aggregations:
        for term, count in counts_in(aggregation).items():
            token = term.removeprefix(field.key)
            by_sort_key[token.partition(ORDER)[2]][token] = count
    before: list[str] = []
    for sort_key in sorted(sorted(by_sort_key, reverse=is_descending), key=lambda key: key[0]):
        k -= sum(by_sort_key[sort_key].values())
        if k <= 0:
            return before, list(by_sort_key[sort_key])
        before += by_sort_key[sort_key]
    return before, []
