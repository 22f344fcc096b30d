"""Labelled data: read once, so that a resumed run has the same, and with a part kept aside."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Array
from searchlab.errors import SearchlabError
from searchlab.ingest.example_forms import Example
from searchlab.ingest.examples import ExampleReader, Fields, NotExamplesError
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.messages import plural
from searchlab.training.sampler import Batch, Buckets
from searchlab.training.session import Session
from searchlab.training.train_request import Job

log = logging.getLogger(__name__)

_MOST_ASIDE = 1000


class Labelled(NamedTuple):
    training: list[Example]
    aside: list[Example]
    unlabelled: list[Example]
    fields: Fields

    def texts(self) -> list[str]:
        """What a tokenizer may learn from."""
        return [text for own in (*self.training, *self.unlabelled) for text in own.texts]


def read_labelled(session: Session, kind: str, needs_labels: bool = True) -> Labelled:
    folder = session.space.prepared("examples", partial(_write, session.job, kind, needs_labels))
    *parts, (sources, target) = json.loads((folder / "examples.json").read_text())
    data, dev = (
        _examples(session, name, *part)
        for name, part in zip(("index", "dev-index"), parts, strict=True)
    )
    training = [own for own in data if own.targets is not None]
    aside = [own for own in dev if own.targets is not None or not training]
    if training and not aside:
        training, aside = _divide(training, session.random(0), kind)
    unlabelled = [own for own in data if own.targets is None]
    if training:
        log.info("%s; %d more validate.", plural(len(training), "example"), len(aside))
    return Labelled(training, aside, unlabelled, Fields(tuple(sources), target))


def _write(job: Job, kind: str, needs_labels: bool, folder: Path) -> None:
    named = Fields.of(job.source_fields, job.target_field)
    reader = ExampleReader(kind, named, Fields(), ReaderOptions().updated(job.reading))

    def read(paths: Sequence[str]) -> tuple[list[Example], list[str]]:
        """The examples, and the paths that hold documents instead."""
        examples, documents = [], []
        for path in paths:
            try:
                examples += reader.from_file(path, needs_labels)
            except NotExamplesError:
                if needs_labels:
                    raise
                documents.append(path)
        return _filled(examples), documents

    data, dev = read(job.data), read([job.dev] if job.dev else [])
    if (found := reader.found).target:
        log.info("Learning %r from %s.", found.target, " and ".join(map(repr, found.sources)))
    elif named.target:
        raise SearchlabError(f"No record has the field {named.target!r}.")
    elif others := [own for own in reader.unused if own.lower() not in ("id", "_id", "title")]:
        log.warning(
            "No field is known as a label; if %.40r is one, name it with --target-field.",
            others[-1],
        )
    counts = Counter(label for own in data[0] for label in own.targets or ())
    if kind == "classifier" and (lone := [label for label, count in counts.items() if count == 1]):
        log.warning("Only one example has the label %.40r (%d such labels).", lone[0], len(lone))
    (folder / "examples.json").write_text(json.dumps([data, dev, found]))


def _filled(examples: list[Example]) -> list[Example]:
    filled = [own for own in examples if any(map(str.strip, own.texts))]
    if examples and not filled:
        raise SearchlabError("Every example's text is blank; see --source-field.")
    if blank := len(examples) - len(filled):
        log.warning("Left out %s with no text.", plural(blank, "example"))
    return filled


def _examples(session: Session, name: str, rows: list[Any], documents: list[str]) -> list[Example]:
    examples = [Example(tuple(a), None if b is None else tuple(b), start) for a, b, start in rows]
    texts = session.open_corpus(name, documents).texts() if documents else ()
    return examples + [Example((f"{title} {text}",)) for _, title, text in texts]


def _divide(
    examples: list[Example], random: np.random.Generator, kind: str
) -> tuple[list[Example], list[Example]]:
    """A tenth, at random, since files come sorted. Equal texts or passages stay together."""
    groups: dict[object, list[int]] = defaultdict(list)
    for number, example in enumerate(examples):
        groups[example.texts[-1] if kind == "qa" else example.texts].append(number)
    members = list(groups.values()) if len(groups) > 1 else [[n] for n in range(len(examples))]
    if len(members) < 2:
        raise SearchlabError("The data is one example, and one is kept aside; give more.")
    aside: set[int] = set()
    for group in random.permutation(len(members))[1:]:
        if len(aside) < min(len(examples) / 10, _MOST_ASIDE):
            aside.update(members[group])
    return (
        [own for number, own in enumerate(examples) if number not in aside],
        [examples[number] for number in sorted(aside)],
    )


def batches_of(
    lengths: Sequence[int], tokens: int, seed: int, make: Callable[[list[int]], Sequence[Array]]
) -> tuple[Callable[[int], Batch], int]:
    """Batches of examples of like length, and how many make an epoch. `make` gets their numbers."""
    sizes = np.array(lengths)
    buckets = Buckets(np.arange(len(sizes)), sizes, tokens, seed)
    batch = buckets.batches(lambda own, _: Batch.of(sizes[own].sum(), *make(own.tolist())))
    return batch, len(buckets)
