"""A judge's verdict beside people's grades, worked out while they grade."""

import time
from threading import Event

import pytest
from support import build, client_of, records

from searchlab import SearchlabError
from searchlab.jobs import background_jobs, compare_rankers, model_standing

WORDS = [f"topic{number}" for number in range(8)]
RANKERS = ["bm25(title=0.01)", "bm25(title=100)"]


class Reader:
    """A judge that likes a good title, and reads only when it may."""

    name, fingerprint, models, language = "reader", "f", frozenset(), None
    gives_grades, characters, limits = True, 200, "It reads titles."

    def __init__(self):
        self.may_read, self.has_begun, self.calls, self.failure = Event(), Event(), 0, None

    def score(self, query, passages):
        self.calls += 1
        self.has_begun.set()
        assert self.may_read.wait(60)
        if self.failure:
            raise self.failure
        return [2 * ("good" in passage.title) for passage in passages]


@pytest.fixture
def reader(monkeypatch):
    judge = Reader()
    for module in compare_rankers, model_standing:
        monkeypatch.setattr(module, "open_judge", lambda _: judge)
    yield judge
    judge.may_read.set()


@pytest.fixture
def index():
    good = {f"{word}-good": (f"good {word}", "the text") for word in WORDS}
    index = build(good | {f"{word}-poor": ("poor", f"{word} {word}") for word in WORDS})
    index.judging.add_queries({word: word for word in WORDS})
    index.judging.set_rankers(RANKERS)
    return index


def finished(ask):
    for _ in range(6000):
        if not (found := ask())["activity"]:
            return found
        time.sleep(0.01)
    return pytest.fail("the judge never finished")


def test_it_is_the_verdict_of_compare_and_grades_change_only_the_agreement(index, reader):
    reader.may_read.set()
    judging, alone = index.judging, index.compare(judge="reader")
    before = judging.progress(judge="reader").judge
    assert (before.verdict, before.winner, before.concordance) == (alone.verdict, RANKERS[1], None)
    assert before.scores == {row.ranker: row.metrics["nDCG@10"] for row in alone.rankers}
    for word, good, poor in zip(WORDS, [2, 1, 2, 0, 1], [0, 0, 1, 2, 1], strict=False):
        judging.add_qrels({word: {f"{word}-good": good, f"{word}-poor": poor}})
    standing = judging.progress(judge="reader")
    after = standing.judge
    assert (after.verdict, after.scores) == (before.verdict, before.scores)
    assert (after.concordance, after.concordance_pairs, after.concordance_grades) == (0.75, 4, 8)
    assert after.concordance == index.compare(judge="reader").judge.concordance
    assert "75% of the time, by 8 grades" in after.agreement
    assert (standing.scores, standing.p) == (judging.progress().scores, judging.progress().p)


def test_the_server_grades_and_searches_while_its_judge_works(index, reader):
    client = client_of(index, judge="reader")
    turn = client.get("/api/judging/next").json()
    assert turn["standing"]["judge"]["activity"]
    assert reader.has_begun.wait(60)
    given = {key: turn["pending"][0][key] for key in ("query_id", "document_id")} | {"grade": 2}
    assert client.post("/api/judging/grades", json=given).status_code == 204
    assert client.get("/api/search?q=topic1").status_code == 200
    activity = client.get("/api/judging/next").json()["standing"]["judge"]["activity"]
    assert activity == {"name": "Judging with reader", "done": 0, "total": 8}
    reader.may_read.set()
    done = finished(lambda: client.get("/api/judging/model").json())
    assert (done["winner"], done["labels"], reader.calls) == (RANKERS[1], "model-labelled", 8)
    assert "topic" not in str(done)
    index.update(records({"new": ("good", "topic1")}))
    assert "17 grades" in finished(lambda: client.get("/api/judging/model").json())["caveats"][-1]


def test_no_request_can_name_a_judge(index, reader):
    client = client_of(index)
    assert client.get("/api/judging/next").json()["standing"]["judge"] is None
    for route in "model", "model?judge=cross", "next?judge=cross":
        assert client.get(f"/api/judging/{route}").status_code == 400
    assert reader.calls == 0


def test_a_failure_is_shown_and_tried_again_only_later(index, reader, monkeypatch):
    def ask():
        return vars(index.judging.model_standing("reader", wait=False))

    reader.failure = SearchlabError("The judge is away.")
    reader.may_read.set()
    assert (finished(ask)["error"], ask()["error"], reader.calls) == (
        *["The judge is away."] * 2,
        1,
    )
    with pytest.raises(SearchlabError, match="is away"):
        index.judging.model_standing("reader")
    reader.failure = None
    monkeypatch.setattr(background_jobs, "_RETRY_SECONDS", -1)
    assert finished(lambda: {**(found := ask()), "activity": not found["verdict"]})["error"] is None


def test_work_for_rankers_that_nobody_asks_about_gives_way(index, reader, monkeypatch):
    def ask(rankers):
        return vars(index.judging.model_standing("reader", rankers, wait=False))

    ask(RANKERS)
    assert reader.has_begun.wait(60)
    monkeypatch.setattr(background_jobs, "_ABANDONED_SECONDS", -1)
    assert ask(["tfidf", "bm25"])["activity"].name == "Waiting"
    reader.may_read.set()
    assert list(finished(lambda: ask(["tfidf", "bm25"]))["scores"]) == ["tfidf", "bm25"]
    assert ask(RANKERS)["activity"]
    assert finished(lambda: ask(RANKERS))["winner"] == RANKERS[1]
