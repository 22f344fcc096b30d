"""A classifier, tagger, answerer, translator or GPT, ready to be used."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

from searchlab.checkpoints.names import full_name
from searchlab.errors import UsageError
from searchlab.files import expand_home
from searchlab.ingest.example_forms import Example
from searchlab.ingest.examples import ExampleReader, Fields
from searchlab.ingest.file_documents import SourceReader
from searchlab.ingest.frames import Frame
from searchlab.ingest.input_file import open_input
from searchlab.ingest.reader_options import ReaderArguments, ReaderOptions
from searchlab.tasks.generators import Decoding
from searchlab.tasks.task import Task
from searchlab.tasks.task_table import open_task
from searchlab.tasks.translator import Translator, draw_alignment

Inputs = str | os.PathLike[str] | Iterable[Any] | Frame


class PredictArguments(ReaderArguments, total=False):
    source_fields: Sequence[str] | None
    target_field: str | None
    beam: int | None
    length_penalty: float | None
    top_k: int | None
    temperature: float | None
    max_tokens: int | None
    seed: int | None


class Predictor:
    """Its methods take a file's name, a frame, or a list of texts, pairs of texts or records."""

    def __init__(self, model: str | os.PathLike[str], device: str = "auto") -> None:
        """A folder that `train` wrote, or a published model with a head, by its name on the hub."""
        self._task = open_task(full_name(model), Task, device)  # type: ignore[type-abstract]

    @property
    def kind(self) -> str:
        """classifier, tagger, qa, translator or gpt."""
        return self._task.kind

    def predict(self, inputs: Inputs, **options: Unpack[PredictArguments]) -> list[dict[str, Any]]:
        """A result for each input, as `predict --format json` prints it."""
        return self._task.predict(*self._read(inputs, dict(options), scores=False))

    def score(self, labelled: Inputs, **options: Unpack[PredictArguments]) -> dict[str, float]:
        """The task's measures. A GPT needs no labels, and reads a text file as one text."""
        return self._task.score(*self._read(labelled, dict(options), scores=True))

    def draw_attention(
        self, inputs: Inputs, file: str | os.PathLike[str], **options: Unpack[PredictArguments]
    ) -> list[dict[str, Any]]:
        """As `predict`, and write a PNG of where a translator looked in the first input."""
        if not isinstance(self._task, Translator):
            raise UsageError(f"Only a translator has an alignment to draw, and no {self.kind}.")
        if Path(file).suffix.lower() != ".png":
            raise UsageError(f"The alignment is a PNG picture, so {file} must end in .png.")
        examples, decoding = self._read(inputs, dict(options), scores=False)
        if not examples:
            raise UsageError("There is no text whose alignment could be drawn.")
        draw_alignment(self._task.align(examples[0].texts[0], decoding), expand_home(file))
        # The first goes alone again, so that a sampled translation is the one that was drawn.
        first = self._task.predict(examples[:1], decoding)
        return first + self._task.predict(examples[1:], decoding)

    def _read(
        self, inputs: Inputs, options: dict[str, Any], scores: bool
    ) -> tuple[list[Example], Decoding]:
        task = self._task
        decoding = Decoding(**{name: options.pop(name, None) for name in Decoding.__annotations__})
        if decoding != Decoding() and not task.generates:
            raise UsageError(f"A {task.kind} model writes no text, so it takes no such option.")
        sources, target = options.pop("source_fields", None), options.pop("target_field", None)
        named = Fields.of(sources, target)
        reading = ReaderOptions().updated(options)
        reader = ExampleReader(task.kind, named, task.fields, reading, scores)
        needs_targets = scores and task.kind != "gpt"
        if not isinstance(inputs, str | os.PathLike):
            return reader.from_values(inputs, needs_targets), decoding
        if scores and not needs_targets:
            reading = reading.updated({"text_fields": sources or None})
            return _documents(inputs, reader, reading), decoding
        return reader.from_file(inputs, needs_targets), decoding


def _documents(
    path: str | os.PathLike[str], examples: ExampleReader, options: ReaderOptions
) -> list[Example]:
    with open_input(path, options.encoding or None) as file:
        options = options.updated({"read_as": examples.format_of(file, False)})
        reader = SourceReader(options, is_folder=False)
        return [Example((document.text,)) for document in reader.documents(file)]
