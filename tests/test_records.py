"""Files with one document for each record, as people really save them."""

import csv
import gzip
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from support import CLI, read_documents, saved

from searchlab import Index, SearchlabError

HEADER = ["ID", "Title", "Body", "year", "day"]
ROWS = [
    ["007", "Café crème", 'Très apprécié, dit-il; "l’été"\nà Genève.', 2020, date(2020, 1, 31)],
    ["8", "Thé", "Une théière coûte dix € au marché.", None, date(2021, 12, 1)],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
EXPECTED = [(*row[:3], {"year": row[3], "day": str(row[4])}) for row in ROWS]


def table(separator=",", rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_json(value, **options):
    return json.dumps(value, default=str, **options)


LINES = "\n".join(map(as_json, RECORDS))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table()),
        ("a.CSV", table(";")),
        ("a.csv", "sep=;\n" + table(";")),
        ("a.csv", table(quoting=csv.QUOTE_ALL)),
        ("a.csv", table().replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", table().encode("cp1252")),
        ("a.csv", table(rows=[["Export of 3 May"], [], HEADER, [""] * 5, *ROWS, []])),
        ("a.csv", table(rows=[HEADER, ROWS[0], HEADER, ROWS[1]])),
        (
            "a.csv",
            table(rows=[[key, *row] for key, row in zip(["", 0, 1], [HEADER, *ROWS], strict=True)]),
        ),
        ("a.csv", table().replace("2020-01-31", "31/01/2020").replace("2021-12-01", "1/12/2021")),
        ("a.csv.gz", gzip.compress(table().encode(), mtime=0)),
        ("a.tsv", table("\t").encode("utf-16")),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("a.json", LINES),
        ("a.json", as_json(RECORDS)),
        ("a.jsonl", as_json(RECORDS, indent=2)),
        ("a.json", as_json({"count": 2, "results": RECORDS})),
        ("a.json", "\n".join(as_json(record, indent=1) for record in RECORDS)),
    ],
)
def test_every_text_form_gives_the_same_documents(name, content):
    assert read_documents(saved(content, name)) == EXPECTED


def test_a_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes for the reader"])
    sheet = workbook.create_sheet("Data")
    for row in [["Export"], [], HEADER, *ROWS]:
        sheet.append(row)
    workbook.save("a.xlsx")
    assert read_documents("a.xlsx") == EXPECTED
    workbook.copy_worksheet(sheet).delete_rows(5)
    workbook.save("a.xlsx")
    with pytest.raises(SearchlabError, match=r"tables: 'Data', 'Data Copy'.\n.* `table="):
        read_documents("a.xlsx")
    assert read_documents("a.xlsx", table="data copy") == EXPECTED[:1]


def test_parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), "a.parquet")
    assert read_documents("a.parquet") == EXPECTED


def test_a_sqlite_table_is_read_with_the_commits_in_its_log():
    with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE users (login)")
        database.execute(f'CREATE TABLE "my ""notes""" ({", ".join(HEADER)})')
        index = Index("new")
        for row in ROWS:
            database.execute(
                'INSERT INTO "my ""notes""" VALUES (?,?,?,?,?)', [*row[:4], str(row[4])]
            )
            assert index.update("a.db").added == 1
        assert read_documents("a.db") == EXPECTED


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.docx", "a.pdf"])
def test_a_half_written_file_is_named(name):
    content = gzip.compress(table().encode())[:-20] if "gz" in name else b"PK\3\4 and no more"
    with pytest.raises(SearchlabError, match=f"Cannot read {name}"):
        read_documents(saved(content, name))


def test_chinese_in_gb18030():
    text = "id,text\n1,今天天气很好，我们一起去公园散步吧。\n2,图书馆里有很多关于历史的书。\n"
    assert read_documents(saved(text.encode("gb18030"), "a.csv")) == read_documents(
        saved(text, "a.csv")
    )


def test_ms_marco_has_no_header_and_quotes_nothing():
    rows = [("0", '"An open quote, here'), ("1", 'ends" there'), ("2", "text")]
    found = read_documents(saved("".join(f"{key}\t{text}\n" for key, text in rows), "a.tsv"))
    assert [(key, text) for key, _, text, _ in found] == rows


def test_a_very_long_cell():
    text = "word, " * 100_000 + "end"
    assert read_documents(saved(table(rows=[["id", "text"], [1, text]]), "a.csv"))[0][2] == text


def test_trec_and_smart():
    trec = """<DOC><DOCNO> AP-1 </DOCNO><HEAD>Owls</HEAD><DATE>880212</DATE>
    <TEXT><P>Barn &amp; snowy</P></TEXT></DOC>"""
    assert read_documents(saved(trec)) == [("AP-1", "Owls", "Barn & snowy", {"date": "880212"})]
    smart = ".I 001\n.T\nOwls\n.A\nTyto\n.W\nBarn and\nsnowy\n.X\n1\t5\t1\n"
    assert read_documents(saved(smart)) == [("1", "Owls", "Barn and snowy", {"author": "Tyto"})]


def test_named_fields_settle_the_rest(command):
    saved("key,q,a,text\n1,Why?,Because.,x\n", "a.csv")
    flags = ["--id-field", "KEY", "--text-field", "q", "--text-field", "a"]
    assert "id from 'key', text from 'q' and 'a'" in command("index", "faq", "a.csv", *flags).stderr
    saved("key,q,a,text\n1,Why?,Because.,x\n2,How?,So.,y\n", "a.csv")
    assert Index("faq").update().added == 1
    assert Index("faq").document("2").text == "How?\n\nSo."
    misspelt = command("index", "faq", "a.csv", "--title-field", "titel", status=1)
    assert "titel" in misspelt.stderr


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", "2.5", "n/a"], {}, [1, 2.5, None]),
        (["1,5", "1.234,25"], {}, [1.5, 1234.25]),
        (["01234", "20095"], {}, ["01234", "20095"]),
        (["TRUE", "false"], {}, [True, False]),
        (["3 May 2020", "Jan 5, 2021"], {}, ["2020-05-03", "2021-01-05"]),
        (["2020-05-03 14:00"], {}, [datetime(2020, 5, 3, 14).isoformat()]),
        (["03/04/2020"], {"dates": "mdy"}, ["2020-03-04"]),
        (["1,234"], {"decimal": "comma"}, [1.234]),
    ],
)
def test_columns_get_types(cells, options, values):
    saved(
        table(";", [["id", "text", "v"], *([n, "x", cell] for n, cell in enumerate(cells))]),
        "a.csv",
    )
    assert [row[3]["v"] for row in read_documents("a.csv", **options)] == values


def test_an_ambiguous_date_stays_text_and_says_why(caplog):
    assert read_documents(saved("id,text,on\n1,x,03/04/2020\n", "a.csv"))[0][3] == {
        "on": "03/04/2020"
    }
    assert "2020-04-03 or 2020-03-04; give `dates='dmy'` or mdy" in caplog.text


def test_records_with_no_id_survive_a_new_order_and_exact_copies():
    index = Index("new")
    assert index.update(saved("text\nowl\nbat\nowl\n", "a.csv")).added == 2
    changes = index.update(saved("text\ncat\nbat\nowl\n", "a.csv"))
    assert (changes.added, changes.unchanged, changes.removed) == (1, 2, 0)


def test_a_bad_record_fails_or_is_skipped_and_loses_its_old_version(command, as_json):
    command("index", "docs", saved("id,text\n1,owl\n2,bat\n3,cat\n", "a.csv"))
    saved("id,text\n1,eel\n2,bat, and more\n1,again\n3,cat\n", "a.csv")
    assert "a.csv, line 3" in command("index", "docs", status=1).stderr
    assert Index("docs").document("1").text == "owl"
    changes = as_json("index", "docs", "--skip-bad")
    assert changes == {"added": 0, "updated": 1, "removed": 1, "unchanged": 1, "skipped": 2}
    assert [Index("docs").document(key).text for key in "13"] == ["eel", "cat"]
    assert not Index("docs").search("bat")


def test_lines_appended_to_a_file_are_read_alone_and_keep_their_numbers():
    index = Index("new")
    index.update(saved(LINES + "\n", "a.jsonl"))
    with pytest.raises(SearchlabError, match=r"line 3: an earlier, different"):
        index.update(saved(LINES + '\n{"id": "8", "text": "owl"}\n', "a.jsonl"))
    changes = index.update(saved(LINES + '\n{"id": "9", "text": "owl"}\n', "a.jsonl"))
    assert (changes.added, changes.unchanged, changes.removed) == (1, 2, 0)


@pytest.mark.parametrize("content", [table().encode(), gzip.compress(LINES.encode(), mtime=0)])
def test_stdin_needs_no_suffix(content):
    subprocess.run([*CLI, "index", "piped", "-"], input=content, check=True)
    assert Index("piped").document("007").title == "Café crème"


def test_a_file_that_expands_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("searchlab.ingest.compression.FREE_BYTES", 1000)
    with pytest.raises(SearchlabError, match="expands over 200 times"):
        read_documents(saved(gzip.compress(b"a " * 5_000_000), "a.txt.gz"))


@pytest.mark.parametrize(
    ("name", "library"),
    [("a.pdf", "pypdfium2"), ("a.xlsx", "openpyxl"), ("a.parquet", "pyarrow.parquet")],
)
def test_a_missing_library_names_its_extra(name, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(SearchlabError, match=rf"{name}: it needs `pip install '\.\[files\]'`"):
        read_documents(saved("owl", name))


def test_cisis_original_files_score_as_its_beir_copy(data):
    folder, results = data / "ir/cisi", []
    for corpus, queries, qrels in (
        ("corpus.jsonl", "queries.jsonl", "qrels/test.tsv"),
        ("original/CISI.ALL", "original/CISI.QRY", "original/CISI.REL"),
    ):
        index = Index(Path(corpus).name)
        index.update(folder / corpus)
        results.append(index.compare(folder / queries, folder / qrels, ["bm25"]))
    assert results[0].queries == results[1].queries == 76
    assert results[1].rankers[0].metrics == pytest.approx(results[0].rankers[0].metrics, abs=1e-9)


def test_a_half_written_table_drops_nothing():
    text = "id,text,year\n" + "".join(f"{n},the whole text,2020\n" for n in range(10))
    index = Index("new")
    index.update(saved(text, "a.csv"))
    with pytest.raises(SearchlabError, match=r"line 10: .*half written"):
        index.update(saved(text[:-34], "a.csv"))


def test_words_between_commas_are_no_header():
    texts = ["a first passage", "Mail has a date, subject, body, and more", "a, b, c, and d"]
    found = read_documents(
        saved("".join(f"{n}\t{text}\n" for n, text in enumerate(texts)), "a.tsv")
    )
    assert [row[2] for row in found] == texts


def test_a_wrapper_with_a_message_is_no_document(caplog):
    wrapper = {"status": "ok", "message": "success", "data": RECORDS}
    assert read_documents(saved(as_json(wrapper), "a.json")) == EXPECTED
    article = {"id": 1, "article": "owl", "comments": [{"id": 5, "text": "nice"}]}
    assert read_documents(saved(as_json(article), "a.json"), text_fields=["article"])[0][2] == "owl"
    assert "name its `text_fields=...`" in caplog.text


def test_an_odd_cell_is_named_and_changes_no_id(caplog):
    index = Index("new")
    index.update(saved("text,year\nowl,2020\nbat,2021\n", "a.csv"))
    changes = index.update(saved("text,year\nowl,2020\nbat,2021\neel,unknown\n", "a.csv"))
    assert (changes.added, changes.removed) == (1, 0)
    assert "'unknown' is not a number" in caplog.text
    assert [hit.snippet for hit in index.search("owl bat eel", where="year > '2020'")] == ["bat"]


def test_a_full_text_table():
    with closing(sqlite3.connect("a.db")) as database, database:
        database.execute("CREATE VIRTUAL TABLE notes USING fts5(title, body)")
        database.execute("INSERT INTO notes VALUES ('Owls', 'hoot')")
    assert read_documents("a.db")[0][1:3] == ("Owls", "hoot")
