"""A table's header is found, no row is lost, and each value is the one that was written."""

import csv
import json
import logging
import random

import pytest
from support import ids, read_documents, saved

from searchlab import Index, SearchlabError, UsageError
from searchlab.ingest.examples import ExampleReader, Fields
from searchlab.ingest.reader_options import ReaderOptions


def texts(content, name="a.csv", **options):
    return [row[2] for row in read_documents(saved(content, name), **options)]


def column(cells, separator=","):
    with saved("", "a.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [["id", "text", "v"], *([n, "owl", cell] for n, cell in enumerate(cells))]
        csv.writer(file, delimiter=separator).writerows(rows)
    return "a.csv"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("field,type,description\nage,int,Age\nname,text,Full name\n", ["Age", "Full name"]),
        ("field,type,description\nid,text,Key\nage,int,Age\n", ["Key", "Age"]),
        ("field,type,description\nage,int,Age\n\nname,text,Name\nzip,x,Z\n", ["Age", "Name", "Z"]),
        (",type,description\nage,int,Age\nname,text,Name\n", ["Age", "Name"]),
        ("field,,description\nage,int,Age\nname,text,Name\n", ["Age", "Name"]),
        ("a,b,size,summary\nid,text,none,Key\nage,int,3,Age\n", ["Key", "Age"]),
        ("word,description\nid,text\nowl,bird\n", ["text", "bird"]),
        ("text\nowl\ntitle\nbody\n", ["owl", "title", "body"]),
        ("text,2019,2020\nowl,5,6\nbat,7,8\n", ["owl", "bat"]),
    ],
)
def test_a_record_that_reads_like_a_header_is_a_record(content, expected):
    assert texts(content) == expected


def test_a_record_is_no_header_even_if_the_real_one_has_no_known_name():
    content = "column,type,meaning\nage,int,Age\nname,text,Full name\nzip,char,Code\n"
    with pytest.raises(SearchlabError, match="among 'column', 'type', 'meaning'"):
        texts(content)
    assert texts(content, text_fields=["meaning"]) == ["Age", "Full name", "Code"]


@pytest.mark.parametrize(
    "title",
    [
        "Export of 3 May\n",
        "Summary,,\n,,\n",
        "Title,Birds\nDescription,All of them\nRows,2\n\n",
        "Exported,2024-05-03,by the shop\n",
        "Shop,Birds,Final\n\n",
        "Column1,Column2,Column3\n",
        "0,1,2\n",
        "Document,,Facts\n",
    ],
)
def test_a_title_is_passed_over_and_named(title, caplog):
    caplog.set_level(logging.INFO, "searchlab")
    assert texts(title + "id,text,year\na,owl,2020\nb,bat,2021\n") == ["owl", "bat"]
    assert "above the header" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "1,review,fine\n2,comment,poor\n",
        "a,owl\nb,bat\n",
        "1,owl,2020\n2,title,2021\n3,bat,2022\n",
        "x,review,fine\ny,review,poor\nz,review,good\n",
        "I gave it 10 out of 10,good\nIt was far too long,bad\n",
    ],
)
def test_a_missing_header_is_named_and_columns_go_by_number(content):
    with pytest.raises(SearchlabError, match="may lack a header"):
        texts(content)
    assert texts(content, text_fields=["2"]) == [row.split(",")[1] for row in content.splitlines()]


@pytest.mark.parametrize("first", ["name", "text", "owl", ""])
def test_an_id_and_a_text_need_no_header(first):
    assert texts(f"1\t{first}\n2\tbat\n3\teel\n", name="a.tsv") == [first, "bat", "eel"]


def test_cells_with_no_heading_are_kept_unless_they_count_the_rows():
    found = read_documents(saved("\tid\ttext\t\n0\ta\towl\tsee me\n1\tb\tbat\t\n", "a.tsv"))
    assert [row[3] for row in found] == [{"column_4": "see me"}, {}]
    found = read_documents(saved(",text\n8004,owl\n3012,owl\n", "a.csv"))
    assert [row[3] for row in found] == [{"column_1": 8004}, {"column_1": 3012}]
    assert found[0][0] == read_documents(saved("text\nowl\n", "a.csv"))[0][0]


@pytest.mark.parametrize(
    "cells",
    [
        ["3.1", "3.10"],
        ["9.50", "12"],
        ["1e5", "2E3"],
        ["+1", "-1"],
        ["1_000", "2"],
        ["-0", ".5"],
        ["12345678901234567890", "1"],
        ["0.12345678901234567890"],
        ["555 123 456", "555 654 321"],
        ["192.168.100.200"],
        ["1,2", "3,4"],
        ["1,234.50"],
        ["2020-01-01-1234"],
        ["4711-1-13"],
        ["1.2-2020"],
        ["2020-01-01T00:00:00.123456789"],
    ],
)
def test_a_value_that_could_not_be_written_back_stays_as_it_is(cells):
    assert [row[3]["v"] for row in read_documents(column(cells))] == cells


def test_different_numerals_never_become_one_value():
    choose = random.Random(0)
    numerals = sorted({"".join(choose.choices("0011..e-", k=4)) for _ in range(900)})
    columns = {f"v{n}": sorted([*choose.sample(numerals, 3), "1.1"]) for n in range(300)}
    columns |= {"id": "abcd", "text": ["owl"] * 4}
    content = "".join(
        ",".join(row) + "\n" for row in [columns, *zip(*columns.values(), strict=True)]
    )
    found = read_documents(saved(content, "a.csv"))
    for name in list(columns)[:300]:
        assert [json.dumps(row[3][name]).strip('"') for row in found] == columns[name]


@pytest.mark.parametrize(
    ("cells", "options", "where", "keys"),
    [
        (["3.1", "3.10"], {}, "v = '3.10'", "1"),
        (["3.1", "3.10"], {}, "v in ('3.1', '4')", "0"),
        (["3.1", "3.2"], {}, "v = '3.10'", ""),
        (["3.1", "3.2"], {}, "v != '3.10'", "01"),
        (["3.1", "3.10"], {}, "v like 3.10", "1"),
        (["7", "8.0"], {}, "v in ('07', '8')", "1"),
        (["9.50", "12", "n/a", "100.00"], {}, "v < 10", "0"),
        (["9.50", "12", "n/a"], {}, "v in (9.5, 12)", "01"),
        (["9.50", "12", "n/a"], {}, "v is null", "2"),
        (["9.50", "12", "100.00"], {}, "v between '9' and '20'", "01"),
        (["9,50", "12,00"], {}, "v < 10", "0"),
        (["9,50", "1.200"], {}, "v > 1000", "1"),
        (["1,230", "2,500"], {"decimal": "comma"}, "v < 2", "0"),
        (["1,230", "2.50"], {"decimal": "point"}, "v > 1000", "0"),
        (["1,234.50", "999.00"], {}, "v > 1000", "0"),
        (["1 200", "950"], {}, "v > 1000", "0"),
        (["$1,200", "$9.50", "($3.00)", "-$4"], {}, "v < 10", "123"),
        (["1.200 €", "950 €"], {}, "v > 1000", "0"),
        (["7%", "12.5%"], {}, "v = 0.07 or v > '50%'", "0"),
        (["1,250 kg", "2,5 kg"], {}, "v < 2", "0"),
        (["+1", "-1", "1e5"], {}, "v > 0", "02"),
        (
            ["0.12345678901234567891", "0.12345678901234567892"],
            {},
            "v > 0.12345678901234567891",
            "1",
        ),
        (["9:30", "10:00", "1:15 PM"], {}, "v < '12:00:00'", "01"),
        (["9:30", "10:00"], {}, "v in ('09:30:00')", "0"),
        (["03/04/2020", "04/03/2020"], {"dates": "dmy"}, "v >= 2020-04", "0"),
        (["2020-01-01 00:00:00.000000001", "2020-01-01"], {}, "v > '2020-01-01T00:00:00'", "0"),
    ],
)
def test_filters_read_values_as_they_are_written(cells, options, where, keys):
    index = Index("new")
    index.update(column(cells), **options)
    assert "".join(sorted(ids(index.search("owl", where=where)))) == keys


@pytest.mark.parametrize("cells", [["2 GB", "500 MB"], ["1,234", "2,500"], ["doc-1", "doc-2"]])
def test_a_filter_guesses_no_number(cells):
    index = Index("new")
    index.update(column(cells, ";"))
    with pytest.raises(UsageError, match="do not compare"):
        index.search("owl", where="v < 100")


def test_labels_and_texts_are_not_altered():
    content = "text,label,category\n3.10,3.10,1\n1e5,3.1,x\n007,NA,2\n+1,+1,3\n"
    reader = ExampleReader("classifier", Fields(), Fields(), ReaderOptions())
    examples = reader.from_file(saved(content, "a.csv"), needs_targets=True)
    rows = [line.split(",")[:2] for line in content.splitlines()[1:]]
    assert [[*example.texts, *example.targets] for example in examples] == rows
