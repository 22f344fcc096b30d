import pytest
from handmade import extracted, named_sections, opendocument, unzipped
from support import indexed


def p(text):
    return f"<text:p>{text}</text:p>"


def frame(text, role=""):
    box = f"<draw:text-box>{p(text)}</draw:text-box><svg:title>a name</svg:title>"
    return f'<draw:frame presentation:class="{role}">{box}</draw:frame>'


def cell(content="", repeats=1, attributes=""):
    repeated = f'table:number-columns-repeated="{repeats}"'
    return f"<table:table-cell {repeated} {attributes}>{content}</table:table-cell>"


def row(*cells, repeats=1):
    repeated = f'table:number-rows-repeated="{repeats}"'
    return f"<table:table-row {repeated}>{''.join(cells)}</table:table-row>"


def style(name, properties="", parent=""):
    names = f'style:name="{name}" style:parent-style-name="{parent}"'
    return f"<style:style {names}><style:properties {properties}/></style:style>"


NOTE = f"<text:note><text:note-citation>1</text:note-citation><b>{p('foot')}</b></text:note>"
COMMENT = f"<office:annotation><dc:creator>Ann</dc:creator>{p('why')}</office:annotation>"
DELETED = f"<text:tracked-changes><text:deletion>{p('gone')}</text:deletion></text:tracked-changes>"
RUBY = "<text:ruby-base>東</text:ruby-base><text:ruby-text>とう</text:ruby-text>"


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (p("un<text:span>us<text:bookmark/></text:span>u<text:soft-page-break/>al"), "unusual"),
        (p('a<text:s text:c="999999999"/>b<text:tab/>c<text:line-break/>d\n  e'), "a b\tc d e"),
        (p(f"one{NOTE}two{NOTE}."), "one two.\nfoot\nfoot"),
        (p(f"un{COMMENT}usual"), "unusual\nwhy"),
        (DELETED + p("kept<text:change/>"), "kept"),
        (p(f"one <draw:a>{frame('boxed')}</draw:a>two"), "one two\nboxed"),
        (p(f"<text:ruby>{RUBY}</text:ruby>京"), "東京\nとう"),
        (p('a <text:span text:style-name="heir">secret</text:span>b'), "a b"),
        (f'<text:section text:display="none">{p("secret")}</text:section>{p("a")}', "a"),
        (f'<text:section text:is-hidden="true">{p("secret")}</text:section>{p("a")}', "a"),
        (f'<draw:rect draw:display="none">{p("secret")}</draw:rect>{p("a")}', "a"),
        (p("For <content-control><text:span>Ann</text:span></content-control>."), "For Ann."),
        (p('<text:drop-down><text:label text:value="red"/>blue</text:drop-down> tit'), "blue tit"),
        (f"<text:list><text:list-item>{p('a')}{p('b')}</text:list-item></text:list>", "a\nb"),
        (f"<table:table>{row(cell(p('a') + p('b')), cell(p('c')))}</table:table>", "a b\tc"),
        (p('<draw:frame><draw:object xlink:href="./Object 1"/></draw:frame>'), "sightings"),
    ],
)
def test_a_text_gives_what_it_shows(body, text):
    styles = style("heir", parent="unseen") + style("unseen", 'text:display="none"')
    chart = {"Object 1/content.xml": "<c><body><chart><p>sightings</p></chart></body></c>"}
    assert named_sections(opendocument("text", body, styles, **chart), "a.odt") == [("", text)]


def test_a_text_has_its_title_headings_and_margins_and_no_lines():
    body = f'<text:h>Owls</text:h><text:h text:outline-level="2">Barn</text:h>{p("mice")}'
    margins = '<header><p>Top</p></header><footer display="false"><p>Off</p></footer>'
    parts = {
        "meta.xml": "<m><meta><title>Night</title></meta></m>",
        "styles.xml": f"<s><master-styles><master-page>{margins}</master-page></master-styles></s>",
    }
    content = opendocument("text", body, **parts)
    assert named_sections(content, "a.ott")[1:] == [("Owls > Barn", "Barn\nmice"), ("", "Top")]
    [hit] = indexed({"a.odt": content}).search("mice")
    assert (hit.title, hit.section, hit.line, hit.page) == ("Night", ["Owls", "Barn"], None, None)


def test_a_presentation_has_a_section_for_each_slide():
    notes = f"<presentation:notes>{frame('speak up', 'notes')}</presentation:notes>"
    body = (
        f"<draw:page>{frame('mice')}{frame('Owls', 'title')}{frame('Acme', 'footer')}{notes}"
        f'</draw:page><draw:page draw:style-name="off"><g>{frame("moths")}</g></draw:page>'
    )
    content = opendocument("presentation", body, style("off", 'presentation:visibility="hidden"'))
    assert named_sections(content, "a.odp") == [
        ("Slide 1: Owls", "Owls\nmice\nspeak up"),
        ("Slide 2 (hidden)", "moths"),
    ]


def test_a_spreadsheet_gives_its_cells_as_shown_however_often_they_repeat():
    rows = (
        row(cell(COMMENT + p("12.5%"), 1, 'office:value="0.125"'), cell("", 999), cell(p("x"), 2))
        + row(cell("", 16_384), repeats=1_000_000)
        + row(cell("", 1, 'office:value="7"'), repeats=2)
    )
    body = (
        f'<table:table table:name="Pay" table:style-name="off">{row(cell(p("no")))}</table:table>'
        f'<table:table table:name="Rates">{rows}</table:table>'
    )
    content = opendocument("spreadsheet", body, style("off", 'table:display="false"'))
    assert named_sections(content, "a.ods") == [("Sheet 2: Rates", "Rates\n12.5% why\tx\tx\n7\n7")]
    filled = f"<table:table>{row(cell(p('x'), 10**9), repeats=10**9)}</table:table>"
    assert extracted(opendocument("spreadsheet", filled), "a.ods").text.count("x") == 32 * 32


def test_a_flat_file():
    content = unzipped(opendocument("text", p("crème")))["content.xml"]
    assert extracted(content, "a.fodt").text == "crème"
