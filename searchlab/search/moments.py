"""The second of a video at which a query matches: that of a frame, or of a subtitle."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from searchlab.arrays import Array
from searchlab.ingest.extract.extracted import Layout
from searchlab.ingest.video.signatures import correlations, signature_of
from searchlab.messages import clock_time
from searchlab.ranking.query_batch import FrameCosines, PassageCosines, QueryBatch
from searchlab.search.matches import Match, Retrieved

_SAME_SCENE = 0.8  # the correlation of two signatures, below which it says nothing
_APART = 10  # seconds between two frames that are listed as passages
_MOST_FRAMES = 100
_MOST_CUES = 64
_LINE = re.compile(r".+")


def find_moment(found: Retrieved, match: Match) -> None:
    """Set a video's `frames` or its `cue`, whichever is nearer the query, unless words outweigh."""
    batch = found.trace.batch
    if not batch.part and _is_said(found, match):
        return
    frames, cues = batch.frames(match.ordinal), None if batch.part else _cues(batch, match)
    if frames and (batch.part or _is_shown(frames, cues)):
        match.frames = _best_frames(batch, match, frames)
    elif cues:
        match.cue = match.passage = cues.best


def _is_shown(frames: FrameCosines, cues: PassageCosines | None) -> bool:
    """One of many short cues may be near by chance, so it counts half, and its passage half."""
    said = (cues.cosines.max() + frames.best_passage) / 2 if cues else -np.inf
    return frames.are_nearest and bool(frames.cosines.max() > said)


def _cues(batch: QueryBatch, match: Match) -> PassageCosines | None:
    """Those of the passage that won. Its one vector blurs them, and cannot say which is meant."""
    lines = _LINE.finditer(match.document.text, *match.passage)
    return batch.excerpts(match.document, [line.span() for line in islice(lines, _MOST_CUES)])


def _best_frames(
    batch: QueryBatch, match: Match, frames: FrameCosines
) -> list[tuple[float, float]]:
    scores: Array = frames.cosines.astype(float)
    if batch.part:
        layout = batch.snapshot.indexed_file(match.document).layout
        signatures = dict(layout.frames or ()) if layout else {}
        if all(seconds in signatures for seconds in frames.seconds):
            own = [signatures[seconds] for seconds in frames.seconds]
            scores += np.maximum(
                correlations(signature_of(batch.part.read()), own) - _SAME_SCENE, 0
            )
    best, times = scores.max(), np.array(frames.seconds)
    chosen: list[tuple[float, float]] = []
    while not chosen or (len(chosen) < _MOST_FRAMES and scores.max() > 0):
        place = scores.argmax()
        chosen.append((frames.seconds[place], float(scores[place] / best) if chosen else 1))
        scores[np.abs(times - times[place]) < _APART] = -np.inf
    return chosen


def _is_said(found: Retrieved, match: Match) -> bool:
    """Whether the passage that won has most of the query's words, or a phrase was asked for."""
    if not (text := match.document.text[slice(*match.passage)]):
        return False
    [said], wanted = found.trace.batch.snapshot.analyzer.terms([text]), set(found.focus.terms)
    return bool(found.focus.phrases) or 2 * len(wanted.intersection(said)) > len(wanted)


def moment_fields(
    hit: Mapping[str, Any], layout: Layout, place: int, frame: float | None
) -> dict[str, Any]:
    """What a video's hit has in place of a line, for a frame or else a character of its text."""
    facts, fields = hit["metadata"], dict[str, Any]()
    if frame is None and layout.seconds:
        seconds = layout.seconds[layout.locate("", place) - 1]
    else:
        seconds = frame or 0.0
        size = f"{facts['width']} × {facts['height']}, {clock_time(facts['duration'])} long"
        fields = {"snippet": f"A video, {size}", "highlights": (), "span": None}
    # A browser counts from the file's first timestamp, which need not be zero.
    fragment = f"{seconds + facts.get('start_time', 0):.3f}".rstrip("0").rstrip(".")
    return fields | {"seconds": seconds, "url": f"{hit['url']}#t={fragment}"}
