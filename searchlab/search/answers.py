"""The job behind `ask`: a ranker finds passages, and a model marks the answer in one of them."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from searchlab.analysis.snippets import Snippet
from searchlab.checkpoints.names import DEFAULT_ANSWERER, DEFAULT_CROSS_ENCODER
from searchlab.encoders.cross_encoder import CrossEncoder, load_cross_encoder
from searchlab.errors import UsageError
from searchlab.search.best_passages import Passage, best_passages
from searchlab.search.hits import Hit, make_hit
from searchlab.search.retrieval import rank
from searchlab.search.search_request import Request
from searchlab.store.snapshot import Snapshot
from searchlab.tasks.answerer import Answerer, Span
from searchlab.tasks.task_table import open_task

MAX_PASSAGES = 100
DEFAULT_MIN_SCORE = 20.0  # for the default model; docs/suite.md has what it costs and gains
_MARGIN = 300  # characters
_SENTENCE_END = re.compile(r"[.!?]\s+|[。！？]\s*|\n\s*\n")


@dataclass(frozen=True)
class Answer:
    text: str
    score: float  # how much likelier than no answer, in logits; by default, plus relevance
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
    answerer, cross_encoder = open_models(question.model or DEFAULT_ANSWERER, question.device)
    passages = [_widened(own) for own in best_passages(batch, focus, ordinals, scores, k)]
    texts = [own.document.text[own.start : own.end] for own in passages]
    # A passage may say "it" for what only the title names.
    titles = [own.document.title and f"{own.document.title}:" for own in passages]
    spans = answerer.best_spans([(batch.texts[0], *own) for own in zip(texts, titles, strict=True)])
    if cross_encoder:
        spans = [
            span and _with_relevance(cross_encoder, batch.texts[0], passage, span)
            for passage, span in zip(passages, spans, strict=True)
        ]
    if min_score is None:
        min_score = DEFAULT_MIN_SCORE if cross_encoder else answerer.threshold or 0
    candidates = [(own, place) for place, own in enumerate(spans) if own and own.score >= min_score]
    if not candidates:
        return None
    span, place = max(candidates, key=lambda own: own[0].score)
    passage, text = passages[place], texts[place]
    start, end = passage.start + span.start, passage.start + span.end
    shown = Snippet(text, ((span.start, span.end),), start)
    source = make_hit(snapshot, place + 1, passage.document, passage.score, shown)
    return Answer(text[span.start : span.end], span.score, start, end, source)


def open_models(model: str, device: str) -> tuple[Answerer, CrossEncoder | None]:
    """The default answerer was never taught to abstain, so a cross-encoder checks its passages."""
    answerer = open_task(model, Answerer, device)
    is_checked = model == DEFAULT_ANSWERER
    return answerer, load_cross_encoder(DEFAULT_CROSS_ENCODER) if is_checked else None


def _with_relevance(
    cross_encoder: CrossEncoder, question: str, passage: Passage, span: Span
) -> Span | None:
    """Add the passage's logit. Unlike a ranker's score, it means the same in any collection."""
    _, document, start, end = passage
    query, text = cross_encoder.query(question), document.text[start:end]
    fitted = query and cross_encoder.passage(query, document.title, text, lambda: span.start)
    if not query or not fitted:
        return None
    return span._replace(score=span.score + cross_encoder.score(query, [fitted[0]], None).item())


def _widened(passage: Passage) -> Passage:
    """To the ends of the sentences at its edges, if those are near, so that no answer is cut."""
    text, start, end = passage.document.text, passage.start, passage.end
    near = _SENTENCE_END.finditer(text, max(start - _MARGIN, 0), end + _MARGIN)
    bounds = [0, *(own.end() for own in near), len(text)]
    first = max((own for own in bounds if start - _MARGIN <= own <= start), default=start)
    last = min((own for own in bounds if end <= own <= end + _MARGIN), default=end)
    return passage._replace(start=first, end=first + len(text[first:last].rstrip()))
