"""What all the formats that are zip archives share, and a workbook as one document."""

import io
import re
import zipfile
from datetime import date
from email.message import EmailMessage
from functools import cache

import openpyxl
import pptx
import pytest
from handmade import (
    book,
    extracted,
    named_sections,
    opendocument,
    rezipped,
    unzipped,
    word_file,
    zipped,
)
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from support import ids, indexed, read_documents, saved

from searchlab import SearchlabError

MAIN_PARTS = {
    "docx": "word/document.xml",
    "pptx": "ppt/slides/slide1.xml",
    "xlsx": "xl/worksheets/sheet1.xml",
    "odt": "content.xml",
    "epub": "OPS/book.opf",
}
REPEATED = '<table-row number-rows-repeated="99"><table-cell number-columns-repeated="99">'
each_kind = pytest.mark.parametrize("kind", MAIN_PARTS)


def as_bytes(made):
    made.save(data := io.BytesIO())
    return data.getvalue()


@cache
def sample(kind):
    """A file that says "owl"."""
    deck, workbook = pptx.Presentation(), openpyxl.Workbook()
    deck.slides.add_slide(deck.slide_layouts[1]).placeholders[1].text = "owl"
    workbook.active["A1"] = "owl"
    return {
        "docx": word_file("<w:p><w:r><w:t>owl</w:t></w:r></w:p>"),
        "pptx": as_bytes(deck),
        "xlsx": as_bytes(workbook),
        "odt": opendocument("text", "<text:p>owl</text:p>"),
        "epub": book({"a.xhtml": "<p>owl"}),
    }[kind]


@each_kind
def test_a_file_is_known_by_its_parts_whatever_its_name(kind):
    for name in ("a", "a.zip", "a.doc", "a.docx", "a.odp"):
        assert [text for _, text in named_sections(sample(kind), name)] == ["owl"]


@each_kind
def test_an_attachment_is_read(kind):
    mail = EmailMessage()
    mail.add_attachment(sample(kind), "application", "octet-stream", filename=f"a.{kind}")
    assert extracted(bytes(mail), "a.eml").text.split() == [
        *(f"a.{kind}", *["Night"] * (kind == "epub"), "owl")
    ]


@pytest.mark.parametrize("kind", ["pptx", "xlsx"])
def test_strict_open_xml(kind):
    usual = rb"http://schemas.openxmlformats.org/(?!package)(\w+)/2006/"
    parts = {
        name: re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", part)
        for name, part in unzipped(sample(kind)).items()
    }
    assert extracted(zipped(parts), f"a.{kind}").text == "owl"


@each_kind
def test_bad_files_are_named_with_their_cause_and_the_rest_is_indexed(kind, caplog, monkeypatch):
    monkeypatch.setattr("searchlab.ingest.extract.package.FREE_TAGS", 10_000)
    monkeypatch.setattr("searchlab.ingest.compression.FREE_BYTES", 1_000_000)
    good, main = sample(kind), MAIN_PARTS[kind]
    laughs = '<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><a>&b;</a>'
    bad = {
        "it is empty": b"",
        "it is damaged, half written": good[: len(good) // 2],
        "it is encrypted with a password": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504),
        "it is not a": zipped({"a.txt": "owl"}),
        "no element found": rezipped(good, {main: "<a>"}),
        "declares entities": rezipped(good, {main: laughs.encode("utf-16")}),
        "no element near": rezipped(good, {main: f"<!--{' ' * 70_000}-->{laughs}"}),
        "tags for each": rezipped(good, {main: f"<a>{'<' * 900_000}</a>"}),
        "expands over": rezipped(good, {main: bytes(10_000_000)}),
        "unusual method": zipped(unzipped(good), zipfile.ZIP_BZIP2),
    }
    files = {f"{number}.{kind}": content for number, content in enumerate(bad.values())}
    index = indexed({**files, f"good.{kind}": good, f"~$good.{kind}": b"\3Ann" + bytes(161)})
    assert ids(index.search("owl")) == [f"d/good.{kind}"]
    for name, cause in zip(files, bad, strict=True):
        assert re.search(f"Skipped d/{name}: .*{cause}", caplog.text), cause
    assert "~$" not in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (opendocument("text", "<a>" * 5000 + "</a>" * 5000), "nest too deeply"),
        (opendocument("text", "", **{"META-INF/manifest.xml": "<encryption-data/>"}), "password"),
        (
            opendocument("text", REPEATED * 9 + "<p>a</p>" + "</table-cell></table-row>" * 9),
            "exceed",
        ),
    ],
    ids=["deep", "encrypted", "repeated"],
)
def test_a_bad_opendocument_file(content, cause):
    with pytest.raises(SearchlabError, match=rf"Cannot read a\.odt: .*{cause}"):
        read_documents(saved(content, "a.odt"))


def test_a_workbook_in_a_folder_is_one_document_of_a_section_a_sheet(caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "text"])
    workbook.active.append(["a", "owl"])
    workbook.create_sheet("Pay").sheet_state = "hidden"
    workbook["Pay"]["A1"] = "secret"
    rates = workbook.create_sheet("Rates")
    rates.append(["vole", 0.125, None, date(2024, 3, 1), "=B1*2"])
    rates["B1"].number_format = "0.0%"
    rates["A1"].comment = Comment("too high", "Ann")
    rates["XFD1048576"] = "corner"
    content = as_bytes(workbook)
    assert named_sections(content, "a.xltx") == [
        ("Sheet", "id\ttext\na\towl"),
        ("Sheet 3: Rates", "Rates\nvole\t12.5%\t2024-03-01\ncorner\ntoo high"),
    ]
    assert "Rates: 1 formula has no saved value (E1)" in caplog.text
    index = indexed({"a.xlsx": content})
    [hit] = index.search("vole")
    assert (hit.id, hit.section, hit.line) == ("d/a.xlsx", ["Sheet 3: Rates"], None)
    assert index.search("sheet secret") == []


def test_a_tab_with_only_a_chart_is_read_and_counted():
    workbook, chart = openpyxl.Workbook(), BarChart()
    chart.title = "Growth"
    workbook.create_chartsheet("Trend").add_chart(chart)
    workbook.create_sheet("Rates")["A1"] = "vole"
    assert named_sections(as_bytes(workbook), "a.xlsx") == [
        ("Sheet 2: Trend", "Trend\nGrowth"),
        ("Sheet 3: Rates", "Rates\nvole"),
    ]


def test_a_workbook_is_records_if_it_is_named_alone_or_they_are_asked_for():
    workbook = openpyxl.Workbook()
    for row in ["id", "text"], ["a", "owl"]:
        workbook.active.append(row)
    index = indexed({"a.xlsx": as_bytes(workbook)})
    assert [found[0] for found in read_documents("d/a.xlsx")] == ["a"]
    assert read_documents("d/a.xlsx", read_as="workbook")[0][2] == "id\ttext\na\towl"
    index.update("d", records=True, prune=True)
    assert ids(index.search("owl")) == ["a"]
