"""`ask` with its default models says so when the index has no answer."""

import math

import pytest

from searchlab import DEFAULT_ANSWERER, Index
from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER
from searchlab.search.answers import DEFAULT_MIN_SCORE

DOCUMENTS = [
    {
        "id": "parking",
        "title": "Car parking",
        "text": "Dublin has eighteen spaces in the basement, four of them with chargers.",
    },
    {
        "id": "reviews",
        "title": "Performance reviews",
        "text": "Reviews take place in March and September. The scheme began in 2009.",
    },
]


@pytest.fixture
def handbook(hub):
    hub(DEFAULT_ANSWERER, for_task=True)
    hub(DEFAULT_CROSS_ENCODER, for_pairs=True)
    index = Index("handbook")
    index.update(DOCUMENTS)
    return index


def test_a_question_that_the_index_answers_is_answered(handbook):
    answer = handbook.ask("How many parking spaces does Dublin have?")
    assert answer.text == "eighteen"
    assert handbook.ask("How many parking spaces does Dublin have?", min_score=99) is None


@pytest.mark.parametrize(
    "question", ["How many chargers did Napoleon own?", "In what year did the Long March begin?"]
)
def test_a_span_of_the_right_kind_in_the_wrong_passage_is_no_answer(handbook, question):
    assert handbook.ask(question) is None
    guess = handbook.ask(question, min_score=-math.inf)
    assert guess.text in ("four", "2009")
    assert guess.score < DEFAULT_MIN_SCORE


def test_a_question_with_no_words_has_no_answer_at_any_score(handbook, tiny):
    handbook.embed(tiny)
    assert handbook.ask("???", min_score=-math.inf) is None
