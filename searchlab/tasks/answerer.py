"""The span of a passage that answers a question, or none (Devlin et al., 2019)."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.errors import SearchlabError
from searchlab.ingest.example_forms import Example
from searchlab.tasks.decoding_options import Decoding
from searchlab.tasks.headed import HeadedTask
from searchlab.tasks.measures import answer_scores
from searchlab.tasks.task import Metrics, Prediction, TaskFolder, warn_of_cut

# BERT's published settings, in tokens.
_WINDOW, _OVERLAP, _LONGEST_ANSWER = 384, 128, 30


class Window(NamedTuple):
    rows: Ints  # the question, and then a part of the passage
    first: int  # the place at which that part begins
    spans: Ints  # the characters of each of its tokens


class Span(NamedTuple):
    start: int
    end: int
    score: float  # its logits less those of [CLS], which stands for no answer


class Answerer(HeadedTask):
    kind = "qa"
    # It says "no answer" below this score. None for a model that has only seen answers.
    threshold: float | None = None

    @classmethod
    def load(cls, folder: TaskFolder) -> Self:
        answerer = super().load(folder)
        if answerer.head.outputs != 2:
            raise SearchlabError(f"The model {folder.name} has no head for a start and an end.")
        # A published model that can abstain was trained to do so at 0.
        config = folder.config
        says_so = f"{folder.name} {config.get('finetuning_task')}".lower().replace("_v", "")
        answerer.threshold = folder.described.get("threshold", 0.0 if "squad2" in says_so else None)
        return answerer

    def description(self, **more: Any) -> dict[str, Any]:
        return super().description(threshold=self.threshold, **more)

    def windows(self, pairs: Sequence[Sequence[str]]) -> Iterator[list[Window]]:
        """For each question and passage. They overlap, so any answer is whole in one.

        A third text is the passage's title, which is read before it and holds no answer.
        """
        framer, cut = self.framer, 0
        room = framer.pair_room - max(framer.max_tokens - _WINDOW, 0)
        located = lru_cache(maxsize=1)(framer.located_tokens)  # Questions come by the passage.
        for question, passage, *title in pairs:
            asked, (tokens, spans) = framer.located_tokens(question)[0], located(passage)
            cut += len(asked) > room // 3
            asked = asked[: room // 3]
            lead = framer.tokens("".join(title)[:_WINDOW])[: room // 8]
            width = room - len(asked) - len(lead)
            overlap = min(_OVERLAP, width // 2)
            starts = range(0, max(len(tokens) - overlap, min(len(tokens), 1)), width - overlap)
            yield [
                Window(
                    framer.pair(asked, np.concatenate([lead, tokens[start : start + width]])),
                    framer.second_start(asked) + len(lead),
                    spans[start : start + width],
                )
                for start in (starts if len(asked) else ())
            ]
        warn_of_cut(cut, room // 3)

    def best_spans(self, pairs: Sequence[Sequence[str]]) -> list[Span | None]:
        """Whatever their scores. None where the question or the passage is blank."""
        groups = list(self.windows(pairs))
        logits = iter(self.logits([window.rows for own in groups for window in own]))
        spans: list[Span | None] = []
        for windows in groups:
            own = [next(logits) for _ in windows]
            found = [_best_span(*both) for both in zip(windows, own, strict=True)]
            best = max(found, key=lambda span: span.score, default=None)
            # "No answer" is as likely as in the window that is least sure of it.
            abstaining = min((float(window[0].sum()) for window in own), default=0)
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
            answer_scores(own["answer"] or "", example.targets or ())
            for example, own in zip(examples, self.predict(examples, decoding), strict=True)
        ]
        return dict(zip(("exact_match", "f1"), np.mean(scores, 0).tolist(), strict=True))


def _best_span(window: Window, logits: Floats) -> Span:
    starts, ends = logits[window.first : window.first + len(window.spans)].T
    sizes = np.arange(len(ends)) - np.arange(len(starts))[:, None]
    scores = np.where((sizes >= 0) & (sizes < _LONGEST_ANSWER), starts[:, None] + ends, -np.inf)
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    return Span(int(window.spans[first, 0]), int(window.spans[last, 1]), float(scores[first, last]))
