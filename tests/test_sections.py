"""A file ranks by its best section, with whole identifiers and the order of the words."""

import json
import logging
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import searchlab
from searchlab.analysis.identifiers import identifiers
from searchlab.ingest.sections import WINDOW, Heading, outline_of, sections_of

FILLER = " ".join(f"filler{number}" for number in range(60))
LEXICAL = pytest.mark.parametrize("ranker", ["tfidf", "bm25"])


def indexed(name="index", **texts):
    Path(name, "docs").mkdir(parents=True)
    for stem, text in texts.items():
        Path(name, "docs", stem + (".html" if text.startswith("<") else ".md")).write_text(text)
    index = searchlab.Index(Path(name, "index"))
    index.update(Path(name, "docs"))
    return index


def found(index, query, ranker="tfidf", **options):
    return [Path(hit.id).stem for hit in index.search(query, 10, ranker, **options)]


@LEXICAL
def test_a_long_page_ranks_by_its_best_section_and_is_one_hit(ranker):
    others = "".join(f"## Topic {n}\n\n{FILLER.replace('filler', f'w{n}x')}\n\n" for n in range(40))
    index = indexed(
        long=f"# Library\n\n{others}## Reading\n\nParse a date. Parse it.\n\n## More\n\nA date.",
        short=f"# Notes\n\nA date may be hard to parse. {FILLER}",
    )
    assert found(index, "parse date", ranker) == ["long", "short"]
    assert list(index.search("parse date", 1, ranker)[0].section) == ["Library", "Reading"]


@LEXICAL
def test_headings_and_titles_weigh_more_than_the_body(ranker):
    index = indexed(
        heading=f"# Guide\n\nWelcome.\n\n## Vacuum\n\nIt frees space. {FILLER}",
        title=f"# Vacuum\n\nWelcome.\n\n## Space\n\nIt frees space. {FILLER}",
        with_body=f"# Guide\n\nWelcome.\n\n## Space\n\nVacuum frees. {FILLER}",
    )
    assert found(index, "vacuum", ranker)[-1] == "with_body"


@LEXICAL
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("subprocess.run", "subprocess run"),
        ("__init__", "init"),
        ("max_wal_size", "max wal size"),
        ("--dry-run", "dry run"),
        ("std::vector", "std vector"),
        ("getElementById", "get element by id"),
        ("NOT IN", "it is not in there"),
    ],
)
def test_a_whole_identifier_beats_its_words(ranker, name, words):
    index = indexed(whole=f"# A\n\nUse {name} here.", words=f"# B\n\nUse {words} here.")
    assert found(index, name, ranker)[0] == "whole"
    assert index.notice(name) is None


@LEXICAL
@pytest.mark.parametrize("number", ["", "7.1 ", "A.2. ", "Chapter 7. "])
def test_a_heading_beats_a_short_section_that_cites_it(ranker, number):
    index = indexed(
        citing="# Shell\n\n## Jobs\n\nSee Job Control Basics on how a job is stopped.",
        named=f"# Shell\n\n## {number}Job Control Basics\n\n{FILLER}",
    )
    assert found(index, "job control basics", ranker)[0] == "named"


def test_a_query_with_no_words_matches_no_heading():
    assert found(indexed(a="# Operators\n\n## ?? ?\n\nIt marks a gap."), "?? ?") == []


def test_an_identifier_is_found_by_its_parts_and_its_last_links():
    index = indexed(a="# A\n\ngetElementById and pathlib.Path.glob", b="# B\n\nglob path")
    assert found(index, "element") == ["a"]
    assert found(index, "Path.glob") == ["a", "b"]
    assert "path.glob" in identifiers("pathlib.Path.glob()")


def test_an_anchor_gives_a_member_its_full_name():
    index = indexed(
        api='<h1>Path</h1><dl><dt id="pathlib.Path.glob">glob()</dt><dd>Yield files.</dd></dl>',
        news="<h1>News</h1><p>Path.glob is faster.</p>",
    )
    assert found(index, "Path.glob") == ["api", "news"]


def test_quotes_require_what_the_words_cannot_say(caplog):
    index = indexed(
        dunder="# A\n\nCall __init__ first.",
        word="# B\n\nRun init, and force a dry run. It is not in there.",
        flag="# C\n\nPass --force or --dry-run, WHERE x NOT IN y.",
    )
    with caplog.at_level(logging.WARNING):
        assert found(index, '"__init__"') == ["dunder"]
        assert found(index, '"--force"') == found(index, '"NOT IN" run') == ["flag"]
    assert not caplog.records
    assert sorted(found(index, '"dry-run"')) == ["flag", "word"]


def test_quoted_keywords_keep_out_no_record_and_cannot_be_asked_of_a_title(caplog):
    index = indexed(sql="# A\n\nA subquery after NOT IN.", other="# B\n\nA subquery.")
    index.update([{"id": "record", "text": "NOT IN takes a subquery"}])
    assert sorted(found(index, '"NOT IN" subquery')) == ["record", "sql"]
    assert sorted(found(index, 'subquery NOT "NOT IN"', syntax=True)) == ["other", "record"]
    assert not caplog.records
    assert len(found(index, 'title:"NOT IN" subquery', syntax=True)) == 3
    assert "is left out" in caplog.text


def test_a_notice_is_given_only_if_the_words_find_nothing():
    index = indexed(a="# Sink or not\n\nParse a date, WHERE x NOT IN y.")
    for query in "parseDate", "NOT IN", "or not":
        assert (found(index, query), index.notice(query)) == (["a"], None)
    assert found(index, "to be or not to be") == []
    assert index.notice("to be or not to be").cause == "stop_words"


@LEXICAL
def test_words_in_the_querys_order_are_preferred(ranker):
    index = indexed(reversed="# B\n\nlaptop lost", in_order="# C\n\nlost laptop")
    assert found(index, "lost laptop", ranker) == ["in_order", "reversed"]
    assert found(index, "laptop lost", ranker) == ["reversed", "in_order"]


@LEXICAL
def test_a_pasted_message_finds_the_page_that_holds_it(ranker):
    message = "could not serialize access due to concurrent update"
    index = indexed(
        holder=f"# Isolation\n\n{FILLER} ERROR: {message} {FILLER}",
        topical="# Concurrent access\n\nAn update may serialize, due to an error. Access it.",
    )
    assert found(index, f'ERROR: {message} on "accounts', ranker)[0] == "holder"


def test_question_words_count_little_in_a_sentence_only():
    index = indexed(
        faq="# FAQ\n\n## How do I do it?\n\nSomehow.",
        answer=f"# Archives\n\nThis can compress a folder. {FILLER}",
        where="# C\n\nThe WHERE keyword.",
        other=f"# B\n\nThe clause keyword. {FILLER}",
    )
    assert found(index, "how do I compress a folder")[0] == "answer"
    assert found(index, "where clause")[0] == found(index, "use of a WHERE clause")[0] == "where"


def test_a_phrase_may_span_two_sections_but_not_their_emphasis():
    index = indexed(a="# Alpha\n\nbeta gamma\n\n## Delta\n\nepsilon")
    assert found(index, '"gamma delta"') == ["a"]
    assert found(index, '"gamma alpha"') == found(index, '"delta delta"') == []


@LEXICAL
def test_an_explanation_adds_up_and_names_the_order(ranker):
    index = indexed(a="# A\n\nfirst\n\n## B\n\nCall os.path.join on a folder.", b="# B\n\nfolder")
    [hit] = index.search("os.path.join folder", 1, ranker, explain=True)
    shares = {part.name: part.share for part in hit.explanation.parts}
    assert {"os.path.join", "folder", "order"} <= shares.keys()
    assert sum(shares.values()) == pytest.approx(hit.score, rel=1e-5)


@LEXICAL
def test_an_index_of_files_and_records_scores_the_same_however_it_grew(ranker):
    Path("docs").mkdir()
    grown, records = searchlab.Index("./grown"), []
    for step in range(7):
        text = f"# Part {step}\n\nred fox {'den ' * step}\n\n## Call a.b\n\nfox red"
        Path(f"docs/{step % 5}.md").write_text(text)
        records.append({"id": f"r{step}", "text": f"red {'fox ' * step}"})
        Path("records.jsonl").write_text("\n".join(map(json.dumps, records)))
        grown.update("docs", "records.jsonl")
    fresh = searchlab.Index("./fresh")
    fresh.update("docs", "records.jsonl")
    queries = ["red fox", "a.b den", "part 6"]

    def run(index, queries):
        rankings = index.search_many(queries, 20, ranker)
        return [list(zip(each.ids, each.scores, strict=True)) for each in rankings]

    expected = run(fresh, queries)
    assert run(grown, queries) == [run(fresh, [query])[0] for query in queries] == expected
    assert len(expected[0]) == 12


@given(
    st.lists(st.sampled_from(["word ", "end. ", "\n\n", "x" * 700, "語。"]), max_size=40),
    st.integers(1, 60),
    st.lists(st.tuples(st.integers(0, 9000), st.integers(1, 4), st.sampled_from(["", "H"]))),
)
def test_sections_cover_the_text_and_cut_no_word(pieces, repeats, headings):
    text = "".join(pieces) * repeats
    sections = sections_of(text, outline_of(text, [Heading(*heading) for heading in headings]))
    assert "".join(text[section.start : section.end] for section in sections) == text
    windows = sections_of(text, outline_of(text, []))
    assert all(text[window.start - 1] in " \n。" for window in windows[1:])
    if "x" not in text and text.count("\n") < 100:
        assert max(window.end - window.start for window in windows) <= WINDOW
