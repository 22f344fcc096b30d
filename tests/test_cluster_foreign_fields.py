"""Filters, sorting and facets on an index that searchlab did not make. A folder is the oracle."""

import random

import pytest
from support import ids

from searchlab import Index, SearchlabError, UsageError
from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.fields import listing
from searchlab.cluster.foreign import foreign_long_values

POOLS = {
    "count": [0, 7, -3, 2020, 2**31 - 1, [1, 9]],
    "serial": [2**53, 2**53 + 1, -(2**63), 7],
    "price": [0.0, -0.0, 9.99, 3.1, -2.5, 7],
    "day": ["2019-12-31T23:59:59.999Z", "2020-01-01T00:00:00Z", "2020-02-29T08:30:00Z"],
    "open": [True, False],
    "lang": [
        "en",
        "EN",
        "cafe\u0301",
        "a*",
        '"x" OR y',
        ["en", "de"],
        "9:30",
        "2020-01-05",
        "10",
        "1234",
        "2020-x",
    ],
    "team": ["law", "Law and order", "it"],
    "note": [
        "short",
        "long " * 60,
        "long " * 70 + "end",
        "z" * 257,
        "9" * 300,
        ["a" * 300, "b" * 300],
    ],
}
MAPPING = {
    "body": {"type": "text"},
    "count": {"type": "integer"},
    "serial": {"type": "long"},
    "price": {"type": "float"},
    "day": {"type": "date"},
    "open": {"type": "boolean"},
    "lang": {"type": "keyword"},
    "code": {"type": "keyword", "ignore_above": 9},
    "folded": {"type": "keyword", "normalizer": "lowercase"},
    "parts": {"type": "nested", "properties": {"size": {"type": "long"}}},
}
NUMBERS = ["0", "7", "9.99", "3.1", "'3.10'", "'7'", "'007'", "1e999", "-1e40", str(2**53 + 1)]
TEXTS = ["'en'", "'caf\u00e9'", "'a*'", "'\"x\" OR y'", "'09:30'", "'2020'", "9", "'law'", "'j'"]
LITERALS = {
    **dict.fromkeys(["count", "serial", "price"], NUMBERS),
    "day": [
        "2020",
        "2020-02",
        "2020-02-29",
        "'2020-01-01T03:00+03:00'",
        "'2020-01-01 00:00:00.0005'",
    ],
    "open": ["true", "false", "'true'", "0"],
    "lang": TEXTS,
    "team": ["'law'", "'j'", "'Law and order'"],
    "note": ["'short'", "'long'", "'m'", f"'{'z' * 257}'"],
}


@pytest.fixture(scope="module")
def both(cluster_address, tmp_path_factory):
    pick, address = random.Random(0), cluster_address()
    connection = Connection(parse_address(address))
    settings = {"number_of_shards": 1, "number_of_replicas": 0}
    connection.request("PUT", "", {"settings": settings, "mappings": {"properties": MAPPING}})
    rows = {}
    for number in range(40):
        row = {name: pick.choice(pool) for name, pool in POOLS.items() if pick.random() < 0.85}
        if number < len(POOLS["lang"]):  # Every literal then has a value to compare with.
            row["lang"] = POOLS["lang"][number]
        rows[f"d{number}"] = row | {"body": "owl" + " pad" * number}
    write_bulk(connection, (Action("index", *row) for row in rows.items()))
    connection.request("POST", "_refresh")
    local = Index(tmp_path_factory.mktemp("local") / "index")
    local.update((row | {"id": key} for key, row in rows.items()), text_fields=["body"])
    return local, Index(address, text_fields=["body"])


def passing(index, where):
    return sorted(index.search_many(["owl"], 40, where=where)[0].ids)


def test_random_filters_pass_the_same_documents(both):
    local, foreign = both
    pick = random.Random(0)
    wheres = ["lang like 'E_'", "not team like 'law%'", "lang like 'a*'", "team.keyword is null"]
    wheres += ["note like '%END'", "not note like 'long%'", "note is null", "note is not null"]
    wheres += ["note != 'short'", "not note != 'short'", "not note = 'short'"]
    wheres += ["id in ('d1', 'x')", "not (id != 'd2' and OPEN = true)"]
    for _ in range(150):
        field = pick.choice(list(POOLS))
        one, other = pick.choices(LITERALS[field], k=2)
        forms = [f"{operator} {one}" for operator in ("=", "!=", "<", "<=", ">", ">=")]
        forms += [f"in ({one}, {other})", f"between {one} and {other}", "is null"]
        wheres.append(f"{'not ' * pick.randrange(2)}{field} {pick.choice(forms)}")
    for where in wheres:
        assert passing(foreign, where) == passing(local, where.replace(".keyword", "")), where


@pytest.mark.parametrize("field", POOLS)
def test_the_order_is_the_same(both, field):
    for sort in field, f"{field}:desc":
        local, foreign = (ids(index.search("owl", 40, "bm25", sort=sort)) for index in both)
        assert foreign == local


def test_many_long_values_are_not_read(both, monkeypatch):
    local, foreign = both
    monkeypatch.setattr(foreign_long_values, "_MOST_READ", 3)
    assert passing(foreign, "note != 'short'") == passing(local, "note != 'short'") != []
    with pytest.raises(UsageError, match=r"out of note\.keyword, so only `is null`"):
        passing(foreign, "note like 'l%'")


def test_a_code_of_four_digits_needs_no_list_of_all_values(both, monkeypatch):
    local, foreign = both
    monkeypatch.setattr(listing, "MOST_LISTED", 2)
    for where in "lang = '2020'", "lang != '2020-01'", "lang in ('1234', 'en', '2020-01-05')":
        assert passing(foreign, where) == passing(local, where) != []
    with pytest.raises(UsageError, match="Comparing over"):
        passing(foreign, "lang = 10")


def test_a_query_of_too_many_words_says_what_to_do(both):
    with pytest.raises(SearchlabError, match=r"more terms than .* allows; shorten it"):
        both[1].search("owl " * 1100)


def test_facets_count_what_their_filters_find(both):
    _, foreign = both
    assert set(foreign.fields()) == {"id", "code", *POOLS}
    assert set(foreign.fields()["team"]) <= set(POOLS["team"])
    facets = foreign.facets() + foreign.facets("team = 'x'")
    assert {"count", "day", "open", "price", "team"} <= {facet.field for facet in facets}
    for choice in (choice for facet in facets for choice in facet.choices):
        assert len(passing(foreign, choice.where)) == choice.documents, choice.where


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yeer = 1", "No document has the field 'yeer'; there are id, code, count, day"),
        ("body = 'owl'", "by body, which has the type text and no keyword below it"),
        ("folded = 'A'", "has a normalizer"),
        ("parts.size = 1", "is in a nested object"),
        ("count = 'many'", "count has the type integer, which does not compare with 'many'"),
        ("day > 'now-1d'", "does not compare with 'now-1d'"),
        ("count like '1%'", "`like` needs a keyword"),
        ("team > 5", "team has values like"),
        ("code != 'x'", "leaves values of over 9 characters out of code"),
        ("id > 'd1'", "A test of id other than"),
    ],
)
def test_what_would_mean_something_else_is_refused(both, where, message):
    with pytest.raises(UsageError, match=message):
        passing(both[1], where)
