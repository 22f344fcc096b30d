"""Labelled examples. They are copied into the workspace, so a resumed run has the same ones."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from searchlab.errors import SearchlabError
from searchlab.ingest.example_forms import Example
from searchlab.ingest.examples import ExampleReader, Fields, NotExamplesError
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.messages import plural
from searchlab.training.context import TrainingContext
from searchlab.training.train_request import TrainRequest

log = logging.getLogger(__name__)

_MAX_VALIDATION = 1000


class LabelledData(NamedTuple):
    training: list[Example]
    validation: list[Example]
    unlabelled: list[Example]
    fields: Fields

    def texts(self) -> list[str]:
        """What a tokenizer may learn from."""
        return [text for example in self.training + self.unlabelled for text in example.texts]


class _ReadFiles(NamedTuple):
    examples: list[Example]
    document_paths: list[str]  # the files and folders that hold documents, and not examples

    def all_examples(self, context: TrainingContext, index_name: str) -> list[Example]:
        paths = self.document_paths
        texts = context.open_corpus(index_name, paths).texts() if paths else ()
        return self.examples + [Example((f"{title} {text}",)) for _, title, text in texts]


def read_labelled(context: TrainingContext, kind: str, needs_labels: bool = True) -> LabelledData:
    write = partial(_write, context.request, kind, needs_labels)
    stored = (context.workspace.prepared("examples", write) / "examples.json").read_text()
    files, dev_files, fields = msgspec.convert(
        json.loads(stored), tuple[_ReadFiles, _ReadFiles, Fields]
    )
    data, dev = files.all_examples(context, "index"), dev_files.all_examples(context, "dev-index")
    training = [example for example in data if example.targets is not None]
    validation = [example for example in dev if example.targets is not None or not training]
    if training and not validation:
        training, validation = _hold_out(training, context.random(0), kind)
    unlabelled = [example for example in data if example.targets is None]
    if training:
        log.info("%s; %d more validate.", plural(len(training), "example"), len(validation))
    return LabelledData(training, validation, unlabelled, fields)


def _write(request: TrainRequest, kind: str, needs_labels: bool, folder: Path) -> None:
    named = Fields.of(request.source_fields, request.target_field)
    reader = ExampleReader(kind, named, Fields(), ReaderOptions().updated(request.reading))

    def read(paths: Sequence[str]) -> _ReadFiles:
        examples, documents = [], []
        for path in paths:
            try:
                examples += reader.from_file(path, needs_labels)
            except NotExamplesError:
                if needs_labels:
                    raise
                documents.append(path)
        return _ReadFiles(_filled(examples), documents)

    data, dev = read(request.data), read([request.dev] if request.dev else [])
    if (found := reader.found).target:
        log.info("Learning %r from %s.", found.target, " and ".join(map(repr, found.sources)))
    elif named.target:
        raise SearchlabError(f"No record has the field {named.target!r}.")
    elif unused := [name for name in reader.unused if name.lower() not in ("id", "_id", "title")]:
        hint = "name it with `target_field=...`"
        log.warning("No field is known as a label; if %.40r is one, %s.", unused[-1], hint)
    counts = Counter(label for example in data.examples for label in example.targets or ())
    if kind == "classifier" and (lone := [label for label, count in counts.items() if count == 1]):
        log.warning("Only one example has the label %.40r (%d such labels).", lone[0], len(lone))
    (folder / "examples.json").write_text(json.dumps([data, dev, found]))


def _filled(examples: list[Example]) -> list[Example]:
    filled = [example for example in examples if any(map(str.strip, example.texts))]
    if examples and not filled:
        raise SearchlabError("Every example's text is blank; see `source_fields=...`.")
    if blank := len(examples) - len(filled):
        log.warning("Left out %s with no text.", plural(blank, "example"))
    return filled


def _hold_out(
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
        if len(aside) < min(len(examples) / 10, _MAX_VALIDATION):
            aside.update(members[group])
    return (
        [example for number, example in enumerate(examples) if number not in aside],
        [examples[number] for number in sorted(aside)],
    )
