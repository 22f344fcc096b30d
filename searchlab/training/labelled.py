"""Labelled data: read once, so that a resumed run has the same, and with a part kept aside."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Array
from searchlab.errors import SearchlabError
from searchlab.ingest.example_forms import Example
from searchlab.ingest.examples import ExampleReader, Fields
from searchlab.ingest.options import ReaderOptions
from searchlab.training.batching import Batch, Buckets
from searchlab.training.session import Session
from searchlab.wording import plural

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
    job = session.job

    def write(folder: Path) -> None:
        named = Fields.of(job.source_fields, job.target_field)
        reader = ExampleReader(kind, named, Fields(), ReaderOptions().updated(job.reading))
        data = [own for path in job.data for own in reader.from_file(path, needs_labels)]
        dev = reader.from_file(job.dev, needs_labels) if job.dev else []
        if (found := reader.found).target:
            log.info("Learning %r from %s.", found.target, " and ".join(map(repr, found.sources)))
        elif named.target:
            raise SearchlabError(f"No record has the field {named.target!r}.")
        (folder / "examples.json").write_text(json.dumps([data, dev, found]))

    *parts, (sources, target) = json.loads(
        (session.space.prepared("examples", write) / "examples.json").read_text()
    )
    data, dev = (
        [Example(tuple(a), None if b is None else tuple(b), start) for a, b, start in part]
        for part in parts
    )
    training = [own for own in data if own.targets is not None]
    aside = [own for own in dev if own.targets is not None]
    if training and not aside:
        training, aside = _divide(training, session.random(0), kind)
    unlabelled = [own for own in data if own.targets is None]
    if training:
        log.info("%s; %d more validate.", plural(len(training), "example"), len(aside))
    return Labelled(training, aside, unlabelled, Fields(tuple(sources), target))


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
