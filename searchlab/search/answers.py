"""The job behind `ask`: a ranker finds passages, and a model marks the answer in one of them."""

import math
import os
import re
from dataclasses import dataclass
from typing import Any

from searchlab.analysis.snippets import Snippet
from searchlab.checkpoints.names import DEFAULT_ANSWERER, DEFAULT_CROSS_ENCODER, full_name
from searchlab.devices import search_device
from searchlab.encoders.cross_encoder import CrossEncoder, load_cross_encoder
from searchlab.errors import UsageError
from searchlab.ranking.excerpts import full_title
from searchlab.search.hits import Hit, make_hit
from searchlab.search.passages import ScoredPassage, best_passages
from searchlab.search.retrieval import rank
from searchlab.search.search_request import SearchRequest
from searchlab.search.winning_passages import Winners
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

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        source = self.source.as_json(with_highlights=with_highlights)
        place = {"start": self.start, "end": self.end}
        return {"answer": self.text, "score": self.score, **place, "source": source}


def ask(
    snapshot: Snapshot,
    request: SearchRequest,
    k: int,
    spec: str | None,
    model: str | os.PathLike[str] | None,
    min_score: float | None,
) -> Answer | None:
    found = rank(snapshot, request, k, spec)
    if k > MAX_PASSAGES or math.isnan(min_score or 0):
        raise UsageError(
            f"ask reads at most {MAX_PASSAGES} passages, and the least score is a number."
        )
    answerer, cross_encoder = open_models(model)
    matches = Winners(found).read(range(len(found.scores)))
    passages = list(map(_widened, best_passages(found, matches, found.scores, k)))
    texts = [passage.document.text[passage.start : passage.end] for passage in passages]
    # A passage may say "it" for what only the title or a heading names.
    titles = [title and f"{title}:" for title in map(_title, passages)]
    question = found.trace.batch.texts[0]
    spans = answerer.best_spans([(question, *pair) for pair in zip(texts, titles, strict=True)])
    if cross_encoder:
        spans = [
            span and _with_relevance(cross_encoder, question, passage, span)
            for passage, span in zip(passages, spans, strict=True)
        ]
    if min_score is None:
        min_score = DEFAULT_MIN_SCORE if cross_encoder else answerer.threshold or 0
    candidates = [(span, at) for at, span in enumerate(spans) if span and span.score >= min_score]
    if not candidates:
        return None
    span, place = max(candidates, key=lambda candidate: candidate[0].score)
    passage, text = passages[place], texts[place]
    start, end = passage.start + span.start, passage.start + span.end
    shown = Snippet(text, ((span.start, span.end),), start)
    source = make_hit(snapshot, place + 1, passage.document, passage.score, shown, passage.section)
    return Answer(text[span.start : span.end], span.score, start, end, source)


def open_models(model: str | os.PathLike[str] | None) -> tuple[Answerer, CrossEncoder | None]:
    """The default answerer was never taught to abstain, so a cross-encoder checks its passages."""
    name = full_name(model) if model else DEFAULT_ANSWERER
    answerer = open_task(name, Answerer, search_device())
    is_checked = name == DEFAULT_ANSWERER
    return answerer, load_cross_encoder(DEFAULT_CROSS_ENCODER) if is_checked else None


def _with_relevance(
    cross_encoder: CrossEncoder, question: str, passage: ScoredPassage, span: Span
) -> Span | None:
    """Add the passage's logit. Unlike a ranker's score, it means the same in any collection."""
    document, start, end = passage[1:4]
    query, text = cross_encoder.query(question), document.text[start:end]
    fitted = query and cross_encoder.passage(query, _title(passage), text, lambda: span.start)
    if not query or not fitted:
        return None
    return span._replace(score=span.score + cross_encoder.score(query, [fitted[0]], None).item())


def _title(passage: ScoredPassage) -> str:
    section = passage.section
    is_below_heading = section.is_continued or passage.start > section.start
    return full_title(passage.document.title, section._replace(is_continued=is_below_heading))


def _widened(passage: ScoredPassage) -> ScoredPassage:
    """Extend it to whole sentences, if their ends are near, so that no answer is cut."""
    text, start, end = passage.document.text, passage.start, passage.end
    near = _SENTENCE_END.finditer(text, max(start - _MARGIN, 0), end + _MARGIN)
    low, high = passage.section[:2]
    bounds = [low, *(found.end() for found in near if low < found.end() < high), high]
    first = max((bound for bound in bounds if start - _MARGIN <= bound <= start), default=start)
    last = min((bound for bound in bounds if end <= bound <= end + _MARGIN), default=end)
    return passage._replace(start=first, end=first + len(text[first:last].rstrip()))
