"""A label for each word, which its first token carries."""

from collections.abc import Sequence
from itertools import islice

from searchlab.ingest.example_forms import Example
from searchlab.tasks.encoder_task import EncoderTask
from searchlab.tasks.generators import Decoding
from searchlab.tasks.measures import chunks, tag_scores
from searchlab.tasks.task import Metrics, Prediction


class Tagger(EncoderTask):
    kind = "tagger"

    def tags(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        parts = [
            (number, rows, firsts)
            for number, words in enumerate(sentences)
            for rows, firsts in self.input_builder.sentences(words)
        ]
        tags: list[list[str]] = [[] for _ in sentences]
        logits = self.logits([rows for _, rows, _ in parts])
        for (number, _, firsts), scores in zip(parts, logits, strict=True):
            tags[number] += [self.labels[best] for best in scores[firsts].argmax(-1)]
        return tags

    def predict(self, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        sentences = [example.texts for example in examples]
        return [
            {
                "tokens": list(words),
                "tags": tags,
                "slots": [
                    {"label": label, "text": " ".join(words[start:end])}
                    for label, start, end in chunks(tags)
                ],
            }
            for words, tags in zip(sentences, self.tags(sentences), strict=True)
        ]

    def score(self, examples: Sequence[Example], decoding: Decoding) -> Metrics:
        predicted = self.tags([example.texts for example in examples])
        given = iter(
            self.label_names([tag for example in examples for tag in example.targets or ()])
        )
        return tag_scores([list(islice(given, len(tags))) for tags in predicted], predicted)
