"""The span of a passage that answers a question, or none (Devlin et al., 2019)."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.errors import SearchlabError
from searchlab.ingest.example_forms import Example
from searchlab.tasks.encoder_task import EncoderTask
from searchlab.tasks.generators import Decoding
from searchlab.tasks.measures import answer_scores
from searchlab.tasks.task import Metrics, Prediction, TaskFolder, warn_of_cut

# BERT's published settings, in tokens.
_WINDOW, _OVERLAP, _LONGEST_ANSWER = 384, 128, 30


class AnswerWindow(NamedTuple):
    rows: Ints  # the question, and then a part of the passage
    first: int  # the place at which that part begins
    spans: Ints  # the characters of each of its tokens


class Span(NamedTuple):
    start: int
    end: int
    score: float  # its logits less those of [CLS], which stands for no answer


class Answerer(EncoderTask):
    kind = "qa"
    # It gives no answer below this score. None for a model that has only seen answers.
    threshold: float | None = None

    @classmethod
    def load(cls, folder: TaskFolder) -> Self:
        answerer = super().load(folder)
        if answerer.head.outputs != 2:
            raise SearchlabError(f"The model {folder.name} has no head for a start and an end.")
        # A published model that can abstain was trained to do so at 0.
        config = folder.config
        says_so = f"{folder.name} {config.get('finetuning_task')}".lower().replace("_v", "")
        answerer.threshold = folder.recorded.get("threshold", 0.0 if "squad2" in says_so else None)
        return answerer

    def description(self, **more: Any) -> dict[str, Any]:
        return super().description(threshold=self.threshold, **more)

    def windows(self, pairs: Sequence[Sequence[str]]) -> Iterator[list[AnswerWindow]]:
        """The windows of each question and passage. They overlap, so one holds the whole answer.

        A third text is the passage's title, which is read before it and holds no answer.
        """
        builder, cut = self.input_builder, 0
        room = builder.pair_room - max(builder.max_tokens - _WINDOW, 0)
        located = lru_cache(maxsize=1)(builder.located_tokens)  # Questions come by the passage.
        for question, passage, *title in pairs:
            query, (tokens, spans) = builder.located_tokens(question)[0], located(passage)
            cut += len(query) > room // 3
            query = query[: room // 3]
            lead = builder.tokens("".join(title)[:_WINDOW])[: room // 8]
            width = room - len(query) - len(lead)
            overlap = min(_OVERLAP, width // 2)
            starts = range(0, max(len(tokens) - overlap, min(len(tokens), 1)), width - overlap)
            yield [
                AnswerWindow(
                    builder.pair(query, np.concatenate([lead, tokens[start : start + width]])),
                    builder.second_start(query) + len(lead),
                    spans[start : start + width],
                )
                for start in (starts if len(query) else ())
            ]
        warn_of_cut(cut, room // 3)

    def best_spans(self, pairs: Sequence[Sequence[str]]) -> list[Span | None]:
        """However low it scores. A blank question or passage has none."""
        groups = list(self.windows(pairs))
        logits = iter(self.logits([window.rows for group in groups for window in group]))
        spans: list[Span | None] = []
        for windows in groups:
            outputs = [next(logits) for _ in windows]
            found = [_best_span(*both) for both in zip(windows, outputs, strict=True)]
            best = max(found, key=lambda span: span.score, default=None)
            # "No answer" is as likely as in the window that is least sure of it.
            abstaining = min((float(output[0].sum()) for output in outputs), default=0)
            spans.append(best and best._replace(score=best.score - abstaining))
        return spans

    def predict(self, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        predictions: list[Prediction] = []
        spans = self.best_spans([example.texts for example in examples])
        for example, span in zip(examples, spans, strict=True):
            if span and (self.threshold is None or span.score >= self.threshold):
                answer = example.texts[1][span.start : span.end]
                predictions.append({"answer": answer, **span._asdict()})
            else:
                nothing = dict.fromkeys(("answer", "start", "end"))
                predictions.append(nothing | {"score": span and span.score})
        return predictions

    def score(self, examples: Sequence[Example], decoding: Decoding) -> Metrics:
        scores = [
            answer_scores(found["answer"] or "", example.targets or ())
            for example, found in zip(examples, self.predict(examples, decoding), strict=True)
        ]
        return dict(zip(("exact_match", "f1"), np.mean(scores, 0).tolist(), strict=True))


def _best_span(window: AnswerWindow, logits: Floats) -> Span:
    starts, ends = logits[window.first : window.first + len(window.spans)].T
    sizes = np.arange(len(ends)) - np.arange(len(starts))[:, None]
    scores = np.where((sizes >= 0) & (sizes < _LONGEST_ANSWER), starts[:, None] + ends, -np.inf)
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    return Span(int(window.spans[first, 0]), int(window.spans[last, 1]), float(scores[first, last]))
