import pytest
from handmade import HELVETICA, extracted, pdf_file, pdf_stream
from support import ids, saved

from searchlab import Index, SearchlabError

SCAN = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q"


def lines(*texts):
    return "BT /F 10 Tf 12 TL 50 700 Td " + " ".join(f"({text}) Tj T*" for text in texts) + " ET"


def at(x, y, text, size=10):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET "


def text_of(*pages, **options):
    return extracted(pdf_file(*pages, **options), "a.pdf").text


def spelled(glyphs):
    """A font that has these glyphs, each half an em wide, and a function that writes in it."""
    codes = {glyph: 33 + number for number, glyph in enumerate(dict.fromkeys(glyphs))} | {" ": 32}
    pairs = " ".join(
        f"<{code:02x}> <{text.encode('utf-16-be').hex()}>" for text, code in codes.items()
    )
    names = pdf_stream(
        "begincmap 1 begincodespacerange <00> <FF> endcodespacerange "
        f"{len(codes)} beginbfchar {pairs} endbfchar endcmap"
    )
    font = f"{HELVETICA}/FirstChar 32/LastChar 126/Widths[{'500 ' * 95}]/ToUnicode 4 0 R"

    def write(x, y, shown):
        return f"BT /F 10 Tf {x} {y} Td <{bytes(codes[glyph] for glyph in shown).hex()}> Tj ET "

    return {"font": font, "objects": [names]}, write


def test_a_word_cut_at_a_lines_end_is_found_with_and_without_its_hyphen():
    saved(pdf_file(lines("Cover"), lines("a long-", "lived main-", "tenance plan")), "a.pdf")
    index = Index("i")
    index.update("a.pdf")
    for query in ("long-lived", '"long-lived"', "lived", "maintenance", '"maintenance plan"'):
        assert [hit.page for hit in index.search(query)] == [2], query
    assert ids(index.search("shortlived")) == []


@pytest.mark.parametrize(
    ("pages", "text"),
    [
        ([["well-known, well-", "known"]], "well-known, well-known"),
        ([["barnyard barn-", "yard"]], "barnyard barnyard"),
        ([["an Anglo-", "Saxon COVID-", "19 test"]], "an Anglo-Saxon COVID-19 test"),
        ([["pages 10-", "12"]], "pages 10-\n12"),
        ([["owl, barn, barn-", "owl"]], "owl, barn, barn-owl\nbarnowl"),
        ([["nesting and nest-"], ["ing again"]], "nesting and nesting\n\nagain"),
    ],
)
def test_the_rest_of_the_document_decides_a_hyphen(pages, text):
    assert text_of(*(lines(*page) for page in pages)) == text


@pytest.mark.parametrize(
    ("word", "accent", "rise", "expected"),
    [
        *(("bed", accent, 0, f"b{e}d") for accent, e in zip("`´ˆ˜¨ˇ˘¯˙", "èéêẽëěĕēė", strict=True)),
        ("dos", "˝", 0, "dős"),
        ("dum", "˚", 0, "dům"),
        ("aıv", "¨", 0, "aïv"),
        ("DEL", "´", 2.5, "DÉL"),
        ("nco", "¸", 0, "nço"),
        ("bak", "˛", 0, "bąk"),
        ("Krs", ".", -2, "Kṛs"),
        ("ako", "¯", -7.5, "aḵo"),
    ],
)
@pytest.mark.parametrize("turn", ["", "0 1 -1 0 600 0 cm "])
def test_an_accent_drawn_on_its_own_joins_its_letter(word, accent, rise, expected, turn):
    names = "grave acute circumflex tilde dieresis caron breve macron dotaccent hungarumlaut ring"
    names += " cedilla ogonek dotlessi"
    codes = str.maketrans("`´ˆ˜¨ˇ˘¯˙˝˚¸˛ı", bytes(range(200, 214)).decode("latin-1"))
    font = f"/Type/Font/Subtype/Type1/BaseFont/Courier/Encoding<</Differences[200/{names}]>>"
    word = word.translate(codes)
    page = at(50, 100, word[0]) + at(56, 100 + rise, accent.translate(codes))
    page += at(56, 100, word[1:] + " next") + at(50, 88, "below")
    font = font.replace(" ", "/")
    assert text_of(turn + page, font=font).split() == [expected, "next", "below"]


def test_an_accent_beside_a_letter_stays_as_it_is():
    assert text_of(lines("run `ls` in ~/home, a^b, it\xb4s")) == "run `ls` in ~/home, a^b, it´s"


def test_ligatures_are_their_letters():
    font, write = spelled("oﬃceﬁn")
    assert text_of(write(50, 700, "oﬃce ﬁne"), **font) == "office fine"


def test_the_codes_of_a_bitmap_font_from_tex_are_its_letters():
    font = (
        "/Type/Font/Subtype/Type3/FontBBox[0 0 5 7]/FontMatrix[.1 0 0 .1 0 0]/CharProcs<</x 4 0 R>>"
        f"/FirstChar 0/LastChar 255/Widths[{'5 ' * 256}]/Encoding<</Differences[0{'/x1' * 256}]>>"
    ).replace("/x 4", "/x1 4")
    objects = [pdf_stream("5 0 0 0 5 7 d1 0 0 5 7 re f"), "<</Producer(pdfTeX)>>"]
    page = at(50, 700, "de\x1cned") + at(50, 680, "Erd\xaes")
    assert text_of(page, font=font, objects=objects, trailer="/Info 5 0 R") == "defined\nErdős"


@pytest.mark.parametrize(
    ("from_the_left", "expected"),
    [
        (["we say ", "בוקר טוב"[::-1], " here"], "we say בוקר טוב here"),
        (["it costs ", "שקל"[::-1], " 12.50 ", "רק"[::-1], " now"], "it costs רק 12.50 שקל now"),
        (["היום"[::-1], " New York ", "אני גר בעיר"[::-1]], "אני גר בעיר New York היום"),
        (["היא עיר גדולה"[::-1], " New York"], "New York היא עיר גדולה"),
        (["2024 ", "שנה טובה"[::-1]], "שנה טובה 2024"),
        (["say ", "صباح الخير"[::-1], " too"], "say صباح الخير too"),
    ],
)
@pytest.mark.parametrize("is_one_string", [True, False])
def test_a_line_of_two_directions_is_in_reading_order(from_the_left, expected, is_one_string):
    shown = "".join(from_the_left)
    font, write = spelled(shown)
    one_by_one = "".join(write(50 + 5 * place, 700, glyph) for place, glyph in enumerate(shown))
    assert text_of(write(50, 700, shown) if is_one_string else one_by_one, **font) == expected


@pytest.mark.parametrize("ligature", ["لا", "\ufefb"])
def test_an_arabic_ligature_keeps_the_order_of_its_letters(ligature):
    font, write = spelled(shown := ["م", ligature, "س"])
    assert text_of(write(50, 700, shown), **font) == "سلام"


@pytest.mark.parametrize(
    ("page", "words"),
    [
        (at(50, 700, "left") + at(63.5, 696, "box"), "left box"),
        (at(50, 700, "overflowing") + at(80, 700, "cell"), "overflowing cell"),
        ("BT /F 10 Tf 50 700 Td 40 Tc (ab) Tj ET", "a b"),
        (at(50, 700, "Smith") + at(75.6, 704, "1", 7), "Smith 1"),
        (at(50, 704, "1", 7) + at(53.9, 700, "Note"), "1 Note"),
        (at(50, 700, "H") + at(57.2, 697.5, "2", 7) + at(61.1, 700, "O"), "H2O"),
        (at(50, 700, "un") + at(61.1, 700, "usual"), "unusual"),
        (at(50, 676, "O", 44) + at(85, 700, "nce upon"), "Once upon"),
        ("".join(at(50 + 10 * n, 700, letter) for n, letter in enumerate("CHURCH")), "CHURCH"),
        ("BT /F 10 Tf 0 1 -1 0 50 100 Tm (up the side) Tj ET", "up the side"),
        ("BT /F 10 Tf .7 .7 -.7 .7 50 100 Tm (DRAFT) Tj ET", "DRAFT"),
    ],
)
def test_words_are_neither_glued_nor_split(page, words):
    assert text_of(page).split() == words.split()


def annotated(*annotations, is_form=True, more=()):
    numbers = " ".join(f"{4 + number} 0 R" for number in range(len(annotations)))
    objects = [f"<</Type/Annot/Rect[50 50 200 70]{entries}>>" for entries in annotations]
    form = f"/AcroForm<</Fields[{numbers}]/DA(/F 10 Tf)>>" * is_form
    options = {"objects": [*objects, *more], "catalog": form, "page": f"/Annots[{numbers}]"}
    return text_of(lines("Form"), **options).split("\n")[1:]


def test_a_forms_values_are_read_as_the_page_shows_them():
    field = "/Subtype/Widget/FT"
    assert annotated(
        f"{field}/Tx/T(a)/V(Heather)/AP<</N 12 0 R>>",
        f"{field}/Tx/T(b)/V<FEFF0141006F0064017A>",
        f"{field}/Ch/Ff 131072/T(c)/V(NO)/Opt[[(SE)(Sweden)][(NO)(Norway)]]",
        f"{field}/Ch/Ff 2097152/T(d)/V[(tea)(jam)]/Opt[(tea)(ham)(jam)]",
        f"{field}/Tx/Ff 8192/T(e)/V(password)",
        f"{field}/Tx/F 2/T(f)/V(hidden)",
        f"{field}/Btn/T(g)/V/Off",
        "/Subtype/Widget/Parent 13 0 R",
        more=[
            pdf_stream("BT /F 10 Tf (Heather) Tj ET", "/Subtype/Form/BBox[0 0 150 20]"),
            "<</FT/Tx/T(h)/V(inherited)/Kids[11 0 R]>>",
        ],
    ) == ["Heather", "Łodź", "Norway", "tea", "jam", "inherited"]


def test_comments_and_the_fields_of_a_merged_form_are_read():
    assert annotated(
        "/Subtype/FreeText/Contents(typed on)",
        "/Subtype/Text/Contents(a note)",
        "/Subtype/Link/Contents(never shown)",
        "/Subtype/Widget/FT/Tx/T(a)/V(Heather)",
        is_form=False,
    ) == ["typed on", "a note", "Heather"]


@pytest.mark.parametrize(
    ("pages", "warning"),
    [
        ([lines("Cover"), SCAN, "", SCAN], "2 of its 4 pages are pictures with no text"),
        ([lines("Cover"), SCAN + " " + lines("2")], "1 of its 2 pages is a picture"),
        ([SCAN + " " + lines(f"Scanned, page {n}") for n in (1, 2)], "2 of its 2 pages"),
        ([lines("Cover"), "50 50 4 7 re f " * 50], "1 of its 2 pages"),
        ([SCAN + " " + lines("A title on a picture"), "", lines("Text")], None),
    ],
)
def test_pages_that_are_pictures_are_counted(pages, warning, caplog):
    text_of(*pages)
    assert warning in caplog.text if warning else not caplog.text


def test_a_scan_is_refused():
    with pytest.raises(SearchlabError, match="OCR"):
        Index("new").update(saved(pdf_file(SCAN), "a.pdf"))


def test_attached_files_are_named(caplog):
    objects = ["<</Type/Filespec/F(bill.xml)/EF<</F 5 0 R>>>>", pdf_stream("<bill/>")]
    text_of(lines("Cover"), objects=objects, catalog="/Names<</EmbeddedFiles<</Names[(a)4 0 R]>>>>")
    assert "not read: bill.xml" in caplog.text
