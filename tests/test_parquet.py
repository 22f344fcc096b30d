"""Parquet as pandas, Spark and databases write it."""

import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
from support import read_documents

MOMENT = 1_700_000_000_123_456_789
ISO = "2023-11-14T22:13:20.123456789"
NANOSECONDS = pa.timestamp("ns")


def read(columns, index=None, **writing):
    table = pa.table(columns)
    if index:
        table = table.replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})})
    pyarrow.parquet.write_table(table, "a.parquet", **writing)
    return read_documents("a.parquet")


@pytest.mark.parametrize(
    ("value", "kind", "shown"),
    [
        (MOMENT, NANOSECONDS, ISO),
        (-1, NANOSECONDS, "1969-12-31T23:59:59.999999999"),
        (1_700_000_000 * 10**9, NANOSECONDS, "2023-11-14T22:13:20"),
        (MOMENT, pa.timestamp("ns", "Europe/Paris"), "2023-11-14T23:13:20.123456789+01:00"),
        (3600 * 10**9 + 1, pa.time64("ns"), "01:00:00.000000001"),
        (61 * 10**9 + 5, pa.duration("ns"), "0:01:01.000000005"),
        ([MOMENT, None], pa.list_(NANOSECONDS), [ISO, None]),
        ({"at": [MOMENT]}, pa.struct({"at": pa.list_(NANOSECONDS)}), {"at": [ISO]}),
        ([("at", MOMENT)], pa.map_(pa.string(), NANOSECONDS), {"at": ISO}),
        (Decimal("9.50"), pa.decimal128(9, 2), 9.5),
        (Decimal("12345678901234567.89"), pa.decimal128(19, 2), "12345678901234567.89"),
        (Decimal(10**20 + 1), pa.decimal128(38, 0), str(10**20 + 1)),
        (0.1, pa.float32(), 0.1),
        ("red", pa.dictionary(pa.int8(), pa.string()), "red"),
        ("été".encode(), pa.binary(), "été"),
        (b"\x89PNG", pa.binary(), "<4 bytes>"),
    ],
)
def test_values_keep_every_digit(value, kind, shown):
    found = read({"text": ["owl", "bat"], "v": pa.array([value, None], kind)})
    assert [row[3]["v"] for row in found] == [shown, None]


@pytest.mark.parametrize(
    ("value", "key"),
    [
        (Decimal(10**20 + 1), str(10**20 + 1)),
        (Decimal("12.00"), "12"),
        (Decimal("1.10"), "1.10"),
        (7.0, "7"),
        (b"doc-1", "doc-1"),
        (b"\xff\x00", "ff00"),
    ],
)
def test_ids_of_other_types(value, key):
    assert read({"id": [value], "text": [b"owl"]})[0][:3] == (key, "", "owl")


def test_sparks_last_day():
    columns = {"text": ["owl"], "until": [datetime(9999, 12, 31)]}
    assert read(columns, use_deprecated_int96_timestamps=True)[0][3] == {"until": "9999-12-31"}


@pytest.mark.parametrize(
    ("labels", "more", "keys", "values"),
    [
        ([1, 0], {}, None, [None, None]),
        ([8004, 3012], {}, None, [8004, 3012]),
        (["x", "y"], {}, ["x", "y"], [None, None]),
        (["x", "x"], {}, None, ["x", "x"]),
        (["x", "y"], {"id": ["a", "b"]}, ["a", "b"], ["x", "y"]),
    ],
)
def test_a_data_frames_labels_are_kept(labels, more, keys, values):
    found = read({"text": ["owl", "bat"], "__index_level_0__": labels} | more)
    by_content = [row[0] for row in read_documents([{"text": "owl"}, {"text": "bat"}])]
    assert [row[0] for row in found] == (keys or by_content)
    assert [row[3].get("index") for row in found] == values


def test_ids_that_pandas_keeps_as_a_range():
    index = {"kind": "range", "name": "id", "start": 101, "stop": 103, "step": 1}
    assert [row[0] for row in read({"text": ["owl", "bat"]}, index)] == ["101", "102"]


def test_an_id_from_content_is_made_from_what_was_written():
    found = read({"text": ["owl"], "v": pa.array([0.1], pa.float32())})
    assert found[0][0] == read_documents([{"text": "owl", "v": 0.10000000149011612}])[0][0]
