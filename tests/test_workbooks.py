"""A sheet is read as it is shown."""

import zipfile
from datetime import datetime, time, timedelta

import openpyxl
import pytest
from support import ids, read_documents

from searchlab import Index
from searchlab.ingest.records.number_formats import shown_number, shown_time

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


def book(rows, merges=(), formats=None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merges:
        workbook.active.merge_cells(cells)
    for letter, code in (formats or {}).items():
        for cell in workbook.active[letter]:
            cell.number_format = code
    workbook.save("a.xlsx")
    return workbook


def metadata():
    return [row[3] for row in read_documents("a.xlsx")]


def rewrite_sheet(old, new):
    with zipfile.ZipFile("a.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))


def test_an_escaped_line_end_parts_words():
    book([["text"], ["barn_x000D__x000A_owl_x000B_nest_x0041_"]])
    assert read_documents("a.xlsx")[0][2] == "barn\nowl\vnest_x0041_"


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (4915112345678, "General", "4915112345678"),
        (1234, "00000", "01234"),
        (3.1, "0.00", "3.10"),
        (2.675, "0.00", "2.68"),
        (-0.001, "0.00", "0.00"),
        (0.5, "#.0#", ".5"),
        (0.256, "0.0%", "25.6%"),
        (1234567.8, "#,##0", "1,234,568"),
        (-9.5, '"$"#,##0.00', "-$9.50"),
        (9.5, "#,##0.00\\ [$€-407]", "9.50 €"),
        (-1234.5, ACCOUNTING, "$(1,234.50)"),
        (0, ACCOUNTING, "0"),
        (-5, "0;[Red]0", "-5"),
        (12345, "0.00E+00", "1.23E+04"),
        (0.0999999, "0.00E+00", "1.00E-01"),
        (78051120, "000-00-0000", "078-05-1120"),
        (2025550123, "[<=9999999]###-####;(###) ###-####", "(202) 555-0123"),
        (5550123, "[<=9999999]###-####;(###) ###-####", "555-0123"),
        (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
        (42, '"INV-"0000', "INV-0042"),
        (2.5, 'General" kg"', "2.5 kg"),
        (0, '"Yes";;"No"', "No"),
        (1.5, "# ?/?", "1.5"),
        (1234567, '0.0,,"M"', "1234567"),
        (7, ";;;", "7"),
    ],
)
def test_number_formats(number, code, shown):
    assert shown_number(number, code) == shown


@pytest.mark.parametrize(
    ("moment", "code", "shown"),
    [
        (time(9, 5), "h:mm", "9:05"),
        (time(14, 30, 7), "[$-409]h:mm:ss\\ AM/PM;@", "2:30:07 PM"),
        (time(0, 3, 45, 260000), "mm:ss.0", "03:45.3"),
        (timedelta(hours=26, minutes=30), "[h]:mm:ss", "26:30:00"),
    ],
)
def test_time_formats(moment, code, shown):
    assert shown_time(moment, code) == shown


def test_values_are_what_the_sheet_shows_and_still_filter():
    header = ["id", "text", "version", "rate", "price", "sum", "took", "on", "ok", "ratio", "n"]
    day, long = datetime(2020, 1, 31), timedelta(hours=26, minutes=30)
    rows = [
        [7, "owl", 3.1, 0.25, 9.5, 0.1 + 0.2, long, day, True, "#DIV/0!", 1234],
        [8, True, 3.25, 0.5, 1200, 2, timedelta(hours=3), day, False, 1.5, 5],
    ]
    formats = {"A": "000", "C": "0.00", "D": "0%", "E": '"$"#,##0.00', "G": "[h]:mm", "K": "#,##0"}
    book([header, *rows], formats=formats)
    first, second = read_documents("a.xlsx")
    shown = ["3.10", "25%", "$9.50", 0.3, "26:30", "2020-01-31", True, "#DIV/0!", 1234]
    assert first == ("007", "", "owl", dict(zip(header[2:], shown, strict=True)))
    assert (second[2], second[3]["version"], second[3]["ratio"]) == ("TRUE", "3.25", 1.5)
    index = Index("new")
    index.update("a.xlsx")
    for where in ("version = '3.10'", "rate < 0.3", "price < 10", "sum = 0.3", "took > '4:00'"):
        assert ids(index.search("owl true", where=where)) == ["007"]


def test_an_id_from_content_depends_on_no_format():
    workbook = book([["text", "v"], ["owl", 3.1], ["owl", 3.1]], formats={"B": "0.00"})
    workbook.active["B3"].number_format = "0.0"
    workbook.save("a.xlsx")
    first, second = read_documents("a.xlsx")
    assert first[0] == read_documents([{"text": "owl", "v": 3.1}])[0][0] != second[0]


def test_a_cell_with_no_heading_is_metadata_however_far_down():
    book([["id", "text"], *([n, "owl"] for n in range(40)), ["x", "bat", None, "see me"]])
    assert metadata() == [{}] * 40 + [{"column_4": "see me"}]


def test_a_merged_cell_belongs_to_each_of_its_rows_and_columns():
    rows = [
        ["Plan"],
        ["id", "text", None, "team", "may", "june"],
        ["a", "owl", None, "Sales", "closed"],
        ["b", "bat"],
        [],
        ["c", "eel", None, None, "open"],
    ]
    book(rows, ["A1:F1", "B2:C2", "B3:C3", "D3:D5", "E3:F4"])
    shared = {"team": "Sales", "may": "closed", "june": "closed"}
    assert metadata() == [shared, shared, {"team": None, "may": "open", "june": None}]


@pytest.mark.parametrize(
    ("top", "bottom", "merges"),
    [
        (["id", "text"], [None, None], ["A1:A2", "B1:B2"]),
        ([None, None], ["id", "text"], []),
        (["id", None], [None, "text"], ["A1:A2"]),
    ],
)
def test_a_header_of_two_rows(top, bottom, merges):
    rows = [[*top, "Day", None, "Night"], [*bottom, "min", "max", "min", "sky"]]
    book([*rows, ["a", "owl", 1, 2, 3, "clear"]], [*merges, "C1:D1", "E1:F1"])
    values = {"Day min": 1, "max": 2, "Night min": 3, "sky": "clear"}
    assert read_documents("a.xlsx") == [("a", "", "owl", values)]


def test_a_formula_with_no_saved_value_is_reported(caplog):
    book([["id", "text", "sum"], ["a", "owl", "=1+1"]])
    assert metadata() == [{"sum": None}]
    assert "1 formula has no saved value (C2)" in caplog.text
    caplog.clear()
    rewrite_sheet(b"<v></v>", b"<v>0</v>")
    metadata()
    assert "never calculated (C2)" in caplog.text
    caplog.clear()
    rewrite_sheet(b"<v>0</v>", b"<v>2</v>")
    assert metadata() == [{"sum": 2}]
    assert "formula" not in caplog.text


def test_a_hidden_sheet_is_read_only_by_name_and_hidden_rows_are_announced(caplog):
    workbook = book([["id", "name"], ["a", "owl"], ["b", "bat"]])
    workbook.active.row_dimensions[3].hidden = True
    hidden = workbook.create_sheet("Old")
    hidden.sheet_state = "hidden"
    for row in [["id", "text"], ["z", "secret"]]:
        hidden.append(row)
    workbook.save("a.xlsx")
    assert [row[0] for row in read_documents("a.xlsx")] == ["a", "b"]
    assert "1 hidden row" in caplog.text
    assert read_documents("a.xlsx", table="Old")[0][2] == "secret"
