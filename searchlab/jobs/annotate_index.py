"""The job behind `annotate`: a classifier labels the documents that it has not yet seen."""

import hashlib
import json
import re
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from searchlab.encoders import shard_job
from searchlab.encoders.shard_buffer import STOPPING_SECONDS, on_stop
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.fields import find_field
from searchlab.jobs.group_sizes import paced
from searchlab.progress import Progress
from searchlab.search.retrieval import thread_count
from searchlab.store.annotations import Annotator
from searchlab.store.snapshot import Snapshot, SnapshotReader, StoredDocument
from searchlab.store.transaction import sole_annotator
from searchlab.store.writer import open_writer
from searchlab.tasks.classifier import Classifier
from searchlab.tasks.task import warn_of_cut
from searchlab.tasks.task_table import open_task

_PAGE = 1024  # documents, at most
_FIELD = re.compile(r"(?!(?i:and|or|not|null)\Z)[^\W\d][\w-]{0,99}")


@dataclass(frozen=True)
class AnnotateReport:
    field: str
    model: str
    labelled: int  # by this call
    labels: dict[str, int]  # how many documents of the index have each


def annotate(
    folder: Path,
    reader: SnapshotReader,
    model: str | None,
    field: str,
    device: str,
    progress: Progress,
) -> AnnotateReport:
    """A field keeps its old labels until another model has labelled every document."""
    field, known = reader.read(partial(_resolve, field=field))
    if (model := model or (known and known.model)) is None:
        raise UsageError(f"No model has filled the field {field!r} yet; name a classifier.")
    classifier = open_task(model, Classifier, device)
    if len(classifier.fields.sources) > 1:
        raise UsageError(f"The model {model} classifies pairs, and a document is one text.")
    annotator = Annotator(classifier.checkpoint.name, _fingerprint(classifier))
    with sole_annotator(folder):
        with open_writer(folder, patient=True) as writer:
            numbers = np.array(writer.labels.unlabelled(annotator), np.int64)
        textless = reader.read(lambda snapshot: set(snapshot.textless_numbers.tolist()))
        unsaved: dict[int, str | None] = {}

        def commit(is_stopping: bool = False) -> None:
            if unsaved:
                with open_writer(
                    folder, patient=not is_stopping, seconds=STOPPING_SECONDS
                ) as writer:
                    writer.labels.add(annotator, unsaved)
                unsaved.clear()

        cut = done = 0
        committed = time.monotonic()
        with on_stop(partial(commit, is_stopping=True)):
            for group in paced(numbers, thread_count(None), _PAGE):
                progress("Labelling documents", done, len(numbers))
                documents = reader.read(partial(Snapshot.documents, numbers=group))
                labels, too_long = _label(classifier, documents, textless)
                unsaved.update(labels)
                cut, done = cut + too_long, done + len(group)
                if time.monotonic() - committed >= shard_job.SHARD_SECONDS:
                    commit()
                    committed = time.monotonic()
            commit()
        warn_of_cut(cut, classifier.checkpoint.max_tokens)
        with open_writer(folder, patient=True) as writer:
            writer.labels.set_annotator(field, annotator)
            counts = Counter(label for _, label in writer.labels.given_by(annotator))
    return AnnotateReport(field, annotator.model, len(numbers), dict(counts.most_common()))


def _label(
    classifier: Classifier, documents: list[StoredDocument], textless: set[int]
) -> tuple[dict[int, str | None], int]:
    """Returns each document's label (None if it has no text), and how many were cut."""
    texts = {stored.number: f"{stored.title} {stored.text}".strip() for stored in documents}
    filled = [number for number, text in texts.items() if text and number not in textless]
    chances, cut = classifier.chances([[texts[number]] for number in filled])
    found = dict(zip(filled, (classifier.labels[n] for n in chances.argmax(-1)), strict=True))
    return {number: found.get(number) for number in texts}, cut


def _resolve(snapshot: Snapshot, field: str) -> tuple[str, Annotator | None]:
    """The field as the index spells it, and what has filled it so far."""
    known = snapshot.labels.annotators
    if name := find_field(known, [field]):
        return name, known[name]
    if not _FIELD.fullmatch(field):
        raise UsageError(f"`field=...` takes a word that a filter can name, not {field!r:.40}.")
    if taken := find_field(snapshot.source_fields(), [field]):
        raise SearchlabError(
            f"The sources have their own field {taken!r}; "
            f"choose another, such as predicted_{field}."
        )
    return field, None


def _fingerprint(classifier: Classifier) -> int:
    facts = json.dumps([classifier.checkpoint.fingerprint(), classifier.labels])
    return int.from_bytes(hashlib.sha256(facts.encode()).digest()[:7])
