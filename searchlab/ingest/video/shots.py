"""Which frames stand for a video: one for each shot, and more of a long one that changes.

It works on *samples*: tiny copies of the frames on the screen, a few times a second.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from searchlab.arrays import Array, Doubles

Frame = TypeVar("Frame")

MAX_FRAMES = 1200  # of a video: an hour of steady change
SAMPLE_SIDE = 24  # pixels
_SAMPLE_SECONDS = 0.25
_MAX_SAMPLES = 1 << 15  # Past 2¼ hours they are taken half as often, and so on.
_END: tuple[float, Any] = math.inf, None

# A frame is at most two seconds from any other of its shot, or of its piece of a longer one.
_WHOLE_SHOT, _PIECE = 4.0, 3.0  # seconds
_SHORTEST_SHOT = 0.4  # seconds; less is a flash, or a step of a dissolve
_CUT = 0.04  # the change at a cut, beyond twice the usual change around it
_ROUNDING = 0.01  # seconds
_AROUND = 12  # samples on each side
_STILL = 0.06  # the change of the pixels that change most, below which two frames are one
_BLACK = 20  # of 255, which no pixel of a black frame exceeds


class Samples(NamedTuple):
    times: Doubles
    pixels: Array  # (samples, side, side, RGB)


def take_samples(
    frames: Iterable[tuple[float, Frame]], shrink: Callable[[Frame], Array]
) -> Samples:
    """The first frame after each tick of a clock, and any other that stays as long as one."""
    times: list[float] = []
    pixels: list[Array] = []
    step = _SAMPLE_SECONDS
    for (seconds, frame), (until, _) in pairwise(chain(frames, [_END])):
        if not times or seconds // step > times[-1] // step or until - seconds >= step:
            times.append(seconds)
            pixels.append(shrink(frame))
            if len(times) > _MAX_SAMPLES:
                times, pixels, step = times[::2], pixels[::2], 2 * step
    return Samples(np.array(times), np.array(pixels))


def choose_frames(samples: Samples, duration: float) -> list[int]:
    """The places of the samples to index: at least one, and at most MAX_FRAMES."""
    times, chosen, novelties = samples.times, list[int](), []
    edges = np.append(times, max(duration, times[-1]))
    for first, end in _shots(samples, edges):
        for seconds in _middles(edges[first], edges[end]):
            place = int(times.searchsorted(seconds + _ROUNDING)) - 1  # on the screen then
            changes = _changes(samples, chosen[-1], place) if chosen else np.ones(1)
            if np.quantile(changes, 0.99) > _STILL:
                chosen.append(place)
                novelties.append(changes.mean())
    # With too many, each stretch keeps the frame that is most unlike the one before it.
    cuts = np.linspace(0, len(chosen), min(len(chosen), MAX_FRAMES) + 1).astype(int)
    kept = [chosen[low + int(np.argmax(novelties[low:high]))] for low, high in pairwise(cuts)]
    return kept or [len(times) // 2]


def _shots(samples: Samples, edges: Doubles) -> Iterator[tuple[int, int]]:
    """Runs of samples between cuts, without the black of a fade."""
    count = len(samples.times)
    steps = np.array([_changes(samples, at, at + 1).mean() for at in range(count - 1)])
    is_black = samples.pixels.reshape(count, -1).max(axis=1) <= _BLACK
    # Fast motion and flicker raise the usual change, and so are not taken for cuts.
    cuts = [
        at + 1
        for at, step in enumerate(steps.tolist())
        if is_black[at] != is_black[at + 1]
        or (step > _CUT and step > _CUT + 2 * np.median(_around(steps, at)))
    ]
    for first, end in pairwise([0, *cuts, count]):
        if not is_black[first] and edges[end] - edges[first] >= _SHORTEST_SHOT:
            yield first, end


def _around(steps: Doubles, at: int) -> Doubles:
    return steps[max(at - _AROUND, 0) : at + _AROUND + 1]


def _middles(start: float, end: float) -> Doubles:
    """Of the equal pieces of a shot."""
    is_whole = end - start <= _WHOLE_SHOT + _ROUNDING
    pieces = 1 if is_whole else min(math.ceil((end - start) / _PIECE), _MAX_SAMPLES)
    middles: Doubles = start + (np.arange(pieces) + 0.5) * (end - start) / pieces
    return middles


def _changes(samples: Samples, one: int, other: int) -> Array:
    """For each pixel and colour, as a share of the brightness, which may flicker or fade."""
    pair = samples.pixels[[one, other]].reshape(2, -1).astype(np.float32)
    pair /= pair.mean(axis=1, keepdims=True) + _BLACK / 2
    changes: Array = np.abs(pair[0] - pair[1])
    return changes
