import json
import os
import threading
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from support import build, ids, read_documents, saved, write_jsonl

from searchlab import Index, SearchlabError
from searchlab.ingest.formats import FORMATS, imported
from searchlab.ingest.qrels import read_judgments
from searchlab.ingest.queries import read_queries

ROWS = [
    {"_id": "1", "title": "Café crème", "text": "Le café est très apprécié à Genève, l’été."},
    {"_id": "2", "title": "Thé", "text": "Une théière coûte dix € au marché."},
]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def documents(content, encoding=None):
    return read_documents(saved(content), encoding=encoding)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n \n\n"),
        CLEAN.replace("\n", "\n\ufeff"),
        CLEAN.rstrip(),
        CLEAN.replace('"_id"', '"ID"').replace('"text"', '"Contents"').replace('"1"', "1"),
        pytest.param("\n" * 600_000 + CLEAN, id="the first accent comes late"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert documents(content) == [(row["_id"], row["title"], row["text"], {}) for row in ROWS]


def test_a_pipe_is_read_like_a_file():
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=(CLEAN.encode(),), daemon=True).start()
    assert Index("new").update("pipe").added == 2


def test_other_fields_become_metadata():
    line = '{"id": 12345678901234567890123, "text": null, "n": NaN, "metadata": {"year": 2020}}'
    assert documents(line) == [("12345678901234567890123", "", "", {"n": None, "year": 2020})]


def test_text_may_hold_line_separators_nul_and_half_an_emoji():
    index = Index("new")
    index.update(saved('{"id": "a", "text": "one\u2028two \\u0000 three \\ud83d"}'))
    assert index.search("three")[0].snippet == "one two \0 three \ufffd"
    assert index.update("file").unchanged == 1


def test_a_record_with_no_id_gets_one_from_its_content():
    [alone] = documents('{"text": "owl"}')
    assert documents('{"text": "bat"}\n{"text": "owl"}')[1] == alone


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"_id": "3", "text": "half writ', "on each line .Unterminated string"),
        ("[", "starts an array"),
        ('"a string"', "one {object} on each line"),
        ('{"_id": "3", "words": "x"}', "no text field .* among '_id', 'words'"),
        ('{"_id": "", "text": "x"}', "not an empty one"),
        ('{"_id": null, "text": "x"}', "not an empty one"),
        ('{"_id": 1.5, "text": "x"}', "not 1.5"),
        ('{"_id": true, "text": "x"}', "not True"),
        ('{"_id": "\\ud83d", "text": "x"}', "surrogate"),
        ('{"_id": "a\\u0000", "text": "x"}', "NUL"),
        ('{"_id": "3", "text": {"a": 1}}', "'text' must be text"),
        ('{"_id": "3", "text": "x", "size": 1e999}', "metadata"),
        ('{"_id": "1", "text": "another"}', "earlier, different document has the id '1'"),
        pytest.param('{"a":' * 100_000, "nests too deeply", id="nested"),
    ],
)
def test_a_bad_line_is_named_and_changes_nothing(line, cause):
    index = build({"old": "kept"})
    files = sorted(index.path.iterdir())
    for target in (index, Index("new")):
        with pytest.raises(SearchlabError, match=f"^file, line 4: .*{cause}"):
            target.update(saved(CLEAN + "\n" + line))
    assert ids(index.search("kept café")) == ["old"]
    assert sorted(index.path.iterdir()) == files
    assert not Index("new").path.exists()


def test_a_wrong_encoding_is_reported_with_its_line():
    with pytest.raises(SearchlabError, match=r"(?s)line 2: this is not utf-8 text.*`encoding="):
        documents(b'{"text": "owl"}\n' + CLEAN.encode("cp1252"), "utf-8")


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("searchlab.ingest.input_file.MAX_DOCUMENT_CHARACTERS", 50)
    with pytest.raises(SearchlabError, match="line 1: it exceeds 50"):
        documents(CLEAN)


def test_a_source_that_cannot_be_read_drops_nothing():
    index = build({"old": "kept"})
    with pytest.raises(SearchlabError, match="Cannot read missing: No such file"):
        index.update("missing")
    assert index.update(saved("")).removed == 0
    assert index.info().documents == 1


def test_queries_keep_their_order_and_their_quotes():
    rows = [{"_id": 9, "text": '"a b"'}, {"qid": "1", "Query": "c", "metadata": {}}]
    assert list(read_queries(write_jsonl("q", rows)).items()) == [("9", '"a b"'), ("1", "c")]
    with pytest.raises(SearchlabError, match=r"line 3: .* the id '9'"):
        read_queries(write_jsonl("q", [*rows, {"_id": "9", "text": "other"}]))


TOPICS = """<top>
<num> Number: 001
<title> barn owl
<desc> Description: Where does it nest?
</top>
<top><num>2</num><title>bats, at night</title><desc>Why?</desc></top>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "barn owl\n\nbats, at night\n"),
        ("q.txt", "1\tbarn owl\n2\tbats, at night\n"),
        ("q.tsv", "1\tbarn owl\r\n2\tbats, at night"),
        ("q.csv", 'QID,Query\n1,barn owl\n2,"bats, at night"\n'),
        ("q.txt", "Query\nbarn owl\nbats, at night\n"),
        ("q.tsv", "1\tbarn owl\t\n2\tbats, at night\t\n"),
        ("q.csv", 'topic,query\n2,"bats, at night"\n1,barn owl\n'),
        ("q", TOPICS),
        ("q", ".I 1\n.W\nbarn owl\n.I 2\n.W\nbats,\nat night\n"),
    ],
)
def test_queries_in_every_form(name, content):
    assert read_queries(saved(content, name)) == {"1": "barn owl", "2": "bats, at night"}


def test_queries_are_never_numbered_in_silence(caplog):
    assert read_queries(saved("Nr,Query\n7,owl\n", "q.csv")) == {"1": "owl"}
    assert "'Nr', 'Query', so the queries are numbered from 1" in caplog.text
    assert read_queries(saved("how to get name, id, title\nowl\n", "q.txt"))["2"] == "owl"


def test_query_fields_are_joined(as_json):
    index = build({"a": "a nest"})
    assert as_json("run", index.path, saved(TOPICS))["1"] == {}
    assert (
        "a" in as_json("run", index.path, "file", "--query-field=title", "--query-field=desc")["1"]
    )


def test_smart_judgments_list_what_is_relevant():
    assert read_judgments(saved("  1  28\t0\t0.000000\n 01  35\t0\t0.000000\n")) == {
        "1": {"28": 1, "35": 1}
    }


def test_judgments_that_count_the_queries_are_matched_by_position(caplog):
    index = build({"a": "owl", "b": "bat"})
    comparison = index.compare({1: "owl", 4: "bat"}, {1: {"a": 1}, 2: {"b": 1}}, "tfidf")
    assert (comparison.queries, comparison.rankers[0].metrics["AP"]) == (2, 1)
    assert "by position" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "query-id\tcorpus-id\tscore\r\n1\t007\t2\r\n1\tb\t0\r\n",
        "1\t007\t2\n\n1\tb\t0\n1\t007\t2",
        "1 Q0 007 2\n1 0  b 0\n",
        "1\t0\t007\t2\n1\t0\tb\t0\n",
        "1 0 007\t2\n1 0 b\t0\n",
        "1 0\t007\t2\n1\t0 b\t0\n1 0 b 0\n",
        "1\t007\t2\t\n1\tb\t0\t\n",
        "1\t007\t2\nquery-id\tcorpus-id\tscore\n1\tb\t0\n",
        'My judgments\n;;\nScore;Doc ID;QID\n2,0;"007";1\n0;b;1\n;;\n',
        "query-id\tcorpus-id\tscore\n1\t007\t2E+00\n1\tb\t0.0\n".encode("utf-16"),
    ],
)
def test_judgments_in_beir_and_trec_forms(content):
    assert read_judgments(saved(content)) == {"1": {"007": 2, "b": 0}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\ta\t1\n1\tb\n", "line 2: a judgment needs"),
        ("1\ta\t1\n1\tb\thigh\n", "line 2: the grade 'high'"),
        ("1\ta\t1\n1\ta\t2\n", "line 2: query '1' already has another grade"),
        ("1 Q0 a 1 0.5 run\n", "line 1: a judgment needs"),
        ("query-id\tcorpus-id\tscore\n", "holds no judgments"),
    ],
)
def test_bad_judgments_name_their_line(content, message):
    with pytest.raises(SearchlabError, match=message):
        read_judgments(saved(content))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ('{"id": 1, "title": "VPN", "answer": "Open it"}', "'answer', so only the title"),
        ('{"id": 1, "abstract": "a", "body": "b"}', "'abstract' is only kept as metadata"),
        ('{"key": 1, "text": "a"}\n{"key": 2, "text": "b"}', "'key', 'text', so the id comes"),
        (CLEAN.encode("cp1252"), "not valid UTF-8"),
    ],
)
def test_a_reading_that_may_surprise_is_announced_once(content, warning, caplog):
    documents(content)
    assert caplog.text.count(warning) == 1


def test_a_data_frames_rows_read_like_a_files():
    row = {"id": np.int64(3), "title": np.nan, "text": "owl", "n": np.nan, "on": date(2024, 1, 2)}
    index = Index("new")
    index.update([row | {"count": np.int32(7)}])
    [hit] = index.search("owl")
    assert (hit.id, hit.title) == ("3", "")
    assert hit.metadata == {"n": None, "on": "2024-01-02", "count": 7}
    assert index.compare({1: "owl"}, {1: {3: 1.0}}, "tfidf").rankers[0].metrics["AP"] == 1


def test_a_callers_own_error_is_not_blamed_on_the_index():
    with pytest.raises(FileNotFoundError):
        Index("new").update(json.loads(Path(name).read_text()) for name in ["missing"])


def test_every_row_of_the_formats_names_real_functions_and_suffixes_that_no_other_has():
    rows = FORMATS.values()
    functions = [name for row in rows for name in (row.reader, row.sniffer, row.parts) if name]
    assert all(callable(imported(name)) for name in functions)
    suffixes = [suffix for row in rows for suffix in row.suffixes.split()]
    assert len(suffixes) == len(set(suffixes))
