"""What classifiers, taggers and answerers share: an encoder with a head, in one folder."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from searchlab.arrays import Array, Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.checkpoint_writer import save_embedder
from searchlab.encoders.passages import pad
from searchlab.errors import SearchlabError
from searchlab.models.embedder import Embedder
from searchlab.models.task_heads import (
    EncoderWithHead,
    HeadSettings,
    bert_head,
    load_headed,
    stored_head,
)
from searchlab.tasks.input_builder import InputBuilder
from searchlab.tasks.task import Task, TaskFolder

log = logging.getLogger(__name__)

# transformers leaves these out of a config, since they are its default.
_TWO_LABELS = {"0": "LABEL_0", "1": "LABEL_1"}
_SCORING_PROBLEMS = ("multi_label_classification", "regression")


class EncoderTask(Task):
    module: EncoderWithHead

    def __init__(
        self,
        checkpoint: Checkpoint,
        module: EncoderWithHead,
        head: HeadSettings,
        labels: Sequence[str],
    ) -> None:
        self.checkpoint, self.module, self.head = checkpoint, module, head
        self.labels = list(labels)
        self.input_builder = InputBuilder(checkpoint)

    @classmethod
    def load(cls, folder: TaskFolder) -> Self:
        checkpoint = read_checkpoint(folder.name, folder.path)
        labels = labels_in(folder.config)
        if len(labels) < 2 or folder.config.get("problem_type") in _SCORING_PROBLEMS:
            raise SearchlabError(
                f"The model {folder.name} gives scores, and does not choose one label; "
                "if it ranks, use it as the stage cross:M."
            )
        if "head" in folder.recorded:
            head = HeadSettings(**folder.recorded["head"])
        else:
            head = bert_head(checkpoint.network, cls.kind, len(labels))
        module = load_headed(checkpoint.load_network(), cls.kind, head, checkpoint.weights)
        return cls(checkpoint, module, head, labels)

    def save(self, folder: Path) -> None:
        """The folder is also an encoder, which can embed text or start another model."""
        labels = {
            "id2label": dict(enumerate(self.labels)),
            "label2id": {label: number for number, label in enumerate(self.labels)},
        }
        save_embedder(
            folder,
            Embedder(self.module.encoder),
            self.checkpoint.tokenizer,
            self.checkpoint,
            stored_head(self.module, self.kind, self.head),
            labels | self.description(head=asdict(self.head)),
        )

    def logits(self, inputs: Sequence[Ints]) -> list[Floats]:
        def run(rows: list[Ints]) -> list[Floats]:
            return list(self.module(*self.on_device(collate(rows))).numpy(force=True))

        return self.in_batches(run, inputs)

    def label_names(self, given: list[str]) -> list[str]:
        """A published model may name the labels that its data set only numbers."""
        numbered = {str(number): label for number, label in enumerate(self.labels)}
        if not self.fields.target and not set(given) & set(self.labels):
            given = [numbered.get(label, label) for label in given]
        if unknown := sorted(set(given) - set(self.labels)):
            log.warning(
                "The model never gives the label %.40r, only %.200s; it counts as wrong.",
                *(unknown[0], ", ".join(self.labels)),
            )
        return given


def labels_in(config: dict[str, Any]) -> list[str]:
    names = config.get("id2label", _TWO_LABELS)
    return [str(names[str(number)]) for number in range(len(names))]


def collate(inputs: Sequence[Ints]) -> tuple[Array, Array, Array]:
    """Pad an InputBuilder's inputs into a module's tokens, mask and segments."""
    rows, mask = pad(inputs)
    return rows[..., 0] if rows.shape[-1] == 2 else rows[..., :-1], mask, rows[..., -1]
