from pathlib import Path

import docx
import pytest
from handmade import extracted, word_file, word_xml
from support import read_documents, saved

from searchlab import SearchlabError


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*runs, style=None):
    properties = f'<w:pPr><w:pStyle w:val="{style}"/></w:pPr>' if style else ""
    return f"<w:p>{properties}{''.join(r if r.startswith('<') else run(r) for r in runs)}</w:p>"


def mark(kind, data=""):
    return f'<w:r><w:fldChar w:fldCharType="{kind}">{data}</w:fldChar></w:r>'


def text_of(body, **parts):
    return extracted(word_file(body, **parts), "a.docx").text


def test_every_part_follows_the_body():
    document = docx.Document()
    document.add_comment(document.add_paragraph("Body").runs, "A comment")
    section = document.sections[0]
    section.header.paragraphs[0].text = "Top"
    section.footer.paragraphs[0].text = "Bottom"
    section.first_page_header.paragraphs[0].text = "Letterhead"
    section.even_page_header.paragraphs[0].text = "Switched off"
    section.different_first_page_header_footer = True
    document.save("made.docx")
    text = extracted(Path("made.docx").read_bytes(), "a.docm").text
    assert text.split("\n") == ["Body", "A comment", "Top", "Letterhead", "Bottom"]


def test_notes_are_read_unless_their_marks_are_hidden():
    def notes(kind, *texts):
        body = (f'<w:{kind} w:id="{n}">{paragraph(t)}</w:{kind}>' for n, t in enumerate(texts))
        return f"{kind}s", f"{kind}s.xml", word_xml(f"w:{kind}s", "".join(body))

    body = paragraph(
        "one",
        '<w:r><w:footnoteReference w:id="0"/></w:r>',
        "two",
        '<w:del><w:r><w:footnoteReference w:id="1"/></w:r></w:del>',
    )
    parts = {"f": notes("footnote", "foot", "deleted"), "e": notes("endnote", "end")}
    assert text_of(body, **parts) == "one two\nfoot\nend"


BOX = f"<w:txbxContent>{paragraph('boxed')}</w:txbxContent>"
CHOICES = '<w:result w:val="1"/><w:listEntry w:val="no"/><w:listEntry w:val="yes"/>'


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (["un", run("usual", "<w:b/>")], "unusual"),
        (["a", "<w:r><w:tab/></w:r>", "b", "<w:r><w:br/></w:r>", "c"], "a\tb c"),
        (["a", "<w:r><w:ptab/></w:r>", "b", "<w:r><w:sym/></w:r>", "c"], "a\tb c"),
        (
            ["e", "<w:r><w:noBreakHyphen/></w:r>", "ma", "<w:r><w:softHyphen/></w:r>", "il"],
            "e-mail",
        ),
        (["Smith", run("1", '<w:vertAlign w:val="superscript"/>')], "Smith 1"),
        (["10 km", run("2", '<w:vertAlign w:val="superscript"/>')], "10 km2"),
        (
            [
                "be",
                f"<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice>"
                f"<mc:Fallback>{BOX}</mc:Fallback></mc:AlternateContent></w:r>",
                "fore",
            ],
            "before\nboxed",
        ),
        ([f"<w:r><v:shape style='visibility:hidden'>{BOX}</v:shape></w:r>"], ""),
        ([f"<w:r><wp:anchor><wp:docPr hidden='1'/>{BOX}</wp:anchor></w:r>"], ""),
        (["a", "<w:r><v:shape><v:textpath string='DRAFT'/></v:shape></w:r>"], "a\nDRAFT"),
        ([f"<w:sdt><w:sdtPr/><w:sdtContent>{run('chosen')}</w:sdtContent></w:sdt>"], "chosen"),
        (
            [
                "rate",
                "<m:oMath><m:f><m:num><m:r><m:t>miles</m:t></m:r></m:num>"
                "<m:den><m:r><m:t>hour</m:t></m:r></m:den></m:f></m:oMath>",
            ],
            "rate miles hour",
        ),
        (
            [
                *(mark("begin"), "<w:r><w:instrText>IF</w:instrText></w:r>"),
                *(mark("begin"), mark("separate"), "in the code", mark("end")),
                *(mark("separate"), "result", mark("end"), " after"),
            ],
            "result after",
        ),
        (
            [mark("begin", f"<w:ffData><w:ddList>{CHOICES}</w:ddList></w:ffData>"), mark("end")],
            "yes",
        ),
        (
            [
                f"<w:ins>{run('new')}</w:ins>",
                "<w:del><w:r><w:tab/><w:delText>old</w:delText></w:r></w:del>",
                f"<w:moveFrom>{run('gone')}</w:moveFrom><w:moveTo>{run('er')}</w:moveTo>",
            ],
            "newer",
        ),
        (
            [
                f"<w:r><w:ruby><w:rt>{run('とう')}</w:rt>"
                f"<w:rubyBase>{run('東')}</w:rubyBase></w:ruby></w:r>",
                "京",
            ],
            "東京\nとう",
        ),
    ],
)
def test_a_paragraph_reads_as_word_shows_it(runs, text):
    assert text_of(paragraph(*runs)) == text


def test_cells_are_apart_and_deleted_rows_are_gone():
    cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("left", "right"))
    rows = f"<w:tr>{cells}</w:tr><w:tr><w:trPr><w:del/></w:trPr>{cells}</w:tr>"
    assert text_of(f"<w:tbl>{rows}</w:tbl>") == "left\nright"


STYLES = (
    '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:styleId="Heir"><w:basedOn w:val="Secret"/></w:style>'
    '<w:style w:styleId="Open"><w:basedOn w:val="Secret"/>'
    '<w:rPr><w:vanish w:val="0"/></w:rPr></w:style>'
    '<w:style w:styleId="Loop"><w:basedOn w:val="Loop"/></w:style>'
)


@pytest.mark.parametrize(
    ("style", "properties", "is_shown"),
    [
        (None, "<w:vanish/>", False),
        (None, '<w:vanish w:val="true"/>', False),
        (None, '<w:vanish w:val="false"/>', True),
        (None, "<w:webHidden/>", True),
        (None, "<w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange>", True),
        (None, '<w:rStyle w:val="Heir"/>', False),
        ("Heir", "", False),
        ("Open", "", True),
        ("Loop", "", True),
        ("Heir", '<w:vanish w:val="0"/>', True),
        ("Heir", '<w:rStyle w:val="Secret"/>', True),  # Two styles toggle it back.
    ],
)
def test_hidden_text_is_left_out(style, properties, is_shown):
    styles = ("styles", "styles.xml", word_xml("w:styles", STYLES))
    assert text_of(paragraph(run("word", properties), style=style), s=styles) == "word" * is_shown


def test_charts_and_diagrams_give_their_words():
    title = "<a:p><a:r><a:t>Ra</a:t></a:r><a:r><a:t>in</a:t></a:r></a:p>"
    series = "".join(
        f"<c:{role}><c:pt><c:v>{text}</c:v></c:pt></c:{role}>"
        for role, text in (("tx", "Bergen"), ("cat", "May"), ("val", "0.30000004"))
    )
    assert text_of(
        paragraph("See", '<w:r><c:chart r:id="c"/><dgm:relIds r:dm="d"/></w:r>'),
        c=("chart", "/word/charts/Chart1.xml", word_xml("c:chartSpace", title + series)),
        d=("diagramData", "d.xml", word_xml("dgm:dataModel", title.replace("Ra", "Cha"))),
    ).split() == ["See", "Rain", "Bergen", "May", "Chain"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.htm", "<p>crème<p hidden>no"),
        ("c.dat", "<html><p>crème"),
        ("c.txt", "crème".encode("utf-16")),
        ("c.rtf", r"{\rtf1\ansi cr\'e8me}"),
        ("c.docx", word_file(paragraph("crème"))),
        (
            "c.mht",
            "MIME-Version: 1.0\nContent-Type: text/html; charset=utf-8\n"
            "Content-Transfer-Encoding: quoted-printable\n\n<p>cr=C3=A8me",
        ),
    ],
    ids=lambda value: value if len(value) < 7 else "",
)
def test_an_embedded_part_is_read_in_its_place(name, content):
    body = paragraph("before") + '<w:altChunk r:id="c"/>' + paragraph("after")
    assert text_of(body, c=("aFChunk", name, content)) == "before\ncrème\nafter"


def test_an_embedded_part_that_cannot_be_read_is_named(caplog):
    body = paragraph("text", '<w:r><w:object><o:OLEObject r:id="o"/></w:object></w:r>')
    assert text_of(body, o=("package", "budget.xls", bytes(range(256)) * 4)) == "text"
    assert "a.docx: budget.xls is not read: it is a workbook" in caplog.text


def test_files_within_files_have_a_limit(caplog):
    content = word_file(paragraph("core"))
    for _ in range(7):
        content = word_file('<w:altChunk r:id="c"/>', c=("aFChunk", "c.docx", content))
    assert extracted(content, "a.docx").text == ""
    assert "within more than 5 files" in caplog.text


@pytest.mark.parametrize(
    "body", ["<w:p>", "<w:sdt>" * 5000 + "</w:sdt>" * 5000], ids=["cut", "deep"]
)
def test_damaged_xml_is_refused(body):
    with pytest.raises(SearchlabError, match="it is damaged"):
        read_documents(saved(word_file(body), "a.docx"))


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (
            r"{\fonttbl{\f0 Arial;}}{\*\generator X;}un{\b usual}\par next\tab\{1\}",
            "unusual\nnext\t{1}",
        ),
        (r"caf\'e9 \u321?\uc0\u243 d {\uc1\u-10179?\u-8704?}", "café Łód 😀"),
        (r"\ansicpg1251 \'e4\'e0", "да"),
        (r"{\fonttbl{\f1\fcharset128 M;}}\f1\'93\'8c\'8b\'9e", "東京"),
        (r"a{\v hidden}{\deleted old} \v no\v0 b", "a b"),
        (r"{\header top}bo{\footnote note}dy", "body\ntop\nnote"),
        (r"{\field{\*\fldinst HYPERLINK x}{\fldrslt link}}{\pict\bin2 }}00ff}", "link"),
    ],
)
def test_rtf_reads_as_it_is_shown(content, text):
    source = r"{\rtf1\ansi{\info{\title Owls}{\author Nobody}}" + content + "}"
    assert extracted(source, "a.doc") == ("Owls", text)


def test_half_an_rtf_file_is_refused():
    with pytest.raises(SearchlabError, match="half written"):
        read_documents(saved(r"{\rtf1\ansi {\b cut", "a.rtf"))
