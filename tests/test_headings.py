import io
import random
import tempfile
import unicodedata
from pathlib import Path

import docx
import pytest
from handmade import pdf_file, word_file, word_xml
from markdown_it import MarkdownIt
from support import saved

from searchlab import Index
from searchlab.ingest.extract.headings.markdown import markdown_headings
from searchlab.ingest.format_choice import choose_format
from searchlab.ingest.input_file import open_input
from searchlab.ingest.sections import outline_of, sections_of


def sections(content, name):
    """Each as its headings, its first line and its anchor."""
    with open_input(saved(content, Path(tempfile.mkdtemp(dir="."), name))) as file:
        found = choose_format(file, records=False).read(file)
    return [
        (" > ".join(headings), found.text[start:end].strip().split("\n")[0], anchor)
        for start, end, headings, anchor, *_ in sections_of(
            found.text, outline_of(found.text, found.headings)
        )
    ]


def outline(content, name):
    return [(path, line) for path, line, _ in sections(content, name)]


# A line that starts a section ends with an arrow and that section's headings.
SAMPLES = {}
SAMPLES["a.md"] = """\
--- ←
# a comment
title: Kettles
---
# Café *kettles* # ← Café kettles
```sh
# not in a fence
~~~
```
- an item

  ~~~~
  # nor here
  ~~~
  ~~~~
<!--
# nor in a comment
-->

$$
a formula
=
$$

    # nor in code
#hashtag

Filling ← Café kettles > Filling it
it
---
- a list
---
| a table |
---

---
### `__init__` and [a link](b.md) ← Café kettles > Filling it > __init__ and a link
Care ← Care
===
"""
SAMPLES["a.md.txt"] = SAMPLES["a.mdx"] = SAMPLES["a.md"]
SAMPLES["a.rst"] = """\
=========== ← kettle Café
:mod:`kettle` Café
===========

.. module:: kettle

.. _filling:
Filling *it* ← kettle Café > Filling it
============

.. class:: Kettle(size, ← kettle Café > Filling it > kettle.Kettle
                  colour)

   .. method:: boil() ← kettle Café > Filling it > kettle.Kettle > boil, heat
   .. method:: heat(degrees)

      .. note:: It gets hot.

Write it so:: ← kettle Café > Filling it

   .. function:: example()

   Title
   -----

.. option:: --lid ← kettle Café > Filling it > --lid

   ==  ==
   a   b
   ==  ==

Lids ← kettle Café > Filling it > Lids
~~~~
Care ← kettle Café > Care
====
"""
SAMPLES["a.rst.txt"] = SAMPLES["rst.txt"] = SAMPLES["a.rst"]
SAMPLES["a.adoc"] = """\
kettle(1) ← kettle(1)
=========

OPTIONS ← kettle(1) > OPTIONS
-------
-b:: ← kettle(1) > OPTIONS > -b, --boil
`--boil`::
\tBoil it.
+
Like so:
+
----
== not in a listing

done
----

Café:: A place. ← kettle(1) > OPTIONS > Café

All use std::vector. ← kettle(1) > OPTIONS

[[lids]]
=== The *lid* === ← kettle(1) > OPTIONS > The lid
== Care ← kettle(1) > Care
"""
SAMPLES["adoc.txt"] = SAMPLES["a.adoc"]
SAMPLES["README"] = """\
********** ← Café
   Café
**********

使い方 ← Café > 使い方
======

1.  Filling ← Café > 使い方 > 1. Filling
----------------------------------------

Care ← Café > Care
====
Rinse it.
\fPage two. ← Café > Care
"""
SAMPLES["a.log"] = """\
Starting ←
--------------------------------------------
======================================================================
FAIL: test_boil (tests.Kettle)
----------------------------------------------------------------------
    boil(water)
    ^^^^^^^^^^^

Name    Size
------------
a       1

 count
-------

12:30:01 boiled
---------------

That was all.
-------------

# no heading
A paragraph
ends here
---------
"""
SAMPLES["a.org"] = """\
* TODO Café :home: ← Café
*bold* text
** The [[file:b.org][lid]] ← Café > The lid
* Care ← Care
"""
SAMPLES["a.tex"] = r"""\chapter{Café} ← Café
% \section{Dropped}
\section*[Short]{The \emph{lid}\label{lid}} ← Café > The lid
\begin{verbatim}
\section{Example}
\end{verbatim}
\section{Care} ← Café > Care
"""
SAMPLES["kettle.1"] = r""".\" A comment ←
.TH KETTLE 1
.SH "ALL OPTIONS" ← ALL OPTIONS
.TP 4 ← ALL OPTIONS > --boil
.B \-\-boil
Boil it.
.SS \fBLids\fR ← ALL OPTIONS > Lids
"""
SAMPLES["a.py"] = '''\
import os ←

# Why it is so. ← Café
@register(
    name="x",
)
class Café:
    """Use it so:

def example():
    """
    async def boil( ← Café > boil
        self,
    ):
        def check(): ... ← Café > boil > check
# a stray comment

    size = 2 ← Café

    @property ← Café > lid
    def lid(self): ...

main() ←
'''
SAMPLES["script"] = SAMPLES["a.py"].replace("import os", "#!/usr/bin/env python3")
SAMPLES["a.ts"] = """\
/** ← Kettle
 * function old() {}
 */
export default class Kettle {
  private async boil(to: number): Promise<void> { ← Kettle > boil
    if (to) {
      pour(/`/, `
function quoted() {}`);
    }
  }
}
export const fill = async (litres) => { ← fill
};
function* drops() {} ← drops
const size = (1 + 2); ←
"""
SAMPLES["a.go"] = """\
package kettle ←

// A Kettle boils. ← Kettle
type Kettle struct {
}
func (k *Kettle) Boil() error { ← Boil
}
"""
SAMPLES["a.rs"] = """\
#[derive(Debug)] ← Kettle
pub struct Kettle<'a>(&'a str);
impl<T> Boil for Kettle<T> { ← Boil for Kettle
    /// Boils. ← Boil for Kettle > boil
    pub(crate) async fn boil() {
    }
}
"""
SAMPLES["a.java"] = SAMPLES["a.cs"] = """\
public final class Kettle ← Kettle
{
    @Override ← Kettle > boil
    public Map<String, List<Cup>> boil(int to)
    {
        Cup cup = pour(to);
        return serve(cup,
            to);
    }
    public Kettle() { ← Kettle > Kettle
    }
}
"""
SAMPLES["a.cpp"] = """\
int declared(void); ←
struct kettle { ← kettle
};
/* Boils. */ ← boil
static int
boil(struct kettle *k)
{
#ifdef LID
\tif (k)
\t\tpour(k,
\t\t     1);
#endif
out:
\treturn 0;
}
const char *Kettle::name() const { ← Kettle::name
}
"""
SAMPLES["a.rb"] = """\
module Kitchen ← Kitchen
  # Whether it is. ← Kitchen > hot?
  def self.hot?
    puts <<~TEXT
def quoted
    TEXT
  end
end
"""
SAMPLES["a.sh"] = """\
# It's hot. ← boil
boil() {
  echo "$#"
}
function pour { ← pour
}
boil ←
"""
SAMPLES["a.sql"] = """\
-- One for each. ← kettles
CREATE TABLE IF NOT EXISTS kettles (
  id int
);
INSERT INTO kettles VALUES (1);
create or replace view public.hot as select 1; ← public.hot
"""
SAVINGS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_text_is_cut_at_its_headings_however_it_is_saved(name):
    lines = [line.partition(" ←") for line in SAMPLES[name].split("\n")]
    expected = [(path.strip(), line.split()) for line, arrow, path in lines if arrow]
    for way, save in SAVINGS.items():
        found = outline(save("\n".join(line for line, _, _ in lines)), name)
        composed = [(path, unicodedata.normalize("NFC", line).split()) for path, line in found]
        assert composed == expected, way


def test_markdown_has_the_anchors_of_github():
    anchors = {
        "What's new in 2.0?": "whats-new-in-20",
        "Setup": "setup",
        "Setup-1": "setup-1",
        "SETUP": "setup-2",
        "`a_b()` &amp; <b>C++</b>": "a_b--c",
        "Cafe\u0301 हिन्दी": "café-हिन्दी",
        "[Linked][ref] ![badge](b.png)": "linked-",
        "Named {#my-id}": "my-id",
    }
    text = "".join(f"## {title}\n" for title in anchors) + "\n[ref]: b.md\n"
    found = sections(text, "a.md")
    assert [anchor for _, _, anchor in found] == list(anchors.values())
    assert found[-1][0] == "Named"
    assert sections("Two \n lines\n===", "a.md")[0][2] == sections("Two\nlines\n===", "a.md")[0][2]


def test_markdown_headings_are_those_of_a_full_parser():
    lines = ["", "", "a", "b c", "# a", " ## b", "===", "---", "***", "```", "````", "~~~"]
    lines += ["<!-- a", "<!-- a -->", "b -->", "    # c", "####### d"]
    parser, chance = MarkdownIt(), random.Random(0)
    for _ in range(500):
        text = "\n".join(chance.choices(lines, k=8)) + "\n"
        tokens = (token for token in parser.parse(text) if token.type == "heading_open")
        found = [(text.count("\n", 0, at), f"h{n}") for at, n, *_ in markdown_headings(text)]
        assert found == [(token.map[0], token.tag) for token in tokens], text


@pytest.mark.parametrize("name", SAMPLES)
def test_minified_and_repetitive_lines_are_read(name):
    """A pattern that backtracked on these would not end."""
    text = "\n".join(f"x {unit * 5000}" for unit in ("a<b> ", "a ", "= (", "[", "*a", "a:", "<"))
    assert {path for path, _ in outline(text, name)} == {""}


def test_word_headings_nest_and_leave_the_footer_out():
    document = docx.Document()
    document.add_paragraph("Cover")
    for title, level in [("Kettles", 1), ("Lids", 2), ("", 1), ("Spouts", 2), ("Care", 1)]:
        document.add_heading(title, level)
        document.add_paragraph("Words")
    document.sections[0].footer.paragraphs[0].text = "Bottom"
    document.save(data := io.BytesIO())
    assert outline(data.getvalue(), "a.docx") == [
        ("", "Cover"),
        ("Kettles", "Kettles"),
        ("Kettles > Lids", "Lids"),
        ("Kettles > Spouts", "Spouts"),
        ("Care", "Care"),
        ("", "Bottom"),
    ]


def test_word_levels_come_from_the_paragraph_or_its_styles():
    def level(number):
        return f'<w:outlineLvl w:val="{number}"/>'

    def paragraph(text, style, own="", more=""):
        properties = f'<w:pPr><w:pStyle w:val="{style}"/>{own}</w:pPr>'
        return f"<w:p>{properties}<w:r><w:t>{text}</w:t>{more}</w:r></w:p>"

    styles = {
        "berschrift1": '<w:name w:val="heading 1"/>',
        "T2": '<w:name w:val="Titre 2"/>',
        "Mine": '<w:basedOn w:val="T2"/>',
        "Outlined": f"<w:pPr>{level(2)}</w:pPr>",
        "Contents": f'<w:basedOn w:val="berschrift1"/><w:pPr>{level(9)}</w:pPr>',
        "Loop": '<w:basedOn w:val="Loop"/>',
    }
    sheet = "".join(f'<w:style w:styleId="{key}">{xml}</w:style>' for key, xml in styles.items())
    box = f"<w:txbxContent>{paragraph('boxed', 'T2')}</w:txbxContent>"
    body = [
        paragraph("A", "berschrift1", more=box),
        *(paragraph(text, style) for text, style in zip("BCDxy", list(styles)[1:], strict=True)),
        paragraph("z", "T2", level(9)),
        paragraph("E", "Loop", level(0)),
        paragraph("F", "Heading2"),
    ]
    file = word_file("".join(body), s=("styles", "styles.xml", word_xml("w:styles", sheet)))
    paths = ["A", "A > B", "A > C", "A > C > D", "E", "E > F"]
    assert outline(file, "a.docx") == [(path, path[-1]) for path in paths]


def test_rtf_levels_come_from_the_paragraph_or_its_styles():
    file = (
        r"{\rtf1\ansi{\stylesheet{Normal;}{\s1\sbasedon0 \'dcberschrift 1;}{\*\cs9 heading 1;}"
        r"{\s2{\*\keycode x}\outlinelevel1 Part;}{\s3\sbasedon2 Mine;}}{\header\pard\s1 Top\par}"
        r"\par\pard Cover \u19978?\u-10179?\u-8704?\par\pard\s1 {\b Caf\'e9}\par\pard Words\par"
        r"{\pard\s3 Lids\par}Words\par\pard\outlinelevel0 Care\par\pard Words}"
    )
    assert outline(file, "a.rtf") == [
        ("", "Cover 上😀"),
        ("Café", "Café"),
        ("Café > Lids", "Lids"),
        ("Care", "Care"),
        ("", "Top"),
    ]


def page(*lines):
    return "BT /F 10 Tf 12 TL 50 700 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"


def test_each_window_of_a_pdf_has_the_anchor_of_its_page():
    long = page(*["The kettle is filled with water, and put on to boil."] * 50)
    found = sections(pdf_file(page("Cover"), "", long), "a.pdf")
    assert [anchor for _, _, anchor in found] == ["page=1", "page=3", "page=3"]


def test_bookmarks_start_at_their_titles():
    pages = [
        page("Cover", "1 Kettles", "Words"),
        page("Lids are next.", "1.1 LIDS", "Words", "Care of kettles that are", "very old"),
        page("Words"),
        page("A picture"),
    ]
    outlines = [
        "<</First 5 0 R>>",
        "<</Title(Kettles)/Dest[10 0 R/Fit]/First 6 0 R/Next 7 0 R>>",
        "<</Title(Lids)/A<</S/GoTo/D[12 0 R/Fit]>>>>",
        "<</Title(Care of kettles that are very old)/Dest[12 0 R/Fit]/Next 8 0 R>>",
        "<</Title(Elsewhere)/A<</S/GoToR/F(b.pdf)/D[0/Fit]>>/Next 9 0 R>>",
        "<</Title(Plates)/Dest[16 0 R/Fit]/Next 5 0 R>>",  # a loop, as in a damaged file
    ]
    file = pdf_file(*pages, objects=outlines, catalog="/Outlines 4 0 R")
    assert sections(file, "a.pdf") == [
        ("", "Cover", "page=1"),
        ("Kettles", "1 Kettles", "page=1"),
        ("Kettles", "Lids are next.", "page=2"),
        ("Kettles > Lids", "1.1 LIDS", "page=2"),
        ("Care of kettles that are very old", "Care of kettles that are", "page=2"),
        ("Care of kettles that are very old", "Words", "page=3"),
        ("Plates", "A picture", "page=4"),
    ]


def test_a_table_of_contents_stands_in_for_bookmarks():
    file = pdf_file(
        page("1 Kettles . . . . . 1", "1.1 Lids........2", "2 Missing . . . . . 2"),
        page("1 Kettles", "They boil water for tea.", "Lids"),
        page("Water is wet.", "1.1 Lids", "They keep the steam in."),
        page("Index", "Water is wet . . . . . 2"),
    )
    assert [(path, anchor) for path, _, anchor in sections(file, "a.pdf")] == [
        ("", "page=1"),
        ("1 Kettles", "page=2"),
        ("1 Kettles", "page=3"),
        ("1 Kettles > 1.1 Lids", "page=3"),
        ("1 Kettles > 1.1 Lids", "page=4"),
    ]


def test_a_heading_outweighs_the_same_words_in_a_body():
    saved("# Kettles\n\nWords.\n\n## Descaling\n\nUse vinegar weekly.\n", "docs/z.md")
    saved("# Kettles\n\nWords.\n\n## Vinegar\n\nUse descaling weekly.\n", "docs/a.md")
    index = Index("i")
    index.update("docs")
    assert [index.search(word)[0].id for word in ("descaling", "vinegar")] == [
        "docs/z.md",
        "docs/a.md",
    ]
