"""A way to train each kind and architecture that searchlab has, on data made up on the spot."""

import json
import random
from pathlib import Path
from typing import NamedTuple

import searchlab
from searchlab.jobs.train_model import TrainReport
from searchlab.training.kind_table import KINDS

_GOOD, _BAD = ["good", "safe", "free"], ["lost", "late", "sick"]
_TOPICS, _TOPIC_WORDS = 8, 20
_SMALL = {"width": 32, "hidden": 48, "layers": 1}


class Recipe(NamedTuple):
    kind: str
    arch: str
    settings: dict[str, object] = {}  # noqa: RUF012
    parent: str = "bert"  # the encoder under BERT's head

    def __str__(self) -> str:
        parent = [f"from {self.parent}"] * (self.parent != "bert")
        settings = (f"{name}={value}" for name, value in self.settings.items())
        return " ".join([self.kind, self.arch, *parent, *settings])

    def train(self, data: Path, output: Path, settings: dict, **options) -> TrainReport:
        """`data` is a folder that `write_data` has filled."""
        is_labelled = KINDS[self.kind].is_labelled
        if is_labelled and self.arch == "bert":
            options["start_from"] = data / self.parent
        elif KINDS[self.kind].presets[self.arch] == "static" and not is_labelled:
            settings = {"width": _SMALL["width"]} | settings
        else:
            settings = _SMALL | settings
        return searchlab.train(
            self.kind,
            data / f"{self.kind}.jsonl" if is_labelled else data / "documents",
            output=output,
            arch=self.arch,
            settings=settings | self.settings,
            **options,
        )


RECIPES = [
    *(Recipe(name, arch) for name, kind in KINDS.items() for arch in kind.presets),
    *(
        Recipe("classifier", "bert", parent=arch)
        for arch in KINDS["bert"].presets
        if arch != "bert"
    ),
    # These settings take other paths through the networks.
    Recipe("retriever", "bert", {"bank": 64, "pretraining": 0.25}),
    Recipe("bert", "bert", {"masking": "offset"}),
    Recipe("translator", "rnn", {"attention": "bahdanau", "cell": "gru", "forcing": 0.5}),
]


def write_data(folder: Path, count: int) -> None:
    """A file of examples for each labelled kind, an index of documents, and untrained encoders."""
    choose = random.Random(0)
    rows: dict[str, list[dict]] = {}
    for number in range(count):
        for name, row in _examples(number, choose).items():
            rows.setdefault(name, []).append(row)
    folder.mkdir(parents=True)
    for name, examples in rows.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in examples))
    searchlab.Index(folder / "documents").update(rows["documents"])
    for arch in KINDS["bert"].presets:
        Recipe("bert", arch).train(folder, folder / arch, {}, steps=0, device="cpu")


def _examples(number: int, choose: random.Random) -> dict[str, dict]:
    """A few words of one topic, among which one good or bad word is what every task looks for."""
    topic = [f"t{number % _TOPICS}w{word}" for word in range(_TOPIC_WORDS)]
    words, label = choose.sample(topic, choose.randint(3, 6)), choose.choice(["good", "bad"])
    marked = choose.choice(_GOOD if label == "good" else _BAD)
    words.insert(choose.randrange(len(words)), marked)
    text, tags = " ".join(words), [f"B-{label}" if word == marked else "O" for word in words]
    sentences = (" ".join(choose.choices(words, k=5)) + "." for _ in range(3))
    return {
        "documents": {"id": str(number), "text": " ".join(sentences)},
        "classifier": {"text": text, "label": label},
        "ulmfit": {"text": text, "label": label},
        "tagger": {"tokens": words, "tags": tags},
        "qa": {"question": "good or lost?", "context": text, "answer": marked},
        "translator": {"source": text, "target": " ".join(reversed(words))},
    }
