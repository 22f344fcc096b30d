"""Small tasks that each model of the suite can learn in a second or two."""

import random

from support import write_jsonl

import searchlab

FILLER = ["the", "office", "desk", "train", "week", "team", "form", "room", "day", "card"]
GOOD, BAD = ["good", "safe", "free"], ["lost", "late", "sick"]
NUMBERS = {"eins": "One", "zwei": "two", "drei": "three", "vier": "four", "fünf": "five"}


def _sentences(count, seed):
    choose = random.Random(seed)
    for _ in range(count):
        words = choose.choices(FILLER, k=choose.randint(2, 7))
        yield choose, words, choose.randrange(len(words) + 1)


def opinions(count=200, seed=0):
    rows = []
    for choose, words, place in _sentences(count, seed):
        label = choose.choice(["good", "bad"])
        words.insert(place, choose.choice(GOOD if label == "good" else BAD))
        rows.append({"text": " ".join(words), "label": label})
    return rows


def slots(count=200, seed=0):
    """The same words are a place after "to", and nothing elsewhere. "homezq" has three tokens."""
    return [
        {
            "tokens": [*words[:place], "to", "homezq", choose.choice(GOOD), *words[place:]],
            "tags": [*"O" * (place + 1), "B-place", "I-place", *"O" * (len(words) - place)],
        }
        for choose, words, place in _sentences(count, seed)
    ]


def questions(count=200, seed=0):
    rows = []
    for choose, words, place in _sentences(count, seed):
        answer = choose.choice([*BAD, ""])
        context = " ".join([*words[:place], *[answer] * bool(answer), *words[place:]])
        rows.append({"question": "what is it?", "context": context, "answer": answer})
    return rows


def translations(count=300, seed=0):
    choose = random.Random(seed)
    sources = (choose.sample(list(NUMBERS), choose.randint(2, 4)) for _ in range(count))
    return [{"de": " ".join(de), "en": " ".join(map(NUMBERS.get, de))} for de in sources]


def learn(kind, rows, output="model", settings=None, **options):
    """Train it, and open what was saved."""
    settings = {"validations": 1, "batch_tokens": 256, "precision": "fp32"} | (settings or {})
    data = write_jsonl("train.jsonl", rows)
    report = searchlab.train(kind, data, output=output, settings=settings, **options)
    return searchlab.Predictor(output), report


def learn_to_translate(arch, settings=None, steps=150, **options):
    sizes = {"width": 32, "hidden": 48, "layers": 1, "dropout": 0, "rate": 0.015}
    fields = {"source_fields": ["de"], "target_field": "en"}
    settings = sizes | (settings or {})
    return learn(
        "translator", translations(), "model", settings, arch=arch, steps=steps, **fields | options
    )
