import pytest
from handmade import book, named_sections, rezipped
from support import indexed, read_documents, saved

from searchlab import SearchlabError


def entry(address, name, *inner):
    return f'<li><a href="{address}">{name}</a><ol>{"".join(inner)}</ol></li>'


def names(content):
    return [name for name, _ in named_sections(content, "a.epub")]


def test_a_hit_names_its_chapter_and_pages_come_in_reading_order():
    pages = {"z é.xhtml": "<h1>Dusk</h1><p>bats<h2>Moths</h2><p>silk", "a.xhtml": "<p>larks"}
    content = book(pages, entry("z%20%C3%A9.xhtml", "1.&nbsp;Dusk") + entry("./a.xhtml", "Dawn"))
    assert named_sections(content, "a.epub") == [
        ("1. Dusk", "Dusk\nbats"),
        ("1. Dusk > Moths", "Moths\nsilk"),
        ("Dawn", "larks"),
    ]
    [hit] = indexed({"a.epub": content}).search("larks")
    assert (hit.title, hit.section, hit.line, hit.page) == ("Night", ["Dawn"], None, None)
    assert hit.url.endswith("a.epub")


@pytest.mark.parametrize(
    ("written", "name"), [("The hidden door", "The hidden door"), ("One<br/>Dusk", "One Dusk")]
)
def test_a_chapter_has_the_name_that_is_shown(written, name):
    assert names(book({"a.xhtml": "<p>a"}, entry("a.xhtml", written))) == [name]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ('<span class="line">ONE</span>DUSK', "ONE DUSK"),
        ('<span class="red">un</span><span class="red">usual</span>', "unusual"),
        ('owls<span class="note">pellets</span>', "owls pellets"),
        ("<code><![CDATA[a <b> &amp; c]]></code>", "a <b> &amp; c"),
    ],
)
def test_words_are_apart_where_the_book_shows_them_apart(body, text):
    sheet = {"css/a.css": ".line { display: block } .red { color: red } .note { display: none }"}
    page = f'<link rel="stylesheet" href="../css/a.css"/><p>{body}</p>'
    assert named_sections(book({"a.xhtml": page}, parts=sheet), "a.epub") == [("Chapter 1", text)]


def test_a_book_with_too_many_tags_is_refused_before_a_page_is_parsed(monkeypatch):
    monkeypatch.delattr("searchlab.ingest.extract.epub.read_page_with_targets")
    with pytest.raises(SearchlabError, match="tags for each of its bytes"):
        names(book({f"{number}.xhtml": "<p>a" * 100_000 for number in range(11)}))


def test_a_part_with_no_link_stands_over_its_chapters():
    part = f"<li><span>Part Two</span><ol>{entry('b.xhtml', 'End')}</ol></li>"
    content = book({"a.xhtml": "<p>a", "b.xhtml": "<p>b"}, entry("a.xhtml", "Start") + part)
    assert names(content) == ["Start", "Part Two > End"]


def test_chapters_within_a_page_and_across_pages():
    pages = {
        "0.xhtml": "<p>For Ann",
        "1.xhtml": '<h2>One</h2><p>a<p><a id="two"/>b<div id="three"><h2>Owls</h2><p>c</div>',
        "2.xhtml": "<p>d",
        "3.xhtml": "<h3>Barn</h3><p>e",
        "4.xhtml": "<h2>Thanks</h2><p>f",
    }
    within = entry("1.xhtml#two", "Two"), entry("1.xhtml#lost", "Lost")
    contents = entry("1.xhtml", "One", *within) + entry("1.xhtml#three", "Three")
    assert named_sections(book(pages, contents), "a.epub") == [
        ("Front matter", "For Ann"),
        ("One", "One\na"),
        ("One > Two", "b"),
        ("Three > Owls", "Owls\nc\n\nd"),
        ("Three > Owls > Barn", "Barn\ne"),
        ("Thanks", "Thanks\nf"),
    ]


@pytest.mark.parametrize(
    ("end", "found"), [("</ncx>", ["Dusk", "Dusk > Bats"]), ("", ["Chapter 1", "Late"])]
)
def test_an_ncx_names_the_chapters_unless_it_is_damaged(end, found, caplog):
    point = '<navPoint><navLabel><text>{}</text></navLabel><content src="../{}"/>{}</navPoint>'
    points = point.format("Dusk", "a.xhtml", point.format("Bats", "b.xhtml", ""))
    item = '<item id="n" href="x/toc.ncx" media-type="application/x-dtbncx+xml"/>'
    changes = {
        "OPS/book.opf": ("<manifest>", f"<manifest>{item}"),
        "OPS/x/toc.ncx": f'<!DOCTYPE ncx SYSTEM "ncx.dtd"><ncx><navMap>{points}</navMap>{end}',
    }
    pages = {"a.xhtml": "<p>a", "b.xhtml": "<p>b" if end else "<h1>Late</h1>"}
    assert names(rezipped(book(pages), changes)) == found
    assert ("table of contents is damaged" in caplog.text) == (not end)


def test_a_page_in_a_legacy_encoding_and_a_missing_one(caplog):
    page = '<?xml version="1.0" encoding="koi8-r"?><html><title/><p>сова</p></html>'
    changes = {"OPS/a.xhtml": None, "OPS/b.xhtml": page.encode("koi8-r")}
    content = rezipped(book({"a.xhtml": "", "b.xhtml": ""}), changes)
    assert named_sections(content, "a.epub") == [("Chapter 1", "сова")]
    assert "a.epub: its page ops/a.xhtml is missing" in caplog.text


def test_drm_is_named_but_obfuscated_fonts_are_no_drm():
    def encrypting(name):
        listing = f'<encryption><d><CipherReference URI="OPS/{name}"/></d></encryption>'
        return book({"a b.xhtml": "<p>owl"}, parts={"META-INF/encryption.xml": listing})

    assert names(encrypting("serif.otf")) == ["Chapter 1"]
    with pytest.raises(SearchlabError, match=r"a\.epub: it is protected by DRM"):
        read_documents(saved(encrypting("a%20b.xhtml"), "a.epub"))
