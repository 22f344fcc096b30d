import random

import pytest

from searchlab.ingest.extract.mail import read_mail
from searchlab.ingest.extract.web_page import read_page
from searchlab.ingest.input_file import open_input
from searchlab.ingest.sections import outline_of, sections_of

BODY = "<h1>Owls</h1><p>Barn owls hunt at night. They nest in lofts.</p><p>They eat voles.</p>"
TEXT = "Owls\nBarn owls hunt at night. They nest in lofts.\nThey eat voles."


def links(*names, to="{}.html"):
    return "".join(f'<li><a href="{to.format(name)}">{name}</a></li>' for name in names)


MENU = f"<ul>{links('Finches', 'Gulls', 'Herons')}</ul>"
CONTENTS = f"<ul>{links('Diet', 'Nests', 'Calls', to='#{}')}</ul>"


def text_of(page):
    return read_page("birds/owls.html", page).text


def cut(found):
    sections = sections_of(found.text, outline_of(found.text, found.headings))
    return [
        (" > ".join(s.headings), s.anchor, " ".join(found.text[s.start : s.end].split()))
        for s in sections
    ]


def sections(page):
    return cut(read_page("owls.html", page))


@pytest.mark.parametrize(
    "page",
    [
        f"<nav>{MENU}</nav>{BODY}",
        f"<nav>{MENU}{BODY}",
        f"<div role=navigation><h3>Around</h3>{MENU}</div>{BODY}",
        f"<form role=search><label>Find</label></form>{BODY}",
        f"<form class=searchbox><input type=submit value=Go></form>{BODY}",
        f"<header><h1>Bird Club</h1><p>Since 1950</p></header>{BODY}",
        f"<div id=hd><h1><a href=index.html>Bird Club</a></h1></div>{BODY}",
        f"<div><div>Birds</div><div class=mainMenu>{MENU}</div></div>{BODY}",
        f"<div class=breadcrumb>Home / Birds / Owls</div>{BODY}",
        f"<main>{BODY}</main><aside>{'All about our club. ' * 20}</aside>",
        f"{BODY}<div role=contentinfo>Bye</div>",
        f"{BODY}<footer><p>Made by the club. All rights are reserved.</p></footer>",
        f"{BODY}<div id=footer>Last updated in May</div>",
        f"{BODY}<div class=left-sidebar><h3>More</h3>{MENU}</div>",
        f"{BODY}<div id=sidebar><h3>Last update:</h3><p>May</div>",
        f"<article>{BODY}</article><aside><h2>Recent</h2>{MENU}</aside>",
        f"<a href=#m>Skip to content</a><div>Cookies are used.</div><main id=m>{BODY}</main>",
        f"<div><div role=main>{BODY}</div><div><h1>Shop</h1>Buy a mug.</div></div>",
        f"<main><ol class=breadcrumbs>{links('Birds')}<li>Owls</ol>{BODY}</main>",
        f"<div class=has-sidebar><div class=sidebar>{MENU}</div>{BODY}</div>",
        f"<div class=content-sidebar-wrap>{BODY}<div class=sidebar>{MENU * 9}</div></div>",
        f"<div class=navheader><a href=a accesskey=p><img></a>Chapter 2. Gulls</div>{BODY}",
        f"{BODY}<table><tr><td>[<a href=a>&lt;&lt;</a>]<td>[<a href=b>Top</a>]</table>",
        f"{BODY}<p>Next: <a href=a rel=next>Gulls</a>, Up: <a href=b rel=up>Birds</a></p>",
        f"<table><tr><td>{MENU}<td>{BODY}</table>",
        f"<p><a href=a>Finches</a> | <a href=b>Gulls</a> | <a href=c>Herons</a></p>{BODY}",
        BODY.replace("</h1>", f"</h1><h2>Contents</h2>{CONTENTS}"),
        f"{BODY}<p>[<a href=a>Top</a>] [<a href=b>Contents</a>] [<a href=c>Index</a>]",
        f"{BODY}<div><h2>Table of Contents</h2>{MENU}</div>",
        BODY.replace("</h1>", f"</h1>{CONTENTS.replace('#', 'owls.html#')}"),
        BODY.replace("</h1>", "</h1>" + "<a href=#diet>Diet</a><br>" * 3),
        BODY + "<dl class=toc><dt><a href=a>Gulls</a> — birds of the coast and the tip</dl>",
        BODY.replace("</h1>", "<a href=#owls>¶</a></h1>"),
        BODY.replace("<h1>", "<h1 id=owls><a href=#owls>#</a>"),
        BODY.replace("</h1>", "<span>[<a href=edit>edit</a>]</span></h1>"),
        BODY.replace("</h1>", "<button>Copy</button></h1>"),
        f"<a href=a>&lt;-previous</a><a href=b>next-&gt;</a>{BODY}",
        f"<div>{BODY}<a href=a>Prev</a> <a href=b>Table of Contents</a> <a href=c>Next</a></div>",
    ],
)
def test_boilerplate_is_left_out(page):
    assert text_of(page) == TEXT


@pytest.mark.parametrize(
    "page",
    [
        BODY,
        f"{BODY}<div id=navigation><h2>Navigation</h2><p>They steer by <a href=a>ear</a>.</div>",
        f"{BODY}<section id=menu-objects><h2>Menu objects</h2>{MENU}</section>",
        f"{BODY}<section id=footer><h2>Footer</h2><p>It is printed on each page.</section>",
        f"{BODY}<ul class=menu><li>Soup 4.50<li>Pie 7.00</ul>",
        f"{BODY}<div class=sidebar><p>An aside on <a href=a>voles</a> and their habits.</div>",
        f"{BODY}<aside class=footnote><a href=#r>1</a> <a href=a>The Owl Book</a></aside>",
        f"{BODY}<aside><p>Do not feed them.</p></aside>",
        f"{BODY}<div class='admonition seealso'>{MENU}</div>",
        f"{BODY}<h2>See also</h2>{MENU}",
        f"{BODY}<blockquote>Who?<footer>An owl</footer></blockquote>",
        f"{BODY}<div class=card><div class=card-footer>Ringed in May</div></div>",
        f"{BODY}<table><tr class=header><th><a href=a>Kind</a><tr><td class=footer>Total</table>",
        f"{BODY}<pre class=menu><a href=#a>a</a> <a href=#b>b</a> <a href=#c>c</a></pre>",
        f"{BODY}<p>A comment starts with <a href=#comments>#</a>.",
        f"{BODY * 2}<p>These apply:</p>{CONTENTS}{BODY}",
        f"<header><h1>Report</h1><p>By Ann</p></header>{BODY.replace('h1', 'h2')}",
        "<div id=header><h1>owl(1)</h1><h2>NAME</h2><p>owl - hoot</div><p>It hoots.",
        f"<article><header><h1>One</h1>In May</header>{BODY}<footer>By Ann</footer></article>" * 2,
        f"<div><h1>Report</h1></div><main>{BODY.replace('h1', 'h2')}</main>",
        f"<main>{BODY}</main><div class=footnotes>1. Mostly.</div>",
        f"<main>{BODY}</main><div>{'A long letter from a reader. ' * 9}</div>",
        f"<main>{BODY}<aside class=sidebar>Wingspan: 90 cm</aside></main>",
        f"{BODY}<div class=tab-pane id=nav-size>Wingspan: 90 cm</div>",
        f"<main></main>{BODY}",
        f"<body class=sidebar><div class=with-nav>{BODY}</div>",
        f"<h1>Bookmarks</h1><nav>{links('Finches', 'Gulls', to='https://{}.example/')}</nav>",
        f"<h1>Birds</h1>{MENU}",
        f"<nav>{MENU}</nav>",
        CONTENTS,
        "<h2><button>Why do they hoot?</button></h2><p>To mark their ground.",
        f"{BODY}<h2><span>1.</span><button>Why do they hoot?</button></h2>",
        f"{BODY}<div>ring(<a href=i>Index</a> row, <a href=i>Index</a> column)</div>",
        f"{BODY}<table><tr><td>Index<td><a href=a>ring</a>(<a href=b>Owl</a> owl)</table>",
        f"{BODY}<p>Call <a href=a>next</a> or <a href=b>previous</a> to step on.",
        BODY + "<div><p>Who goes there?<footer>An owl</footer></div>" * 2,
        "<div><header><h2>Diet</h2></header>Voles</div><div><header><h1>Nests</h1></header></div>",
        "<h1>Forum</h1><div><header><a href=ann>Ann</a> wrote</header><p>I saw one.</div>",
        f"{BODY}<table><tr><td>Voles<td>9<tr class=footer><td>Total<td>9</table>",
        f"{BODY}<div class='tab-content nav-content'>pip install owls</div>",
        f"{BODY}<div class=sidebar><h2>Kit</h2>{'<p>a torch with a red filter' * 3}</div>",
        f"<h1>Report</h1><p>A short guide.</p><main>{BODY.replace('h1', 'h2')}</main>",
        f"<h1><a href=post>Gulls</a></h1><p>They dive.<p>They steal.{BODY}",
    ],
)
def test_content_is_kept(page):
    whole = read_page("owls.html", page, keeps_boilerplate=True).text
    assert whole
    assert text_of(page) == whole


@pytest.mark.parametrize("title", ["<h1>Index</h1>", "<div><h2>Index</h2></div>", "<h2>Index</h3>"])
def test_a_books_index_is_left_out(title):
    entries = "".join(f"<dt id=e{n}>owl {n}, <a href=owls{n}.html>Barn owls</a>" for n in range(60))
    page = f"<nav>{MENU}</nav>{title}<div><h3>O</h3><dl>{entries}</dl></div>"
    assert text_of(f"<title>Index</title>{page}") == "Index"
    assert "owl 59" in text_of(f"<title>Ringed owls</title>{page}")
    assert "owl 59" in text_of(f"<title>Index</title>{page}{BODY * 3}")


def test_a_page_of_contents_keeps_only_its_title():
    page = f"<nav>{MENU}</nav><div><h1>Contents</h1></div><div class=toc>{MENU}</div>"
    assert text_of(page) == "Contents"


def test_any_headings_end_tag_ends_a_heading():
    assert sections("<h2>Diet</h3>Voles") == [("Diet", "", "Diet Voles")]


def test_words_around_a_control_stay_apart():
    assert text_of("<h2 id=a>Barn<a href=#a>§</a>owl</h2>") == "Barn owl"


def test_headings_nest():
    page = """Before<h1 id=o>Owls</h1><h2 id=d> Their
        diet </h2>Voles<div role=heading aria-level=3>Pellets</div>Bones<h2 id=n>Nests</h2>Lofts"""
    assert sections(page) == [
        ("", "", "Before"),
        ("Owls", "o", "Owls"),
        ("Owls > Their diet", "d", "Their diet Voles"),
        ("Owls > Their diet > Pellets", "d", "Pellets Bones"),
        ("Owls > Nests", "n", "Nests Lofts"),
    ]


@pytest.mark.parametrize(
    ("page", "anchor"),
    [
        ("<div id=no><h2 id=yes>Diet</h2></div>", "yes"),
        ("<h2><a name=yes></a>Diet</h2>", "yes"),
        ("<h2><span id=yes>Diet</span></h2>", "yes"),
        ("<a name=yes>&nbsp;</a><hr><h2>Diet</h2>", "yes"),
        ("<section id=yes><span id=no></span><h2>Diet</h2></section>", "yes"),
        ("<div id=yes><div><h2>Diet<a id=id-1.2.3></a></h2></div></div>", "yes"),
        ("<div id=no><span id=é></span><h2>Diet<a href=#%C3%A9>¶</a></h2></div>", "é"),
        ("<h2 id=id3>Diet</h2>", "id3"),
        ("<div id=no>Words<h2>Diet</h2></div>", ""),
        ("<p id=twice>Words<h2 id=twice>Diet</h2>", ""),
        ("<h2>Nests<a name=no></a></h2><h2>Diet</h2>", ""),
        ("<h2><a href=#no>Diet</a></h2><p id=no>Words", ""),
    ],
)
def test_an_anchor_leads_to_its_heading(page, anchor):
    assert read_page("a.html", page).headings[-1][2:4] == ("Diet", anchor)


def test_definitions_are_sections():
    signature = "Owl(name, weight=None, wingspan=None, ring=None, is_nocturnal=True)"
    page = f"""<h1>API</h1><dl><dt id=Owl>{signature}<a href=src>[source]</a><dd>A bird.
        <dl><dt>Parameters:<dd>Its name.</dl>
        <dl><dt id=hoot>hoot()<dt>call()<dd>Calls.<div class=note><h3>Note</h3>Loud.</div></dl>
        It sleeps by day.<dt>-q<dd>Quiet.<h4>Example</h4>Shh.</dl>That is all."""
    assert sections(page) == [
        ("API", "", "API"),
        ("API > Owl(…)", "Owl", f"{signature} A bird. Parameters: Its name."),
        ("API > Owl(…) > hoot(), call()", "hoot", "hoot() call() Calls. Note Loud."),
        ("API > Owl(…)", "Owl", "It sleeps by day."),
        ("API > -q", "", "-q Quiet."),
        ("API > -q > Example", "", "Example Shh."),
        ("API", "", "That is all."),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "<dl><dt><a href=a>Gulls</a><dt><a href=b>Herons</a></dl>",
        "<dl><dt><a href=a>Gulls</a><dd>See that page.</dl>",
        "<dl class=footnote><dt id=f>1<dd>Mostly.</dl>",
        "<table><tr id=r1><td>Ann<td>12<tr><td><code>ring</code><td>No anchor</table>",
        "<ul><li id=c1>A comment on <code>ring</code></ul>",
        "<h2> </h2><p><b>Bold</b>",
    ],
)
def test_what_defines_nothing_starts_no_section(body):
    assert [path for path, _, _ in sections(f"<h1>Owls</h1>Words.{body}")] == ["Owls"]


def test_rows_items_and_captions_with_anchors_are_sections():
    page = """<h1>Tools</h1><table><tr><td><a id=ring></a><code>ring</code> (bird)<td>Rings it.
        <tr><td><code>weigh</code><td>Weighs it.</table>
        <ul><li id=v><code>--verbose</code> says more.</ul>
        <a name=nets></a><p><b>Nets</b><p>Fine ones."""
    assert sections(page)[1:] == [
        ("Tools > ring (bird)", "ring", "ring (bird) Rings it."),
        ("Tools", "", "weigh Weighs it."),
        ("Tools > --verbose", "v", "--verbose says more."),
        ("Tools > Nets", "nets", "Nets Fine ones."),
    ]


def test_missing_end_tags_do_not_swallow_later_sections():
    page = "<h2>Diet<p>Voles<dl><dt>vole<dd>A rodent<h2>Nests</h2>Lofts"
    assert [path for path, _, _ in sections(page)] == ["Diet", "Diet > vole", "Nests"]


def test_text_keeps_its_line_when_boilerplate_is_left_out():
    page = read_page("a.html", f"<nav>\n{MENU}\n</nav>\n<h1>Owls</h1>\n<nav>\nx</nav>\n<p>\nVoles.")
    assert [page.layout.locate(page.text, page.text.index(w)) for w in ("Owls", "Voles")] == [4, 8]


def test_any_markup_gives_headings_that_stand_in_the_text():
    tags = ["h1", "h2", "h3", "dl", "dt", "dd", "p", "li", "tr", "td", "b", "code", "nav"]
    tags += ["main", "header", "footer", "pre", "ruby", "rt", "button"]
    pieces = [f"<{end}{tag}>" for tag in tags for end in ("", "", "/")]
    pieces += ["<a href=#x>", "</a>", "<a name=x>", "<li id=y>", "<tr id=z>", "<p id=w>", "<br>"]
    pieces += ["owl ", "é\n", "Voles run. ", "¶", "&nbsp;", "\n "] * 5
    rng = random.Random(0)
    for _ in range(500):
        page = read_page("a.html", "".join(rng.choices(pieces, k=40)))
        starts = [heading.start for heading in page.headings]
        assert starts == sorted(starts)
        for heading in page.headings:
            assert page.text[heading.start :].startswith(heading.text[:1])


@pytest.mark.parametrize(
    "tag", ["<div class=nav><a href=#a>a</a>", "<dl><dt>a<dd>", "<li id=a><b>a"]
)
def test_deep_nesting_is_read(tag):
    assert text_of(tag * 1500).count("a") == 1500


def mail(source, tmp_path):
    (tmp_path / "a.eml").write_text(source)
    with open_input(tmp_path / "a.eml") as file:
        return cut(read_mail(file))


def test_a_letter_keeps_its_footer_and_a_saved_page_does_not(tmp_path):
    rest = f"\nSubject: News\nContent-Type: text/html\n\n{BODY}<footer>Ring Ann</footer>"
    body = " ".join(TEXT.split())
    assert mail(f"From: ann@example.org{rest}", tmp_path)[1:] == [("Owls", "", f"{body} Ring Ann")]
    assert mail(f"From: <Saved by Blink>{rest}", tmp_path) == [("Owls", "", body)]


def test_each_message_of_a_mailbox_is_a_section(tmp_path):
    start = "From ann@example.org Mon Jan 1 09:00:00 2024\n"
    box = f"{start}Subject: One\nContent-Type: text/html\n\n<h1>Owls</h1>Hoot\n\n"
    assert mail(f"{box}{start}Subject: Two\n\nGulls\n", tmp_path) == [
        ("One", "", "Subject: One"),
        ("One > Owls", "", "Owls Hoot"),
        ("Two", "", "Subject: Two Gulls"),
    ]
