import io

import pptx
import pytest
from handmade import named_sections, rezipped
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches
from support import ids, indexed

BOX = [Inches(1)] * 4
DRAWING = 'xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"'
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def deck(*slides):
    made = pptx.Presentation()
    for title, body in slides:
        slide = made.slides.add_slide(made.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    return made


def as_bytes(made):
    made.save(data := io.BytesIO())
    return data.getvalue()


def with_shapes(shapes, **parts):
    """A slide with these shapes. Each part is (its kind, its content), under its link's id."""
    links = "".join(
        f'<Relationship Id="{key}" Type="{LINKS}/{kind}" Target="../{key}.xml"/>'
        for key, (kind, _) in parts.items()
    )
    changes = {
        "ppt/slides/slide1.xml": ("</p:spTree>", f"{shapes}</p:spTree>"),
        "ppt/slides/_rels/slide1.xml.rels": ("</Relationships>", f"{links}</Relationships>"),
        **{f"ppt/{key}.xml": content for key, (_, content) in parts.items()},
    }
    [(_, text)] = named_sections(rezipped(as_bytes(deck(("", ""))), changes), "a.pptx")
    return text


def shape(runs, properties="", role=""):
    names = f"<p:nvSpPr><p:cNvPr {properties}/><p:nvPr>{role}</p:nvPr></p:nvSpPr>"
    return f"<p:sp>{names}<p:txBody><a:p>{runs}</a:p></p:txBody></p:sp>"


def run(text):
    return f"<a:r><a:t>{text}</a:t></a:r>"


def test_a_hit_names_its_slide_and_the_label_is_not_searched():
    made = deck(("Owls", "barn"), ("", "tawny"), ("", ""), ("Budget\vplan", "mice"))
    index = indexed({"a.pptx": as_bytes(made)})
    found = [index.search(word)[0] for word in ("barn", "tawny", "mice", "budget")]
    assert [(hit.section, hit.page, hit.line) for hit in found] == [
        (["Slide 1: Owls"], 1, None),
        (["Slide 2"], 2, None),
        *[(["Slide 4: Budget plan"], 4, None)] * 2,
    ]
    assert (found[2].title, found[2].snippet) == ("Owls", "mice")
    assert index.view("d/a.pptx", "mice").passage.section == ["Slide 4: Budget plan"]
    assert ids(index.search("slide 4 presentation click master")) == []


def test_slides_come_in_the_order_of_the_show_and_hidden_ones_are_marked():
    made = deck(("One", ""), ("Two", ""), ("Three", ""))
    made.slides[1].element.set("show", "0")
    content = rezipped(
        as_bytes(made), {"ppt/_rels/presentation.xml.rels": (r"slide([13])\.", swapped)}
    )
    assert [name for name, _ in named_sections(content, "a.pptx")] == [
        *("Slide 1: Three", "Slide 2 (hidden): Two", "Slide 3: One")
    ]


def swapped(found):
    return f"slide{4 - int(found[1])}."


def test_tables_groups_charts_and_notes_belong_to_their_slide():
    made = deck(("Owls", "barn"), ("Bats", ""))
    shapes = made.slides[0].shapes
    table = shapes.add_table(2, 2, *BOX).table
    for cell, text in zip(table.iter_cells(), ("kind", "wing", "snowy", ""), strict=True):
        cell.text = text
    shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(*BOX).text = "grouped"
    data = CategoryChartData()
    data.categories = ["north"]
    data.add_series("sightings", [12])
    shapes.add_chart(XL_CHART_TYPE.PIE, *BOX, data)
    made.slides[0].notes_slide.notes_text_frame.text = "speak up"
    assert named_sections(as_bytes(made), "a.pptx") == [
        ("Slide 1: Owls", "Owls\nbarn\nkind\twing\nsnowy\ngrouped\nsightings\nnorth\nspeak up"),
        ("Slide 2: Bats", "Bats"),
    ]


@pytest.mark.parametrize(
    ("shapes", "text"),
    [
        (shape(run("un") + run("usual") + "<a:br/>" + run("owl")), "unusual owl"),
        (shape(run("Acme"), role='<p:ph type="ftr"/>') + shape(run("owl")), "owl"),
        (shape(run("gone"), 'hidden="1"') + shape(run("owl")), "owl"),
        (shape(run("owl") + '<a:fld type="slidenum"><a:t>1</a:t></a:fld>'), "owl"),
        (
            f"<AlternateContent><Choice>{shape(run('owl'))}</Choice>"
            f"<Fallback>{shape(run('owl'))}</Fallback></AlternateContent>",
            "owl",
        ),
    ],
)
def test_a_shape_gives_what_it_shows_once(shapes, text):
    assert with_shapes(shapes) == text


def test_smartart_and_both_kinds_of_comment():
    paragraph = f"<t {DRAWING}><a:p>{run('{}')}</a:p></t>"
    assert with_shapes(
        '<p:graphicFrame><relIds r:dm="data"/></p:graphicFrame>',
        data=("diagramData", f"<dataModel><pt>{paragraph.format('hatch')}</pt></dataModel>"),
        old=("comments", "<cmLst><cm><text>too long</text></cm></cmLst>"),
        new=("comments", f"<cmLst><cm>{paragraph.format('agreed')}</cm></cmLst>"),
    ).split("\n") == ["hatch", "too long", "agreed"]


def test_a_stated_title_wins():
    made = deck(("Agenda", "owl"))
    made.core_properties.title = "PowerPoint tips for owls"
    assert indexed({"a.potx": as_bytes(made)}).search("agenda")[0].title.endswith("for owls")


def test_a_missing_slide_is_named_and_keeps_its_number(caplog):
    content = rezipped(as_bytes(deck(("One", ""), ("Two", ""))), {"ppt/slides/slide1.xml": None})
    assert named_sections(content, "a.pptx") == [("Slide 2: Two", "Two")]
    assert "a.pptx: slide 1 is missing" in caplog.text
