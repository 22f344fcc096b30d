"""The job behind `ask`: a ranker finds passages, and a model marks the answer in one of them."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from searchlab.analysis.snippets import Snippet
from searchlab.api.hits import Hit, make_hit
from searchlab.api.passages import Passage, best_passages
from searchlab.api.querying import Request
from searchlab.api.searching import rank
from searchlab.encoding.names import DEFAULT_ANSWERER
from searchlab.errors import UsageError
from searchlab.store.snapshot import Snapshot
from searchlab.tasks.answerer import Answerer
from searchlab.tasks.opening import open_task

MAX_PASSAGES = 100
# For models that were never taught to abstain. Each has its own scale; see docs/suite.md.
_LEAST_SCORES = {DEFAULT_ANSWERER: 18.0}
_MARGIN = 300  # characters
_SENTENCE_END = re.compile(r"[.!?]\s+|[。！？]\s*|\n\s*\n")


@dataclass(frozen=True)
class Answer:
    text: str
    score: float  # how much likelier than no answer, in logits
    start: int  # its characters in the document's text
    end: int
    source: Hit  # whose `snippet` is the passage, with the answer as its one highlight


def answer_as_json(answer: Answer | None) -> dict[str, Any]:
    if answer is None:
        return dict.fromkeys(("answer", "score", "start", "end", "source"))
    place = {"score": answer.score, "start": answer.start, "end": answer.end}
    return {"answer": answer.text, **place, "source": answer.source.as_json()}


class Question(NamedTuple):
    text: str
    where: str | None
    model: str | None
    min_score: float | None
    device: str


def ask(snapshot: Snapshot, question: Question, k: int, spec: str | None) -> Answer | None:
    min_score = question.min_score
    request = Request(question.text, question.where, False, None, texts_only=True)
    _, batch, focus, ordinals, scores = rank(snapshot, request, k, spec)
    if k > MAX_PASSAGES or math.isnan(min_score or 0):
        raise UsageError(
            f"ask reads at most {MAX_PASSAGES} passages, and the least score is a number."
        )
    model = question.model or DEFAULT_ANSWERER
    answerer = open_task(model, Answerer, question.device)
    passages = [_widened(own) for own in best_passages(batch, focus, ordinals, scores, k)]
    texts = [own.document.text[own.start : own.end] for own in passages]
    # A passage may say "it" for what only the title names.
    titles = [own.document.title and f"{own.document.title}:" for own in passages]
    spans = answerer.best_spans([(batch.texts[0], *own) for own in zip(texts, titles, strict=True)])
    if min_score is None:
        min_score = (
            _LEAST_SCORES.get(model, 0) if answerer.threshold is None else answerer.threshold
        )
    candidates = [(own, place) for place, own in enumerate(spans) if own and own.score >= min_score]
    if not candidates:
        return None
    span, place = max(candidates, key=lambda own: own[0].score)
    passage, text = passages[place], texts[place]
    start, end = passage.start + span.start, passage.start + span.end
    shown = Snippet(text, ((span.start, span.end),), start)
    source = make_hit(snapshot, place + 1, passage.document, passage.score, shown)
    return Answer(text[span.start : span.end], span.score, start, end, source)


def _widened(passage: Passage) -> Passage:
    """To the ends of the sentences at its edges, if those are near, so that no answer is cut."""
    text, start, end = passage.document.text, passage.start, passage.end
    near = _SENTENCE_END.finditer(text, max(start - _MARGIN, 0), end + _MARGIN)
    bounds = [0, *(own.end() for own in near), len(text)]
    first = max((own for own in bounds if start - _MARGIN <= own <= start), default=start)
    last = min((own for own in bounds if end <= own <= end + _MARGIN), default=end)
    return passage._replace(start=first, end=first + len(text[first:last].rstrip()))
