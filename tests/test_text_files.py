import bz2
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from handmade import extracted
from support import read_documents, saved

from searchlab import Index

GERMAN = " fährt über die Brücke, und die Straße ist für größere Wagen gesperrt.\n"
MENU = "Thé glacé\nCrêpe \0 sucrée\n"
SIGNATURES = (
    *("BMW", "MZ", "ID3", "OTTO", "PAR1", "BZh", "GIF89a", "RIFF or WEBP", "RIFF or WAVE", "PK"),
    *("%PDF-1.7", "8BPS", "OggS", "fLaC", "MThd", "wOFF", "ARROW1", "qoif", "SQLite format 3"),
)


def why_skipped(folder):
    return {Path(file.path).name: file.reason for file in Index("new").preview(folder).skipped}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_text_may_start_like_a_binary_file(encoding):
    for number, start in enumerate(SIGNATURES):
        saved((start + GERMAN).encode(encoding), f"docs/{number:02}")
    assert [row[2] for row in read_documents("docs")] == [start + GERMAN for start in SIGNATURES]


@pytest.mark.parametrize("start", [b"", b"BM", b"MZ", b"ID3", b"OTTO", b"GIF89a", b"\x7fELF"])
def test_binary_files_are_not_text(start):
    noise = random.Random(0).randbytes(3000)
    for rest in (
        noise,
        noise.replace(b"\0", b""),
        b"\0\0\1\0" * 50 + noise[:99],
        bz2.compress(noise),
    ):
        assert why_skipped(saved(start + rest, "docs/file").parent) == {"file": "binary"}


def test_a_skipped_file_that_holds_words_says_what_it_is():
    pyarrow.parquet.write_table(pyarrow.table({"text": ["owl"]}), "part-0")
    with closing(sqlite3.connect("a.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    for name in ("a.msg", "a.doc"):
        saved(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(range(256)), name)
    for name, cause in {
        "part-0": "a Parquet table, which `update(records=True)` reads",
        "a.db": "a SQLite database, which `update(records=True)` reads",
        "a.msg": "Outlook's mail",
        "a.doc": "an old Word file",
    }.items():
        assert cause in why_skipped(".")[name]
    assert extracted("1 owl", "catalog.msg").text == "1 owl"


def test_a_dry_run_gives_the_cause_of_each_skipped_file(as_json):
    saved(random.Random(0).randbytes(3000), "docs/noise")
    pyarrow.parquet.write_table(pyarrow.table({"text": ["owl"]}), "docs/a.parquet")
    with closing(sqlite3.connect("docs/a.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    preview = as_json("index", "idx", "docs", "--dry-run")
    assert {file["path"]: file["reason"] for file in preview["skipped"]} == {
        "docs/a.db": "it is a SQLite database, which `index --records` reads",
        "docs/a.parquet": "it is a Parquet table, which `index --records` reads",
        "docs/noise": "binary",
    }


@pytest.mark.parametrize(
    ("declaration", "encoding", "text"),
    [
        ('<meta charset="iso-8859-2">', "iso-8859-2", "świeża"),
        ("<META CHARSET=latin9 ><meta charset=l9>", "iso-8859-15", "sœur"),
        ("<meta charset=latin1>", "cp1252", "it’s œ"),
        ("<meta charset=gb2312>", "gb18030", "镕 𠀀"),
        ("<meta charset=x-sjis>", "cp932", "①東京"),
        ("<meta charset=iso-2022-jp>", "iso-2022-jp", "東京"),
        ("<meta content='text/html; charset=ibm866' http-equiv=Content-Type>", "cp866", "сова"),
        ('<?xml version="1.0" encoding="ISO-8859-7"?>', "iso-8859-7", "Άνοιξη"),
        ("<!-- <meta charset=koi8-r> --><meta charset=cyrillic>", "iso-8859-5", "сова"),
        (f"<script>{' ' * 20_000}</script><meta charset=macintosh>", "mac-roman", "crème"),
        ("<meta charset=iso-8859-2>", "utf-8-sig", "świeża"),
        ("<meta charset=iso-8859-2>", "utf-16", "świeża"),
        ("<meta charset=iso-8859-2>", "utf-8", "świeża"),
        ("<meta charset=utf-16>", "utf-8", "świeża"),
    ],
    ids=lambda value: value[:30],
)
def test_a_page_is_read_in_the_charset_that_it_declares(declaration, encoding, text, caplog):
    assert extracted(f"{declaration}<p>{text}".encode(encoding), "a.html").text == text
    assert not caplog.text


def test_a_page_that_wrongly_declares_utf_8_is_detected():
    page = f"<meta charset=utf-8>{GERMAN}".encode("cp1252")
    assert extracted(page, "a.html").text == GERMAN.strip()


@pytest.mark.parametrize(
    "options", [{}, {"encoding": "utf-8"}, {"encoding": "utf-8", "skip_bad": True}]
)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", MENU),
        ("a.csv", f'text\n"{MENU}"\n'),
        ("a.jsonl", '{"text": "Thé glacé"}\n{"text": "Crêpe \0 sucrée"}\n'),
        ("a.json", '[{"text": "Thé glacé"},\n{"text": "Crêpe \0 sucrée"}]'),
    ],
)
def test_a_stray_byte_leaves_utf_8_as_it_is(name, content, options, caplog):
    source = saved(content.encode().replace(b"\0", b"\x96"), name)
    text = " ".join(row[2] for row in read_documents(source, **options))
    assert text.split() == ["Thé", "glacé", "Crêpe", "\ufffd", "sucrée"]
    line = content.split("\0")[0].count("\n") + 1
    assert caplog.text.count(f"{name}, line {line}: a byte that is not utf-8") == 1


@pytest.mark.parametrize("given", [None, "utf-8"])
def test_a_stray_nul_does_not_make_utf_8_another_encoding(given):
    text = "q1\tcafé crème\nq2\tbarn owl at night\0\nq3\tlost laptop, what now?\n"
    for padding in ("", " "):
        [document] = read_documents(saved(text + padding, "a.txt"), encoding=given)
        assert document[2] == text + padding


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    text = "Der Wagen steht vor dem Haus.\n" * 50_000 + GERMAN
    assert extracted(text.encode(encoding), "a.txt").text == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Сова сидит на старом дубе и смотрит на поле."),
        ("cp932", "今日は天気がいいので、公園へ散歩に行きましょう。"),
        ("iso-2022-jp", "今日は天気がいいので、公園へ散歩に行きましょう。"),
        ("cp949", "오늘은 날씨가 좋아서 공원에 산책을 갑니다."),
        ("utf-16-le", "Сова сидит на старом дубе, owl, и смотрит на поле."),
    ],
)
def test_an_undeclared_encoding_is_detected(encoding, text):
    assert extracted(text.encode(encoding), "a.txt").text == text


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\x1b[1;31mfailed\x1b[m \x1b[38:2::1:2:3mhere\x1b[0m\x1b[K", "failed here"),
        ("un\x1b[01;31m\x1b[Kusual\x1b(B\x1b[m\x1b[?25h\x1b=", "unusual"),
        ("\x1b]8;;https://example.org\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07$", "link $"),
        ("left\x1b[20Gright", "left right"),
        ("N\bNA\bAM\bME\bE _\bf_\bi_\bl_\be a\b_b\b_ a\ba_\b_b\bb", "NAME file ab a_b"),
        ("tpyo\b\b\bypo\n\b\bnext", "typo\nnext"),
        ("\x1b]0;never ended\nnext", "0;never ended\nnext"),
        ("\x1b[32müber\x1b[0m die Brücke für größere", "über die Brücke für größere"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_terminal_codes_are_no_part_of_the_text(written, shown, encoding):
    assert extracted(written.encode(encoding), "a.log").text == shown


@pytest.mark.parametrize(
    ("front", "title"),
    [
        ("---\ntitle: >-\n  Barn\n  owls\n---", "Barn owls"),
        ("---\ntitle: |\n  Barn\n  owls\n...", "Barn owls"),
        ('--- \nTitle: "Barn \\u00e9" # draft\n--- ', "Barn é"),
        ("---\ntitle: 'It''s'\n---", "It's"),
        ("---\nname: &n Owls\ntitle: *n\n---", "Owls"),
        ("---\ntitle: 3.10\ndate: 2020-13-45\n---", "3.10"),
        ("---\ntitle: No\n---", "No"),
        ("---\ntitle: !!python/object/apply:os.getcwd []\n---", "Heading"),
        ("---\ntitle:\nseo:\n  title: Nested\n---", "Heading"),
        ("---\ntitle: null\n---", "Heading"),
        ("---\ntitle: {en: Owls}\n---", "Heading"),
        ("---\n# a comment\n---", "Heading"),
        ("---\n---", "Heading"),
        ("---\ntitle: Owls: a guide\n---", "Owls: a guide"),
        ("---\n# a comment\ntags: [\n---", "Heading"),
        (f"---\nabout: {'x' * 5000}\ntitle: Owls\n---", "Owls"),
        ('+++\ntitle = "Owls" # draft\n[menu]\ntitle = "No"\n+++', "Owls"),
    ],
    ids=lambda value: value[:30],
)
def test_front_matter_gives_the_title(front, title):
    text = f"{front}\n# Heading\n"
    assert extracted(text.replace("\n", "\r\n"), "a.md") == (title or "a.md", text)
