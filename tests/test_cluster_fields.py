"""Filters, sorting and facets give on a cluster what they give in a folder."""

import os
import random
import re

import pytest
from support import ids, saved

from searchlab import Index, UsageError
from searchlab.cluster.fields import filters, listing, sorting, stored_field
from searchlab.cluster.fields.filter_fields import order_token
from searchlab.ingest.records.numerals import plain_number
from searchlab.store.comparisons import NUMBERS

POOLS = {
    "number": [0, 1, -1, 7, 2020, 3.1, -0.0, 1.0, -2.5, 1e22, 10**22, 2**63, 2**63 + 1, -(7**30)],
    "numeral": ["9.50", "007", "3.10", "1", "2020", "$12", "12%", "(5)", "0.10000000000000000001"],
    "price": ["1,200", "1.200", "$1,200", "$1,200.50", "2,000"],
    "comma": ["1,200", "3,5", "1.200", "7"],
    "weight": ["5 kg", "12 kg", "0.5 kg", "heavy"],
    "size": ["2 GB", "500 MB", "12 Angry Men", "ABC123", "1.2.3", "5."],
    "date": [
        *("2019-12-31", "2020-01", "2020-01-01", "2020-01-01T00:00:00Z", "2020-01-01 08:30"),
        *("2020-01-01T03:00+05:00", "2020-01-01T08:30:00.0000001", "2020-13-45", "0001-01-01"),
        *("2020-06-01 10 things", "2020-06-01x10:00", "2020-01-01T08:30:00+00:00"),
    ],
    "clock": ["9:30", "09:30", "10:00", "9:30 pm", "21:30:00", "0:00:01.5"],
    "word": [
        *("", " ", "en", "EN", "O'Neil", "caf\u00e9", "cafe\u0301", "CAF\u00c9", "\u017f", "s"),
        *("a.b*[c]", "a\0b", "a\nb", "\U0001f989", "\uffff", "\ud83d", '<1-2>@#&~"\\d', "x" * 300),
    ],
    "odd": [True, False, "true", "FALSE", None, [], {}, {"a": 1}, [[1, 2]], "en" * 4001],
}  # fmt: skip
EVERYTHING = [value for pool in POOLS.values() for value in pool]
FIELDS = [*POOLS, "mixed", "lists", "by.Name", '"dotted.name"', "id", "TITLE"]
LITERALS = [
    *(str(value) for value in POOLS["number"]),
    *("true", "false", "1e999", "2019", "20200101", "1200", "1.2", "5", "2020-01-01"),
    *("'true'", "'1.0'", "'7'", "'2020-06'", "'20200101'", "'6 kg'", "'0'"),
]


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def rows(count):
    pick = random.Random(0)
    for number in range(count):
        row = {name: pick.choice(pool) for name, pool in POOLS.items()}
        row["mixed"], row["dotted.name"] = pick.choices(EVERYTHING, k=2)
        row["lists"] = pick.choices(EVERYTHING, k=pick.randrange(4))
        row["by"] = {pick.choice(["name", "NAME"]): pick.choice(EVERYTHING)}
        yield {name: value for name, value in row.items() if pick.random() < 0.9} | {
            "id": pick.choice(["", "d", "DOC"]) + str(number),
            "title": pick.choice(POOLS["size"] + POOLS["word"][:8]),
            "text": "owl " * pick.randint(1, 3) + "bat " * (number % 3) + "pad " * number,
        }


def random_test(pick):
    field = pick.choice(FIELDS)

    def literal():
        value = pick.choice(POOLS.get(field, EVERYTHING) if pick.random() < 0.7 else EVERYTHING)
        is_text = isinstance(value, str) and len(value) < 1000 and pick.random() < 0.8
        return quoted(value) if is_text else pick.choice(LITERALS)

    def pattern():
        text = literal().strip("'").replace("''", "'")[:20].swapcase()
        return quoted("".join(pick.choices([one, "%", "_"], [8, 1, 1])[0] for one in text))

    forms = [f"{operator} {literal()}" for operator in ("=", "!=", "<", "<=", ">", ">=")]
    forms += [f"in ({literal()}, {literal()}, {literal()})", f"like {pattern()}", "is null"]
    forms += [f"between {literal()} and {literal()}"] * 2
    return f"{'not ' * pick.randrange(2)}{field} {pick.choice(forms)}"


def random_filter(pick):
    if pick.random() < 0.85:
        return random_test(pick)
    joint = pick.choice(["and", "or"])
    return f"{'not ' * pick.randrange(2)}({random_filter(pick)} {joint} {random_filter(pick)})"


def outcome(index, **options):
    """An error's example may be any document's."""
    try:
        return ids(index.search("owl", options.pop("k", 500), **{"ranker": "tfidf", **options}))
    except UsageError as error:
        return re.sub("(?s)values like .*", "", str(error))


def passing(index, where):
    try:
        return sorted(index.search_many(["owl"], 500, "bm25", where=where)[0].ids)
    except UsageError as error:
        return re.sub("(?s)values like .*", "", str(error))


@pytest.fixture(scope="module")
def both(cluster_address, tmp_path_factory):
    indexes = Index(tmp_path_factory.mktemp("local") / "index"), Index(cluster_address())
    indexes[0].update(rows(150))
    indexes[1].update(rows(150), shards=2, replicas=0)
    return indexes


def always_list(*_):
    raise filters._NeedsListingError


@pytest.mark.parametrize("is_listed", [False, True])
def test_random_filters_pass_the_same_documents(both, monkeypatch, is_listed):
    local, remote = both
    if is_listed:
        monkeypatch.setattr(filters._ItemTest, "_add", always_list)
    pick = random.Random(is_listed)
    wheres = [random_filter(pick) for _ in range(40 if is_listed else 150)]
    expected = [passing(local, where) for where in wheres]
    for where, keys in zip(wheres, expected, strict=True):
        assert passing(remote, where) == keys, where
    assert (
        sum(isinstance(keys, list) and 0 < len(keys) < 150 for keys in expected) > len(wheres) / 2
    )


def test_long_filters_stay_within_the_clusters_limits(both):
    local, remote = both
    numbers = list(map(str, range(5000)))
    for where in (
        f"number in ({','.join(numbers)})",
        "number = " + " or number = ".join(numbers[:300]),
    ):
        assert passing(remote, where) == passing(local, where) != []


def test_number_tokens_are_in_the_order_of_their_numbers():
    texts = ["0.10000000000000000001", "0.100000000000000000011", "0.1", "1e999", "0", "1e22"]
    numbers = [*map(plain_number, texts), 10**22, 10**22 + 1, 10**23, 1e23, 10**400, 2**53 + 1]
    numbers += [-number for number in numbers]
    for one in numbers:
        for other in numbers:
            first, second = order_token((NUMBERS, one)), order_token((NUMBERS, other))
            assert (first < second, first == second) == (one < other, one == other)


@pytest.mark.parametrize("field", FIELDS)
def test_the_first_hits_in_a_fields_order_are_the_same(both, field):
    local, remote = both
    for direction, k, where in (
        ("asc", 7, None),
        ("desc", 30, "clock < '10:00'"),
        ("desc", 149, None),
    ):
        options = {"sort": field.strip('"') + ":" + direction, "k": k, "where": where}
        assert len(expected := outcome(local, **options)) == k
        assert outcome(remote, **options) == expected


def test_other_rankers_sort_a_few_matches_and_refuse_many(both, monkeypatch):
    local, remote = both
    options = {"sort": "clock", "ranker": "tfidf > bm25(b=0.5)", "k": 5}
    monkeypatch.setattr(sorting, "MOST_SORTED", 120)
    few = options | {"where": "clock < '10:00'"}
    assert outcome(remote, **few) == outcome(local, **few)
    assert re.match("Sorting 120 or more results .* only on a local", outcome(remote, **options))
    assert outcome(remote, sort="clock", k=5) == outcome(local, sort="clock", k=5)
    assert "Sorting over 120 matches whose lists is a list" in outcome(remote, sort="lists", k=5)


def test_reranked_matches_are_sorted_as_in_a_folder(both, tiny, monkeypatch):
    monkeypatch.setattr(sorting, "MOST_SORTED", 120)
    options = {"sort": "clock:desc", "ranker": f"rerank(depth=9):{tiny}", "where": "number < 7"}
    local, remote = (outcome(index, **options) for index in both)
    assert 9 < len(local) < 120
    assert remote == local


def test_facets_and_names_are_the_same(both):
    local, remote = both
    assert remote.facets() == local.facets() != []
    where = "mixed = 1 or by.name = 1 or id = 1 or Number = 1 or odd = 1"
    assert remote.facets(where) == local.facets(where) != []
    assert remote.fields().keys() == local.fields().keys()
    assert all(value in POOLS["clock"] for value in remote.fields()["clock"])
    assert len(remote.fields()["clock"]) == 3


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yeer = 1", "No document has the field 'yeer'; there are id, title, by, clock, comma, "),
        ("by.age = 1", "No document has the field 'by.age'."),
        ("id = 1 or clock > 5", "Cannot read the filter at column 11: clock has "),
    ],
)
def test_a_wrong_filter_is_explained(both, where, message):
    assert passing(both[1], where).startswith(message)


def test_a_field_with_too_many_values_to_list_is_still_tested(cluster_address, monkeypatch, caplog):
    monkeypatch.setattr(listing, "MOST_LISTED", 10)
    monkeypatch.setattr(stored_field, "MOST_LONG", 10)
    local, remote = Index("local"), Index(cluster_address())
    remote.update([], shards=1, replicas=0)
    assert passing(remote, "a = 1") == outcome(remote, sort="a") == []
    for index in local, remote:
        index.update(
            {"id": f"ABC{n}", "text": "owl", "price": f"${n}.50", "at": f"2020-01-{n:02}T10:00Z"}
            | {"size": f"{n} kg", "shape": [[n]], "Year" if n % 2 else "YEAR": {"a": 1, "A": 2}}
            for n in range(1, 30)
        )
    for where in (
        *("id in ('ABC7', 'ABC8')", "id != 'ABC7'", "id like 'abc1%'", "id > 'ABC'"),
        *("price between 3 and 12", "price < '$9'", "at >= '2020-01-07 12:00+03:00'"),
        *("at between '2020-01-03' and '2020-01-09 09:00'", "size = '5 kg'", "shape is not null"),
        "Year is null",
    ):
        assert passing(remote, where) == passing(local, where) != []
    for where in "size > 5", "shape = 1", "year is null", "Year.a = 1":
        assert "works only on a local index" in passing(remote, where)
    assert remote.facets("price = 1") == []
    assert "The values of price are left out" in caplog.text


def test_files_have_a_path_and_a_time(cluster_address):
    for name, time in ("a/x", 2e9), ("b/y", 1e9), ("b/z", 1.5e9):
        os.utime(saved(f"owl {name}", f"docs/{name}.txt"), (time, time))
    local, remote = Index("local"), Index(cluster_address())
    local.update("docs")
    remote.update("docs", shards=1, replicas=0)
    assert remote.facets() == local.facets() != []
    assert remote.fields() == local.fields()
    os.utime("docs/b/y.txt", (2.1e9, 2.1e9))
    for index in local, remote:
        index.update("docs")
        index.update([{"id": "own", "text": "owl", "Path": "docs/b/own"}])
    for options in (
        {"where": "path like 'DOCS/b/%'"},
        {"where": "modified >= 2030"},
        {"sort": "modified:desc"},
        {"sort": "path", "k": 2},
    ):
        assert 1 < len(expected := outcome(local, **options)) < 5
        assert outcome(remote, **options) == expected
