"""JSON Lines are read in runs, whose size and uniformity must change nothing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import saved

from searchlab import SearchlabError
from searchlab.ingest.documents import DocumentMaker, Skipped
from searchlab.ingest.input_file import open_input
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.json_records import read_jsonl, read_jsonl_runs

ODD_VALUES = ["é", "", "\0", "\ud83d", "x" * 5000, 7, 1.5, None, float("nan"), ["a"], {"b": 1}]
ODD_LINES = ["", " ", "[1]", "{", '\ufeff{"id": "m", "text": "a\u2028b\tc"}', '{"text": "no id"}']
OPTIONS = [{}, {"id_prefix": "p/"}, {"text_fields": ("text", "year")}, {"title_field": "year.b"}]


def outcome(batches):
    found = [[batch] if isinstance(batch, Skipped) else batch.documents() for batch in batches]
    items = [item for each in found for item in each]
    bad = [(str(item.error), item.id) for item in items if isinstance(item, Skipped)]
    return [item for item in items if not isinstance(item, Skipped)], bad


@given(
    st.sampled_from([("id", "text"), ("id", "title", "text"), ("id", "title", "text", "year")]),
    st.lists(st.tuples(st.integers(0, 19), st.integers(0, 3), st.sampled_from(ODD_VALUES))),
    st.dictionaries(st.integers(0, 19), st.sampled_from(ODD_LINES), max_size=2),
    st.sampled_from(OPTIONS),
    st.integers(1, 200),
)
def test_runs_give_the_documents_that_single_records_give(
    monkeypatch, names, odd_values, odd_lines, options, run
):
    monkeypatch.setattr("searchlab.ingest.input_file._RUN_CHARACTERS", run)
    monkeypatch.setattr("searchlab.ingest.documents.BATCH_DOCUMENTS", 6)
    monkeypatch.setattr("searchlab.ingest.documents.MAX_DOCUMENT_CHARACTERS", 4500)
    rows = [{name: f"{name}{row}" for name in names} for row in range(20)]
    for row, column, value in odd_values:
        rows[row][names[column % len(names)]] = value
    path = saved("\n".join(odd_lines.get(n, json.dumps(row)) for n, row in enumerate(rows)))
    options = ReaderOptions(skip_bad=True, **options)
    with open_input(path) as file:
        expected = outcome(DocumentMaker(options).batches(read_jsonl(file, [], options), "f"))
        found = outcome(DocumentMaker(options).batches_of_runs(read_jsonl_runs(file), "f"))
    assert found == expected
    blank = sum(not line.strip() for line in odd_lines.values())
    assert sum(map(len, found)) == len(rows) - blank


@given(st.text("ab é\r\n\ufeff\u2028\x0c", min_size=1), st.integers(1, 9))
def test_runs_hold_the_same_lines_wherever_they_are_cut(monkeypatch, text, run):
    monkeypatch.setattr("searchlab.ingest.input_file._RUN_CHARACTERS", run)
    with open_input(saved(text), "utf-8") as file:
        expected = [(number, line.removesuffix("\n")) for number, line in file.lines()]
        found = [pair for first, lines in file.line_runs() for pair in enumerate(lines, first)]
    assert [(number, line.decode().removesuffix("\n")) for number, line in found] == expected


@pytest.mark.parametrize("run", [1, 1000])
def test_a_stray_byte_spoils_only_its_own_character(monkeypatch, caplog, run):
    monkeypatch.setattr("searchlab.ingest.input_file._RUN_CHARACTERS", run)
    good = '{"text": "déjà écrit"}\n'.encode() * 20
    with open_input(saved(good + b'{"text": "a\xffb"}\n' + good), "utf-8") as file:
        texts = [record["text"] for _, record in read_jsonl(file, [], ReaderOptions())]
    assert texts == ["déjà écrit"] * 20 + ["a\ufffdb"] + ["déjà écrit"] * 20
    assert "line 21: a byte that is not utf-8" in caplog.text


@pytest.mark.parametrize(
    "odd",
    [
        {"text": "c", " Id": "3", "n": 3},
        {" Id": "3", "text": "c", "m": 3},
        {"ID": "3", " Id": "4", "text": "c"},
    ],
)
@pytest.mark.parametrize("third", ["n", "ID"])
def test_a_record_with_as_many_fields_is_read_by_its_own_names(monkeypatch, third, odd):
    rows = [{" Id": "1", "text": "a", third: "2"}] * 9 + [odd]
    path, options = saved("\n".join(map(json.dumps, rows))), ReaderOptions()
    monkeypatch.setattr("searchlab.ingest.input_file._RUN_CHARACTERS", 50)
    with open_input(path) as file:
        expected = outcome(DocumentMaker(options).batches(read_jsonl(file, [], options), "f"))
        found = outcome(DocumentMaker(options).batches_of_runs(read_jsonl_runs(file), "f"))
    assert found == expected


@pytest.mark.parametrize("run", [1, 7, 1000])
def test_a_long_line_is_refused_and_not_cut_in_two(monkeypatch, run):
    monkeypatch.setattr("searchlab.ingest.input_file._RUN_CHARACTERS", run)
    monkeypatch.setattr("searchlab.ingest.input_file.MAX_DOCUMENT_CHARACTERS", 20)
    refusal = pytest.raises(SearchlabError, match="line 3: it exceeds 20")
    with open_input(saved("a\nb\n" + "c" * 30 + "\nd\n")) as file, refusal:
        list(file.line_runs())
