"""One label for a text, or for a pair."""

import logging
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import softmax

from searchlab.arrays import Floats
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.refusals import RefusedModelError
from searchlab.ingest.example_forms import Example
from searchlab.messages import plural
from searchlab.tasks.encoder_task import EncoderTask
from searchlab.tasks.generators import Decoding
from searchlab.tasks.task import Metrics, Prediction, TaskFolder, warn_of_cut

log = logging.getLogger(__name__)


class Classifier(EncoderTask):
    kind = "classifier"

    @classmethod
    def load(cls, folder: TaskFolder) -> Self:
        classifier = super().load(folder)
        settings = read_json(classifier.checkpoint.network_folder / "tokenizer_config.json", {})
        if settings.get("truncation_side") == "left" and not folder.recorded:
            raise RefusedModelError(
                folder.name, "reads the end of a long text, and searchlab its start"
            )
        return classifier

    def chances(self, texts: Sequence[Sequence[str]]) -> tuple[Floats, int]:
        """Each label's probability for each text or pair, and how many inputs had to be cut."""
        framed = [self.input_builder.text(parts) for parts in texts]
        logits = np.array(self.logits([rows for rows, _ in framed]), np.float32)
        return softmax(logits.reshape(-1, len(self.labels)), -1), sum(cut for _, cut in framed)

    def predict(self, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        chances, cut = self.chances([example.texts for example in examples])
        warn_of_cut(cut, self.input_builder.max_tokens)
        if blank := sum(not any(example.texts) for example in examples):
            log.warning("The label of %s means nothing.", plural(blank, "blank text"))
        return [{"label": self.labels[row.argmax()], "score": float(row.max())} for row in chances]

    def score(self, examples: Sequence[Example], decoding: Decoding) -> Metrics:
        from sklearn.metrics import accuracy_score, f1_score

        true = self.label_names([(example.targets or ("",))[0] for example in examples])
        predicted = [found["label"] for found in self.predict(examples, decoding)]
        f1 = f1_score(true, predicted, average="macro", zero_division=0)
        return {"accuracy": float(accuracy_score(true, predicted)), "f1": float(f1)}
