import numpy as np
import pytest
from scipy.stats import ttest_rel

from searchlab.evaluation.significance import differences, holm
from searchlab.evaluation.verdict import judge


def test_the_test_and_its_interval_are_scipys():
    first, second = np.random.default_rng(0).random((2, 40))
    second[:5] = first[:5]
    [ours], theirs = differences(first, [second]), ttest_rel(second, first)
    assert (ours.p, ours.low, ours.high) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval())
    )
    assert (ours.won, ours.tied, ours.lost) == ((second > first).sum(), 5, (second < first).sum())


def test_holm_on_an_example_worked_out_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


@pytest.mark.parametrize(("rankers", "queries"), [(2, 25), (2, 300), (5, 76)])
def test_equally_good_rankers_differ_about_once_in_twenty(rankers, queries):
    """Each ranker finds a query's one answer at a random rank, deeper for a hard query."""
    random, alarms = np.random.default_rng(0), []
    for _ in range(2000):
        ranks = random.geometric(random.uniform(0.05, 0.95, queries), (rankers, queries))
        first, *others = (ranks <= 10) / np.log2(1 + ranks)
        alarms.append(any(gain.is_significant for gain in differences(first, others)))
    assert 0.033 < np.mean(alarms) < 0.065


@pytest.mark.parametrize(
    "gains", [[0.5], [0.5, 0.5], [0.50, 0.51, 0.52], [0] * 50, [1] * 5 + [0] * 9]
)
def test_a_handful_of_differing_queries_proves_nothing(gains):
    [found] = differences(np.zeros(len(gains)), [np.array(gains, float)])
    assert found.p_holm > 0.05


@pytest.mark.parametrize(
    ("shifts", "sentence", "winner"),
    [
        ([0], "a scores 0.500 AP on 76 queries.", None),
        ([0, 0.001], "76 queries cannot tell these apart.", None),
        ([0, 0.001, 0.002], "76 queries cannot tell any of these from a.", None),
        ([0, 0.2], "b beats a by 0.200 AP (0.177 to 0.223).", "b"),
        ([0, -0.2], "a beats b by 0.200 AP (0.177 to 0.223).", "a"),
        ([0, 0.1, 0.3], "c beats a by 0.300 AP (0.277 to 0.323).", "c"),
        (
            [0, 0.2, 0.199],
            "b beats a by 0.200 AP (0.177 to 0.223), but 76 queries cannot tell it from c.",
            "b",
        ),
        (
            [0, -0.2, 0.001],
            "a beats b by 0.200 AP (0.177 to 0.223), but 76 queries cannot tell it from c.",
            None,
        ),
    ],
)
def test_the_verdict_claims_what_the_tests_allow(shifts, sentence, winner):
    noises = [np.zeros(76), np.tile([0.1, -0.1], 38), np.tile([0.1, 0.1, -0.1, -0.1], 19)]
    values = [0.5 + shift + noise for shift, noise in zip(shifts, noises, strict=False)]
    assert judge("abc"[: len(shifts)], values, "AP") == (sentence, winner)
