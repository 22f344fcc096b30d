from pathlib import Path

import pytest
from support import build, ids, records, write_jsonl

from searchlab import Index, UsageError


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ([], "hauser general"),
        (["--language", "German"], "the haus generalization"),
        (["--language", "de"], "the haus generalization"),
        (["--language", "zh"], "hauser general"),
        (["--stemmer", "porter"], "hauser gener"),
        (["--stemmer", "none", "--stopwords", "none"], "the hauser generalizations"),
        (["--stopwords", "stop.txt"], "the general"),
    ],
)
def test_the_index_records_its_analysis(command, options, terms):
    Path("stop.txt").write_text("# the list\nHÄUSER | the houses\n", "utf-8-sig")
    command("index", "docs", write_jsonl("docs.jsonl", records({"a": "text"})), *options)
    command("index", "docs")
    assert command("analyze", "docs", "The Häuser generalizations").stdout == terms + "\n"


def test_another_language_indexes_the_documents_again():
    index = build({"a": "die Häuser"})
    assert index.search("Haus") == []
    index.update(language="german")
    assert ids(index.search("Haus")) == ["a"]


def test_an_unknown_language_lists_the_known_ones():
    with pytest.raises(UsageError, match=r"no language 'klingon', only .*german"):
        Index("new").update([], language="klingon")
    assert not Index("new").path.exists()


@pytest.mark.parametrize(
    ("query", "key"), [("東京 Tower", "ja"), ("タワー", "ja"), ("도서관", "ko"), ("แมว", "th")]
)
def test_scripts_without_spaces_need_no_option(query, key):
    index = build({"ja": "東京タワーはTowerです", "ko": "도서관에서 책을", "th": "ฉันรักแมวมาก"})
    assert ids(index.search(query)) == [key]


@pytest.mark.parametrize(
    ("name", "language", "least"),
    [("capretrieval-zh", None, 0.77), ("xquad-de", "german", 0.93), ("xquad-th", None, 0.94)],
)
def test_bm25_in_other_languages(data, name, language, least):
    folder, index = data / "ir" / name, Index(name)
    index.update(folder / "corpus.jsonl", language=language)
    comparison = index.compare(folder / "queries.jsonl", folder / "qrels/test.tsv", ["bm25"])
    assert comparison.rankers[0].metrics["nDCG@10"] >= least
