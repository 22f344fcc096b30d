"""Folders, and files that are one document each."""

import gzip
import os
import shutil
from dataclasses import astuple
from pathlib import Path

import docx
import pytest
from support import ids, read_documents, saved

from searchlab import Index, SearchlabError
from searchlab.ingest.file_documents import SourceReader

PAGE = """<!DOCTYPE html><html><head><title>Owls &amp; bats</title>
<style>p { color: red }</style><script>var secret = 1</script></head>
<body><p>Barn<b>owl</b></p><p hidden>unseen</p>
<table><tr><td>left</td><td>right</td></tr></table>
<p>The zirconium line</p></body></html>"""


def pdf(*pages):
    """The least that PDF readers accept. They rebuild the missing table of offsets."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for text in pages:
        stream = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        page = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 200]/Contents {len(objects) + 2} 0 R"
        objects += [f"{page}{font}>>", f"<</Length {len(stream)}>>stream\n{stream}\nendstream"]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF"


@pytest.fixture
def docs():
    for name, content in {
        "README": "plain owl",
        "NEWS.gz": gzip.compress(b"packed owl"),
        "package.json": '{"name": "owl", "version": "1"}',
        "guide/a.md": "# First steps\n\nOne.\n\nThe owl hunts voles.\n",
        "guide/.gitignore": "!keep.log",
        "guide/keep.log": "kept owl",
        ".gitignore": "*.log\nbuild/\n",
        ".hidden/a.txt": "owl",
        "build/a.txt": "owl",
        "run.log": "owl",
        "logo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
    }.items():
        saved(content, f"docs/{name}")
    return [
        "docs/NEWS.gz",
        "docs/README",
        "docs/guide/a.md",
        "docs/guide/keep.log",
        "docs/package.json",
    ]


def owls(index):
    return sorted(ids(index.search("owl", 100)))


def test_a_folder_gives_its_text_files(docs):
    Path("docs/loop").symlink_to("..")
    os.mkfifo("docs/pipe")
    index = Index("docs/index")
    assert astuple(index.update("docs")) == (5, 0, 0, 0, 1)
    assert astuple(index.update("./docs/")) == (0, 0, 0, 5, 1)
    assert owls(index) == docs


def test_include_and_exclude_are_remembered(docs, command):
    command("index", "i", "docs", "--include", "*.md", "--include", "README", "--exclude", "old/")
    for name in ("b.md", "b.txt", "old/c.md"):
        saved("owl", f"docs/{name}")
    command("index", "i")
    assert owls(Index("i")) == ["docs/README", "docs/b.md", "docs/guide/a.md"]


def test_a_dry_run_writes_nothing(docs, command, as_json):
    preview = as_json("index", "i", "docs", "--dry-run")
    assert sorted(file["path"] for file in preview["read"]) == docs
    reasons = {file["path"]: file["reason"] for file in preview["skipped"]}
    assert reasons["docs/logo.png"] == "it is a picture, which only `index --images` reads"
    assert preview["largest"][0]["path"] == "docs/guide/a.md"
    assert "docs/run.log (ignored by git)" in command("index", "i", "docs", "--dry-run").stdout
    assert not Path("indexes").exists()


def test_records_in_a_folder():
    saved("id,text\n1,owl\n", "docs/a.csv")
    saved('{"id": 2, "text": "owl"}', "docs/b.jsonl")
    saved("owl", "docs/c.md")
    index = Index("i")
    index.update("docs", records=True)
    assert owls(index) == ["1", "2", "docs/c.md"]


def test_a_refresh_parses_only_what_changed(docs, monkeypatch):
    index = Index("i")
    index.update("docs")
    saved("another owl", "docs/README")
    Path("docs/NEWS.gz").rename("docs/OLD.gz")
    parsed, whole = [], SourceReader.whole
    monkeypatch.setattr(SourceReader, "whole", lambda *args: parsed.append(args[3]) or whole(*args))
    assert astuple(index.update()) == (1, 1, 1, 3, 1)
    assert sorted(parsed) == ["docs/OLD.gz", "docs/README"]


def test_an_unreadable_file_is_named_counted_and_loses_its_old_version(caplog):
    saved(pdf("barn owl"), "docs/a.pdf")
    index = Index("i")
    index.update("docs")
    saved("%PDF-1.4 and no more", "docs/a.pdf")
    Path("docs/gone").symlink_to("nowhere")
    assert astuple(index.update()) == (0, 0, 1, 0, 2)
    assert "docs/a.pdf: it is damaged" in caplog.text
    assert index.search("owl") == []
    saved(pdf("barn owl"), "docs/a.pdf")
    assert index.update().added == 1


def test_an_unmounted_or_missing_folder_drops_nothing(docs):
    index = Index("i")
    index.update("docs")
    shutil.rmtree("docs")
    with pytest.raises(SearchlabError, match=r"delete\(sources="):
        index.update(prune=True)
    Path("docs").mkdir()
    with pytest.raises(SearchlabError, match="`prune=True`"):
        index.update()
    assert owls(index) == docs


def test_two_folders_may_both_hold_a_readme():
    for folder in ("a", "b", "c/a"):
        saved("owl", f"{folder}/README.md")
    index = Index("i")
    index.update("a", "b")
    index.update("c/a", id_prefix="c/")
    assert owls(index) == ["a/README.md", "b/README.md", "c/a/README.md"]


def test_a_name_that_is_not_utf_8(command):
    saved("owl", os.fsdecode(b"docs/caf\xe9.txt"))
    command("index", "i", "docs")
    [hit] = Index("i").search("owl")
    assert (hit.id, Path(hit.path).read_text()) == ("docs/caf\\xe9.txt", "owl")


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("a.md", "```\n# code\n```\n# Owls #\ntext", "Owls"),
        ("a.md", "---\ntitle: 'Owls'\n---\n# Other\n", "Owls"),
        ("a.rst", "====\nOwls\n====\n\ntext", "Owls"),
        ("a.py", "# a comment\n", "a.py"),
    ],
)
def test_titles(name, content, title):
    assert read_documents(saved(content, name))[0][:3] == (name, title, content)


def test_a_page_gives_its_title_and_visible_text():
    [(_, title, text, _)] = read_documents(saved(PAGE, "a.html"))
    assert (title, text.split()) == (
        "Owls & bats",
        ["Barnowl", "left", "right", "The", "zirconium", "line"],
    )


def test_a_word_document():
    document = docx.Document()
    document.core_properties.title = "Owls"
    document.add_paragraph("Barn").add_run("owl").bold = True
    document.add_table(1, 1).cell(0, 0).text = "In a cell"
    document.save("a.docx")
    assert read_documents("a.docx")[0][1:3] == ("Owls", "Barnowl\nIn a cell")


def test_a_hit_says_where_in_its_file(command, as_json, tmp_path):
    saved(PAGE, "docs/a.html")
    saved(pdf("first page", "second page", "the zirconium line"), "docs/b.pdf")
    saved("a line\r\n" * 500 + "the zirconium line\r\n" + "more\r\n" * 50, "docs/c.txt")
    saved("cafe\u0301 line\n" * 100 + "zirconium line", "docs/d.txt")
    command("index", "i", "docs")
    hits = sorted(as_json("search", "i", "zirconium line"), key=lambda hit: hit["id"])
    places = [(hit.get("line"), hit.get("page")) for hit in hits]
    assert places == [(5, None), (None, 3), (501, None), (101, None)]
    assert (hits[0]["path"], hits[0]["changed"]) == (str(tmp_path / "docs/a.html"), False)

    saved("edited", "docs/c.txt")
    grep = command("search", "i", "zirconium", "--format", "grep")
    assert "docs/c.txt:501:…" in grep.stdout
    assert "docs/c.txt has changed" in grep.stderr
    assert command("search", "i", "zirconium").stdout.count("has changed") == 1


def test_colour_codes_are_text_and_an_encoding_makes_no_program_text():
    saved("\x1b[32mINFO\x1b[0m owl\n" * 50, "docs/a.log")
    saved(b"\x7fELF\0\0\0 owl" + bytes(range(256)), "docs/program")
    for encoding in (None, "latin-1"):
        assert [row[0] for row in read_documents("docs", encoding=encoding)] == ["docs/a.log"]


def test_a_moved_folder_takes_its_documents_along(docs, tmp_path):
    index = Index("i")
    index.update("docs", exclude=["README"])
    Path("new").mkdir()
    Path("docs").rename("new/docs")
    saved("edited owl", "new/docs/package.json")
    Path("new/docs/NEWS.gz").unlink()
    assert astuple(index.update("new/docs")) == (0, 1, 1, 2, 1)
    assert index.info().sources == {str(tmp_path / "new/docs"): 3}


@pytest.mark.parametrize(
    "page",
    ["<p hidden>no<div>yes</div>", '<table><tr><td style="display:none">no<tr><td>yes</table>'],
)
def test_an_unclosed_hidden_element_ends_where_a_browser_ends_it(page):
    assert read_documents(saved(page, "a.html"))[0][2] == "yes"


def test_a_packed_pdf_is_not_called_damaged():
    with pytest.raises(SearchlabError, match="unpack it first"):
        read_documents(saved(gzip.compress(pdf("owl").encode()), "a.pdf.gz"))
