"""The job behind `annotate`: a classifier labels the documents that it has not yet seen."""

import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from searchlab.arrays import Longs
from searchlab.encoders import shard_job
from searchlab.encoders.shard_buffer import STOPPING_SECONDS, on_stop
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.fields import find_field
from searchlab.ingest.parts import TextPart
from searchlab.progress import Progress
from searchlab.search.retrieval import thread_count
from searchlab.store.annotations import Annotator
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.transaction import sole_annotator
from searchlab.store.writer import open_writer
from searchlab.tasks.classifier import Classifier
from searchlab.tasks.task import warn_of_cut
from searchlab.tasks.task_table import open_task

_PAGE = 1024  # documents, at most
_GROUP_SECONDS = 1.0
_FIELD = re.compile(r"(?!(?i:and|or|not|null)\Z)[^\W\d][\w-]{0,99}")


@dataclass(frozen=True)
class AnnotateReport:
    field: str
    model: str
    labelled: int  # by this call
    labels: dict[str, int]  # how many documents of the index have each


def annotate(
    folder: Path,
    reader: FolderReader,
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
            for group in _paced(numbers, thread_count(None), _PAGE):
                progress("Labelling documents", done, len(numbers))
                texts = reader.read(partial(_texts, numbers=group))
                labels, too_long = _label(classifier, texts)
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


def _paced(numbers: Longs, least: int, most: int) -> Iterator[Longs]:
    """Groups that each take the caller about a second, so that stopping loses little work."""
    start, size = 0, min(least, most)
    while start < len(numbers):
        began = time.monotonic()
        yield numbers[start : start + size]
        start += size
        if (seconds := time.monotonic() - began) < _GROUP_SECONDS:
            size = min(2 * size, most)
        elif seconds > 2 * _GROUP_SECONDS and size >= 2 * least:
            size //= 2


def _texts(snapshot: FolderSnapshot, numbers: Longs) -> dict[int, str]:
    return {
        stored.number: " ".join(
            f"{part.title} {part.text}"
            for part in snapshot.parts(stored)
            if isinstance(part, TextPart)
        ).strip()
        for stored in snapshot.documents(numbers)
    }


def _label(classifier: Classifier, texts: dict[int, str]) -> tuple[dict[int, str | None], int]:
    """Returns each document's label (None if it has no text), and how many were cut."""
    filled = [number for number, text in texts.items() if text]
    chances, cut = classifier.chances([[texts[number]] for number in filled])
    found = dict(zip(filled, (classifier.labels[n] for n in chances.argmax(-1)), strict=True))
    return {number: found.get(number) for number in texts}, cut


def _resolve(snapshot: FolderSnapshot, field: str) -> tuple[str, Annotator | None]:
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
