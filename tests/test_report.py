import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support import SAMPLE, build, saved

NASTY = '</script><script>document.title="run"</script><img src=x onerror=alert(1)><!--'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += data + "\n"

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


@pytest.fixture
def nasty_report():
    index = build({NASTY: (NASTY, f"owl {NASTY}"), "lost": "bat"})
    run = saved("1 Q0 lost 1 1 x\n", "<b>theirs")
    judgments = {"1": {NASTY: 1, "lost": 2}}
    index.compare({"1": f"owl {NASTY}"}, judgments, ["bm25", run]).write_report("report.html")
    return Path("report.html")


def test_the_report_has_the_verdict_and_its_charts_and_fetches_nothing(sample):
    rankers = ["tfidf", "bm25", "dense", "rerank"]
    comparison = sample.compare(SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv", rankers)
    comparison.write_report("report.html")
    source = Path("report.html").read_text()
    page = Page(source)
    assert comparison.verdict in page.text
    assert f"{comparison.rankers[3].ceiling['nDCG@10']:.4f}" in page.text
    assert page.count("figure") == 3 + 2
    changed = sum(row.difference.won + row.difference.lost for row in comparison.rankers[1:])
    assert page.count("rect") == changed
    assert all(
        attributes.get("href", "#")[0] == "#" and "src" not in attributes
        for _, attributes in page.tags
    )
    assert not re.search(r"https?:|url\(|@import|\bnan\b", source)


def test_documents_text_stays_text_in_the_file(nasty_report):
    page = Page(nasty_report.read_text())
    assert (page.count("script"), page.count("img")) == (2, 0)
    assert "<b>theirs" in page.text
