"""Files of queries, as people type them and as analytics tools export them."""

import json

import openpyxl
import pytest
from support import saved

from searchlab import SearchlabError
from searchlab.ingest.queries import read_queries
from searchlab.messages import described

TEXTS = ["barn owl", "bats at night"]
ANALYTICS = """# ----------------------------------------
# Site search
# Start date: 20240101
# ----------------------------------------

Search term,Event count,Total users
,61,40,Grand total
barn owl,52,31
bats at night,9,9
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "Search term\nbarn owl\nbats at night\n"),
        ("q.txt", "Search term\nbarn owl\nbats at night\n"),
        ("q.txt", "Search term,Count\nbarn owl,52\nbats at night,9\n"),
        ("q.csv", ANALYTICS),
        ("q.csv", "Top queries,Clicks,CTR\nbarn owl,52,3.1%\nbats at night,n/a,0%\n"),
        ("q.csv", "Count,What people typed\n52,barn owl\n9,bats at night\n"),
        ("q.csv", "Suchbegriff;Anzahl\nbarn owl;1.052\nbats at night;9\n"),
        ("q.csv", "Page,Visitor search,Search count\n/a,barn owl,5\n/b,bats at night,9\n"),
        ("q.csv", "Suchbegriff\nbarn owl\nbats at night\n"),
        ("q.csv", "Report for May\n\nSearch term\nbarn owl\nbats at night\n"),
        ("q.csv", "barn owl\nbats at night\n"),
        ("q.csv", "barn owl,52\nbats at night,9\n"),
        ("q.tsv", "barn owl\t52\nbats at night\t9\n"),
        ("q.json", json.dumps(TEXTS)),
        ("q.json", json.dumps(TEXTS, indent=2)),
        ("q", json.dumps(TEXTS)),
        ("q.jsonl", "\n".join(map(json.dumps, TEXTS))),
        ("q.json", json.dumps({"queries": TEXTS})),
        ("q.json", json.dumps({"queries": [{"query": text} for text in TEXTS]})),
        ("q.json", json.dumps([{"searchTerm": text, "count": 1} for text in TEXTS])),
        ("q.json", json.dumps({"1": TEXTS[0], "2": TEXTS[1]})),
    ],
)
def test_the_queries_are_found(name, content):
    assert read_queries(saved(content, name)) == {"1": "barn owl", "2": "bats at night"}


@pytest.mark.parametrize("name", ["q.tsv", "q.txt", "q.csv"])
@pytest.mark.parametrize("more", ["", "\ten", "\t3\ten"])
@pytest.mark.parametrize("texts", [TEXTS, ["owl", "question"], ["Barn owls", "Bats"]])
def test_no_first_row_is_lost_for_an_id_without_digits(name, more, texts):
    content = f"qa\t{texts[0]}{more}\nqb\t{texts[1]}{more}\n"
    assert read_queries(saved(content, name)) == {"qa": texts[0], "qb": texts[1]}


def test_a_sheet_of_search_terms_keeps_what_it_shows():
    workbook = openpyxl.Workbook()
    for row in [["Searches in May"], [], ["Begriff", "Anzahl"], ["owl", 5], [3.1, 2], ["bat", 1]]:
        workbook.active.append(row)
    workbook.active["A5"].number_format = "0.00"
    workbook.save("q.xlsx")
    assert list(read_queries("q.xlsx").values()) == ["owl", "3.10", "bat"]


def test_a_doubtful_first_row_is_named(caplog):
    read_queries(saved("Suchbegriff\nowl\n", "q.csv"))
    assert "'Suchbegriff' is taken for a heading" in caplog.text
    assert len(read_queries(saved("Paris hotels\nRome flights\n", "q.csv"))) == 2
    assert "'Paris hotels' is a query" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "Stadt,Wort,Anzahl\nBern,eule,5\n"),
        ("q.json", '[{"a": "owl", "b": 1}]'),
        ("q.json", '{"a": [{"query": "owl"}], "b": [{"query": "bat"}]}'),
    ],
)
def test_an_error_names_its_option_only_in_a_hint(name, content):
    with pytest.raises(SearchlabError) as caught:
        read_queries(saved(content, name))
    assert "=...`" not in str(caught.value)
    assert "=...`" in described(caught.value)
