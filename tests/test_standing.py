"""The scores so far, how sure the lead is, and the grades that a verdict still needs."""

from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
from support import build

from searchlab import SearchlabError
from searchlab.evaluation.forecast import fewest_queries, queries_to_verdict
from searchlab.evaluation.pools import Pool
from searchlab.evaluation.significance import differences
from searchlab.evaluation.standing import standing
from searchlab.jobs.pool_cache import PoolCache
from searchlab.store.grades import GradedQueries

TOPS = ["a", "b", "c"], ["x", "y", "z"]
FIRST_WINS = {"a": 0, "b": 0, "c": 2, "x": 0, "y": 0, "z": 0}
SECOND_WINS = {"a": 0, "b": 0, "c": 0, "x": 0, "y": 0, "z": 2}


def stand(grades, queries=300, tops=TOPS, alike=0):
    """`grades` are of the first queries. The last are ranked `alike`."""
    lists = [tops] * queries + [[tops[0]] * len(tops)] * alike
    pools = [Pool.of(str(query), one) for query, one in enumerate(lists)]
    known = {str(query): given for query, given in enumerate(grades)}
    graded = GradedQueries({pool.query: "text" for pool in pools}, known, set())
    return standing(["one", "two", "three", "four"][: len(tops)], pools, graded)


@pytest.mark.parametrize(
    ("grade", "leader"), [({"a": 2}, "one"), ({"a": 0}, "two"), ({"y": 2}, "two"), ({"a": 1}, None)]
)
def test_the_first_grade_gives_scores_and_a_leader_but_no_certainty(grade, leader):
    assert (stand([]).scores, stand([]).lead) == ({}, "")
    found = stand([grade])
    assert (list(found.scores), found.leader, found.p) == (["one", "two"], leader, 1)
    assert found.lead.endswith("may well be chance." if leader else "No one ranker leads.")


def test_a_ranker_loses_nothing_for_its_ungraded_hits():
    assert stand([dict.fromkeys("abc", 1)] * 5).leader is None
    equal = dict(zip("abcxyz", [2, 0, 1] * 2, strict=True))
    for size in range(1, 6):
        parts = [
            stand([{key: equal[key] for key in some}], 1) for some in combinations(equal, size)
        ]
        one, two = np.mean([[*part.scores.values()] for part in parts], axis=0)
        assert one == pytest.approx(two)


def test_the_standing_is_the_same_whoever_found_an_ungraded_document():
    swapped = ["a", "y", "c"], ["x", "b", "z"]
    assert stand([{"a": 2, "z": 0}]) == stand([{"a": 2, "z": 0}], tops=swapped)
    assert stand([FIRST_WINS, {"x": 2, "y": 2}]).scores == stand([FIRST_WINS]).scores


@pytest.mark.parametrize("rankers", [2, 4])
def test_the_lead_is_sure_just_when_the_verdict_names_it(rankers):
    random, seen = np.random.default_rng(0), set()
    tops = [[f"{ranker}-{rank}" for rank in range(2)] for ranker in range(rankers)]
    for _ in range(12):
        skills = random.random(rankers)
        grades = [
            {key: int(random.random() < skills[row]) for row in range(rankers) for key in tops[row]}
            for _ in range(40)
        ]
        for count in 15, 40:
            found = stand(grades[:count], 40, tops)
            assert (found.p < 0.05) == bool(found.winner) == (found.grades_needed == 0)
            assert found.winner in (None, found.leader)
            seen.add(bool(found.winner))
    assert seen == {True, False}


def test_the_odds_are_the_sequential_tests():
    # Eight gains of 0.5: the wealth is exp((4² / 2.25 - log(2.25 / 0.25)) / 2), or 11.7.
    assert stand([SECOND_WINS] * 8).lead == (
        "two leads. Chance would put it so far ahead of one at most 1 time in 11; "
        "a verdict needs 1 in 20."
    )
    assert stand([FIRST_WINS] * 90).lead.endswith("ahead of two at most 1 time in 1,000.")


@pytest.mark.parametrize(("rankers", "fewest"), [(2, 10), (3, 11), (4, 12), (5, 13)])
def test_the_fewest_queries_are_those_that_the_test_can_do_with(rankers, fewest):
    def can_win(queries):
        level = [np.zeros(queries)] * (rankers - 2)
        return any(
            differences(np.zeros(queries), [np.full(queries, gain), *level], True)[0].is_significant
            for gain in np.linspace(0, 1, 51)
        )

    assert (fewest_queries(rankers), can_win(fewest - 1), can_win(fewest)) == (fewest, False, True)


def test_too_few_queries_are_told_before_any_grade():
    assert (
        "No grades of 9 queries can give a verdict: 2 rankers need at least 10"
        in stand([], 9).advice
    )
    assert "of 59 queries, 50 of them ranked alike," in stand([], 9, alike=50).advice
    assert stand([], 9).grades_needed is None
    assert stand([], 10).advice.startswith("Keep grading")
    assert stand([SECOND_WINS] * 10, 10).winner == "two"


def test_the_outlook_follows_the_gains_and_the_pools():
    strong, weak = [SECOND_WINS] * 8, [SECOND_WINS, SECOND_WINS, FIRST_WINS] * 3
    assert 0 < stand(strong).grades_needed < stand(weak).grades_needed
    assert stand([*strong, {"a": 0}]).grades_needed == stand(strong).grades_needed - 1
    assert stand(weak).outlook.startswith("A verdict may take roughly")
    short = stand(weak, 12)
    assert short.outlook.startswith("These queries will probably give no verdict.")
    assert short.grades_needed == stand(weak).grades_needed == 6 * (3 + short.queries_needed)
    level = stand([FIRST_WINS, SECOND_WINS] * 150)
    assert (level.grades_needed, "too close" in level.outlook) == (None, True)


def test_the_forecast_is_about_the_median_of_what_follows():
    random, sooner = np.random.default_rng(0), []
    for effect in random.normal(0, 0.3, 80):
        gains = random.normal(0.2 * effect, 0.2, 2020)
        wanted = queries_to_verdict(gains[None, :20]) or 2000
        looks = np.linspace(21, 20 + wanted, 12).astype(int)
        tests = (differences(0 * gains[:end], [gains[:end]], True)[0] for end in looks)
        sooner.append(any(test.is_significant for test in tests))
    assert 0.35 < np.mean(sooner) < 0.65


def test_the_command_warns_of_too_few_queries_and_loads_no_model(command, monkeypatch):
    monkeypatch.setattr("searchlab.jobs.judge.why_no_rerank", pytest.fail)
    words = [f"w{number}" for number in range(12)]
    index = build({word: word for word in words})
    index.judging.add_queries(words[:10])
    assert "3 rankers need at least 11" in command("judgments", index.path.resolve()).stderr
    index.judging.add_queries(words)
    assert command("judgments", index.path.resolve()).stderr == ""
    index.judging.set_rankers(["tfidf", "bm25"])
    warning = command("judgments", index.path.resolve()).stderr
    assert "12 of them ranked alike" in warning
    assert index.judging.progress().advice in warning
    monkeypatch.setattr(PoolCache, "pools", Mock(side_effect=SearchlabError("It cannot search.")))
    assert "12 queries" in command("judgments", index.path.resolve()).stdout
