import tracemalloc

import pytest
from handmade import extracted

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.web_page import read_page


def words(page):
    return " ".join(extracted(page, "a.html").text.split())


@pytest.mark.parametrize(
    "page",
    [
        '<a href="1">barn</a><a href="2">owl</a>',
        "<a><span>barn</span></a><!-- --><a><b>owl</b></a>",
        '<a href="1">barn<a href="2">owl',
        '<a href="1">barn</a><span>owl</span>',
        "<button>barn</button><button>owl</button>",
        "<select><option>barn<option>owl</select>",
        "<table><tr><th>barn<td>owl</table>",
        "<label>barn</label><label>owl</label>",
        '<label>barn</label><input value="owl"><input type=hidden value=no>',
        "<nav><span>barn</span><span>owl</span></nav>",
        '<span class="tag">barn</span><span class="tag new">owl</span>',
        '<div style="display: flex"><span>barn</span><b>owl</b></div>',
        '<div class="d-flex">barn<span>owl</span></div>',
        '<span style="display:block">barn</span>owl',
        '<span style="margin-right:4px">barn</span>owl',
        "<style>.card > b { display: block }</style><p class=card><b>barn</b>owl",
        "<del>barn</del><ins>owl</ins>",
        "<kbd>barn</kbd><kbd>owl</kbd>",
        "<svg><text>barn</text><text>owl</text><desc>no</desc></svg>",
        '<svg><text><tspan x="0">barn</tspan><tspan x="0" dy="12">owl</tspan></text></svg>',
        "barn</p>owl",
    ],
)
def test_words_side_by_side_stay_apart(page):
    assert words(page) == "barn owl"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<b>un</b>usual <b>un</b><i>usual</i> un<wbr>usual", "unusual unusual unusual"),
        ('<span style="float:left">O</span>nce', "Once"),
        ('<span class="cap">O</span><span class="small">NCE</span>', "ONCE"),
        ('<a href="1">owl</a>s', "owls"),
        ('<a href="1">un</a><a href="1"><b>usual</b></a>', "unusual"),
        ('<span lang="en">un</span><span style="color:red">usual</span>', "unusual"),
        (
            "<style>.c1{color:red}</style><span class=c1>un</span><span class=c1>usual</span>",
            "unusual",
        ),
        ('<pre><span class="n">get</span><span class="n">Name</span></pre>', "getName"),
        ("<code><span>utf</span><span>8</span></code>", "utf8"),
        ("H<sub>2</sub>O Java<b>Script</b> 1<sup>st</sup>", "H2O JavaScript 1st"),
        ("owl<sup>1</sup>", "owl 1"),
        ("<strong>Title</strong><span>About</span><span>12</span>", "Title About 12"),
        ("<ruby>東<rp>(</rp><rt>とう</rt><rp>)</rp>京<rt>きょう</ruby>", "東京 とう きょう"),
        ("un<span hidden>no</span><script>no</script>usual", "unusual"),
    ],
)
def test_markup_within_a_word_leaves_it_whole(page, text):
    assert words(page) == text


@pytest.mark.parametrize(
    ("page", "is_shown"),
    [
        ("<p hidden>word", False),
        ('<p style="color:red; DISPLAY : None !important">word', False),
        ('<p style="visibility:collapse"><b>word</b>', False),
        ("<p class=a>word</p><style>.a { display: none }</style>", False),
        ("<dialog>word</dialog>", False),
        ("<datalist><option>word</datalist>", False),
        ("<video>word</video>", False),
        ("<style>.a, #b { display: none }</style><p id=b>word", False),
        ("<style>div p.a { display: none }</style><div><b><p class='x a'>word", False),
        ("<style>p { display: block } .a { display: none }</style><p class=a>word", False),
        ("<style>div p.a { display: none }</style><p class=a>word", True),
        ("<style>@media print { p { display: none } }</style><p>word", True),
        ("<style media=print>p { display: none }</style><p>word", True),
        ("<style>p::before, p:empty { display: none }</style><p>word", True),
        ("<style>.a { display: none } .a.on { display: block }</style><p class='a on'>word", True),
        ("<style>ul { display: none } li:hover ul { display: block }</style><ul>word", True),
        ("<noscript><style>p { display: none }</style></noscript><p>word", True),
        ("<dialog open>word</dialog>", True),
        ("<p hidden=until-found>word", True),
        ("<p aria-hidden=true>word", True),
        ("<details><p>word", True),
    ],
)
def test_hidden_content_is_left_out(page, is_shown):
    assert words(page) == "word" * is_shown


@pytest.mark.parametrize(
    "page",
    [
        "<P TITLE='a > b' class = \"c\">barn</P\n><p>owl",
        "<p title=it's>barn<p title=\"never closed>owl",
        "barn <p hidden hidden=until-found>no</p>owl",
        "barn <SCRIPT>if (a<b) write('<p>no</scripts>')</Script >owl",
        "barn <script src='a.js'/>owl<script>no",
        "<span hidden/>barn <a hidden href=docs/>no</a>owl",
        "<?xml version='1.0'?><!DOCTYPE html>barn<!-- <p>no --> <!-->owl<!-- no",
        "<![if !IE]>barn<![endif]> <![no section]></>owl",
        "b&#97;rn&nbsp;&#x6f;wl",
    ],
)
def test_markup_ends_where_a_browser_ends_it(page):
    assert words(page) == "barn owl"


@pytest.mark.parametrize("text", ["1 < 2 <3", "if a<b then c", "AT&T <"])
def test_what_is_no_tag_is_text(text):
    assert words(f"<p>{text}") == text


def test_lines_are_those_of_the_file():
    page = "<!--\n--><pre\n>barn&#10;&#10;owl\nvole</pre><script>\n</script>\n<p>loft"
    found = read_page("a.html", page)
    assert found.text == "barn\n\nowl\nvole\nloft"
    lines = [found.layout.locate(found.text, found.text.index(word)) for word in found.text.split()]
    assert lines == [3, 3, 4, 6]


@pytest.mark.parametrize("piece", ["<!--", "<a b='", '<a b="c', "<script", "<script>", "<![", "</"])
def test_markup_that_never_ends_is_scanned_once(piece):
    assert read_page("a.html", "<p>owl " + piece * 200_000).text.startswith("owl")


@pytest.mark.parametrize("piece", ["<title>", "<textarea>"])
def test_plain_text_that_never_ends_is_scanned_once(piece):
    assert read_page("a.html", "<p>owl " + (piece + "<" * 30) * 10_000).text.startswith("owl")


@pytest.mark.parametrize("text", ["The <script> tag", "<style> and <!-- too", "List<String>"])
def test_a_title_and_a_text_area_hold_no_markup(text):
    page = f"<title>{text}&amp;</TITLE><p>barn<p><textarea\n>\n{text}\n</textarea><p>owl"
    found = read_page("a.html", page)
    assert (found.title, found.text.split()) == (f"{text}&", ["barn", *text.split(), "owl"])
    lines = [found.layout.locate(found.text, found.text.index(each)) for each in (text, "owl")]
    assert lines == [3, 4]


def test_a_title_without_its_end_tag_ends_with_the_head():
    found = read_page("a.html", "<head><title>Barn</head><p>owl<svg><title>no</title></svg>")
    assert (found.title, found.text) == ("Barn", "owl")


def test_style_sheets_are_followed_up_to_a_limit(monkeypatch):
    monkeypatch.setattr("searchlab.ingest.extract.style_sheets._MAX_TRIALS", 100)
    sheet = "<style>p {display: none}</style>"
    assert words((sheet + "<p>owl") * 100) == ""  # A repeated rule is tried once.
    assert words(sheet + "<p>owl" * 102 + "<p hidden>no") == "owl"


def test_a_picture_in_a_style_is_not_kept():
    def read(number):
        style = f"display: none; background: url(data:{number}{'A' * 20_000})"
        assert read_page("a.html", f"<p style='{style}'>no<p>owl").text == "owl"

    read(0)
    tracemalloc.start()
    for number in range(1, 6):
        read(number)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 50_000


def test_an_endless_character_number_is_refused():
    with pytest.raises(UnreadableError, match="thousands of digits"):
        read_page("a.html", "&#" + "1" * 5000)
