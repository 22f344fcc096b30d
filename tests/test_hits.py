"""A hit shows the section that won: its headings, its anchor and its passage."""

import json
import os
import pty
import re
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from handmade import pdf_file
from support import build, client_of, ids, indexed

from searchlab import Hit
from searchlab.checkpoints.names import DEFAULT_ANSWERER, DEFAULT_CROSS_ENCODER
from searchlab.commands.hit_formats import print_hits
from searchlab.encoders.cross_encoder import CrossEncoder
from searchlab.ranking.dense import DenseTrace
from searchlab.ranking.query_batch import PassageCosines

FILLER = "Nothing much is said in this part. " * 12
GUIDE = (
    f"# Birds\n\nAll about them.\n\n## Owls\n\n{FILLER}\n\n### Barn owls\n\nThey hunt voles "
    f"at dusk.\n\n## Herons\n\nThey wade in a marsh. {FILLER}\n\n## Swifts\n\n{FILLER * 4}\n"
)


def marks(hit):
    return [hit.snippet[start:end] for start, end in hit.highlights]


def test_a_hit_has_its_headings_its_anchor_and_a_snippet_of_its_section_alone():
    index = indexed({"birds.md": GUIDE})
    [hit] = index.search("voles")
    assert hit.section == ["Birds", "Owls", "Barn owls"]
    assert hit.url == Path("d/birds.md").absolute().as_uri() + "#barn-owls"
    assert (hit.snippet, hit.line) == ("They hunt voles at dusk.", 11)
    assert GUIDE[slice(*hit.span)] == hit.snippet
    [by_heading] = index.search("barn")
    assert (by_heading.snippet, by_heading.line) == (hit.snippet, 9)
    [passage] = index.search("voles", passages=True)
    assert (passage.section, passage.url) == (hit.section, hit.url)
    assert passage.snippet == "### Barn owls\n\nThey hunt voles at dusk."
    for opened in index.view(hit.id, span=hit.span), index.view(hit.id, "voles"):
        assert (opened.passage.text, opened.passage.section) == (hit.snippet, hit.section)
        assert GUIDE[opened.passage.section_start :].startswith("### Barn owls")


def test_every_output_has_the_section_and_a_record_has_none(command, as_json):
    index = indexed({"birds.md": GUIDE, "plain.txt": "Voles dig."})
    index.update([{"id": "record", "text": "voles"}])
    hits = {hit["id"]: hit for hit in as_json("search", index.path, "voles")}
    assert hits["d/birds.md"]["section"] == ["Birds", "Owls", "Barn owls"]
    assert hits["d/plain.txt"]["section"] == []
    assert hits["d/plain.txt"]["url"].endswith("/d/plain.txt")
    assert not {"section", "url"} & set(hits["record"])
    lines = command("search", index.path, "voles", "--format", "jsonl").stdout.splitlines()
    assert list(map(json.loads, lines)) == list(hits.values())
    assert client_of(index).get("/api/search?q=voles").json() == list(hits.values())
    shown = command("search", index.path, "voles").stdout
    assert "Birds\n    Owls › Barn owls\n    d/birds.md:11, score" in shown
    assert "\x1b" not in shown
    both = command("search", index.path, "voles", "--ranker=tfidf", "--ranker=bm25").stdout
    assert both.count("Birds › Owls › Barn owls") == 2


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("OWLS", "Food"),
        ("Birds: Owls | Site", "Food"),
        ("Owls and bats", "Owls › Food"),
        ("Owl", "Owls › Food"),
        ("", "Owls › Food"),
    ],
)
def test_the_heading_path_does_not_repeat_the_title(title, shown):
    assert Hit(1, "a", 1, title, "", {}, section=["Owls", "Food"]).plain_section == shown


def test_a_pdf_links_to_the_page():
    pages = (f"BT /F 12 Tf 20 700 Td ({text}) Tj ET" for text in ("Owls hunt.", "Voles dig."))
    [hit] = indexed({"a.pdf": pdf_file(*pages)}).search("voles")
    assert (hit.page, hit.url.rpartition("/")[2]) == (2, "a.pdf#page=2")


def test_an_answer_is_read_under_its_heading_and_names_it(hub):
    hub(DEFAULT_ANSWERER, for_task=True)
    hub(DEFAULT_CROSS_ENCODER, for_pairs=True)
    text = "# Site\n\n## Gym\n\nIt opens at seven.\n\n## Canteen\n\nIt opens at noon.\n"
    answer = indexed({"site.md": text}).ask("When does the canteen open?")
    assert (answer.text, answer.source.section) == ("at noon", ["Site", "Canteen"])
    assert answer.source.url.endswith("#canteen")
    assert "seven" not in answer.source.snippet


def test_a_link_is_encoded_and_nothing_in_a_page_can_end_it(monkeypatch):
    anchor, name = "é#%20\x1b\\\x07\x9c", "a #?%\x1b\x07.html"
    [hit] = indexed({name: f"<h2 id='{anchor}'>Owls\x1b]8;;x\x07</h2><p>They hunt."}).search("hunt")
    assert re.fullmatch(r"file://[\w/%.-]+#[\w%]+", hit.url, re.ASCII)
    assert unquote(hit.url) == f"file://{Path('d', name).absolute()}#{anchor}"
    monkeypatch.setenv("TERM", "xterm")
    reader, writer = pty.openpty()
    with os.fdopen(writer, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        print_hits([hit], "text")
        print("END", flush=True)
        shown = b""
        while b"END" not in shown:
            shown += os.read(reader, 10_000)
    os.close(reader)
    before, label, after = re.split(r"\x1b\]8;;[!-~]*\x1b\\", shown.decode())
    assert f"\x1b]8;;{hit.url}\x1b\\" in shown.decode()
    assert label == "d/a #?%  .html#é#%20 \\  "
    assert not re.search(r"[\x07\x9c]|\x1b(?!\[\d+m)", before + after)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("__init__", ["__init__"]),
        ("NOT IN", ["NOT IN"]),
        ("os.path.join", ["os.path.join"]),
        ("--dry-run", ["--dry-run"]),
        ("element", ["Element"]),
    ],
)
def test_whole_identifiers_and_keywords_are_marked_and_draw_the_snippet(query, expected):
    names = "__init__", "WHERE NOT\n  IN", "os.path.join", "--dry-run", "getElementById"
    spaced = "".join(f"{'Café words go on. ' * 10}{name} " for name in names)
    index = indexed({"a.txt": f"An init, a dry run, a path to join, not in sight. {spaced}"})
    [hit] = index.search(query)
    assert marks(hit) == expected
    opened = index.view(hit.id, query)
    assert expected[0] in [" ".join(opened.text[a:b].split()) for a, b in opened.highlights]


def test_the_parts_of_a_camel_case_query_are_marked_in_a_file_that_they_found():
    [hit] = indexed({"a.txt": f"{FILLER} It can parse a date. {FILLER}"}).search("parseDate")
    assert marks(hit) == ["parse", "date"]


def test_a_heading_with_no_text_of_its_own_is_shown_with_what_is_under_it():
    index = indexed({"a.md": "# Birds\n\n## Owls\n\n### Food\n\nThey eat voles.\n\n## Herons\n"})
    [hit] = index.search("owls")
    assert (hit.section, hit.snippet) == (["Birds", "Owls"], "## Owls ### Food They eat voles.")
    assert index.view(hit.id, span=hit.span).passage.section == hit.section
    assert index.search("herons")[0].snippet == "## Herons"


def test_a_web_page_with_no_anchor_is_not_given_a_line(command):
    index = indexed({"a.html": "<title>Owls</title>\n<p>They hunt."})
    assert "    d/a.html, score" in command("search", index.path, "hunt").stdout


def test_a_definition_opens_with_what_it_says_and_not_with_a_later_example():
    text = f"<dl><dt id=os.run>os.run(x)<dd><p>Run a command. {FILLER}<pre>os.run(1)</pre></dl>"
    index = indexed({"a.html": text})
    assert index.search("os.run")[0].snippet.startswith("Run a command.")
    assert "os.run(1)" in index.search("os.run 1")[0].snippet


def test_a_quoted_phrase_is_shown_though_another_section_scores_more():
    text = f"# A\n## Owl of the barn\nSee owl, owl; in a barn\n## B\n\n{FILLER} A barn owl flew."
    index = indexed({"a.md": text})
    assert index.search("barn owl")[0].section == ["A", "Owl of the barn"]
    assert index.search('"barn owl"')[0].section == ["A", "B"]


@pytest.mark.parametrize(
    ("ranker", "heading"),
    [
        ("tfidf", "Barn owls"),
        ("dense", "Herons"),
        ("tfidf > dense", "Herons"),
        ("dense > bm25", "Barn owls"),
        ("rerank(dense=0.001)", "Barn owls"),
        ("rerank(dense=100)", "Herons"),
        ("hybrid(dense=0.001)", "Barn owls"),
        ("hybrid(dense=100)", "Herons"),
        ("rrf(100*tfidf, dense)", "Barn owls"),
        ("rrf(tfidf, 100*dense)", "Herons"),
        ("100*(tfidf + 100*dense) + bm25", "Herons"),
    ],
)
def test_where_words_and_vectors_disagree_the_blend_that_ranks_chooses(
    tiny, monkeypatch, ranker, heading
):
    index = indexed({"birds.md": GUIDE, "b.txt": "Voles dig.", "c.txt": f"Voles. {FILLER}"})
    index.embed(tiny)
    passages, marsh = DenseTrace.passages, GUIDE.index("marsh")

    def nearest_the_marsh(spans, cosines):
        lost = np.array([not start <= marsh < end for start, end in spans], np.float32)
        return PassageCosines(spans, cosines.max() - lost / 4)

    def moved(trace, ordinals):
        return {at: nearest_the_marsh(*seen) for at, seen in passages(trace, ordinals).items()}

    monkeypatch.setattr(DenseTrace, "passages", moved)
    for options in {}, {"passages": True}:
        hits = index.search("hunt voles", 10, ranker, **options)
        hit = next(hit for hit in hits if hit.id == "d/birds.md")
        assert hit.section[-1] == heading
        assert ("marsh" if heading == "Herons" else "voles") in hit.snippet


@pytest.mark.parametrize("is_file", [True, False])
@pytest.mark.parametrize("ranker", ["dense", "tfidf > maxsim"])
def test_the_snippet_lies_in_the_passage_that_a_model_scored_best(tiny, is_file, ranker):
    index = indexed({"birds.md": GUIDE}) if is_file else build({"birds": GUIDE})
    index.embed(tiny)
    for query in "voles", "marsh", "said", "swifts":
        [hit] = index.search(query, ranker=ranker)
        [read] = index.search(query, ranker="tfidf > maxsim", explain=True)
        start, end = map(int, re.findall(r"\d+", read.explanation.parts[1].note))
        assert start <= hit.span[0] < hit.span[1] <= end


def test_a_cross_encoder_reads_the_best_section_under_its_headings(tiny_cross, monkeypatch):
    index, read, passage = indexed({"birds.md": GUIDE}), [], CrossEncoder.passage

    def watched(scorer, query, title, text, locate):
        read.append((title, text))
        return passage(scorer, query, title, text, locate)

    monkeypatch.setattr(CrossEncoder, "passage", watched)
    [hit] = index.search("voles", ranker=f"tfidf > cross:{tiny_cross}")
    assert read == [("Birds > Owls", "### Barn owls\n\nThey hunt voles at dusk.\n\n")]
    assert (hit.section[-1], marks(hit)) == ("Barn owls", ["voles"])


def test_one_line_tells_of_rerank_until_a_ranker_is_chosen(command, tiny):
    index = build({"a": "owl"})
    told = command("search", index.path, "owl", "--format", "ids")
    assert (told.stdout, told.stderr.count("\n")) == ("a\n", 1)
    assert "--ranker rerank" in told.stderr
    for option in "--quiet", "--ranker=tfidf":
        assert command("search", index.path, "owl", option).stderr == ""
    index.set_default_ranker("tfidf")
    assert command("search", index.path, "owl").stderr == ""
    index.set_default_ranker(None)
    index.embed(tiny)
    assert command("search", index.path, "owl").stderr == ""


@pytest.mark.usefixtures("tiny_default")
def test_a_server_offers_rerank_with_no_vectors_and_bounds_its_work():
    index = indexed({"birds.md": GUIDE})
    client = client_of(index)
    assert client.get("/api/info").json()["rankers"] == ["tfidf", "bm25", "rerank"]
    [hit] = client.get("/api/search?q=voles&ranker=rerank").json()
    assert ([hit["id"]], hit["section"][-1]) == (ids(index.search("voles")), "Barn owls")
    refused = client.get("/api/search?q=voles&ranker=rerank(depth=1000)")
    assert (refused.status_code, "at most 200" in refused.text) == (400, True)
