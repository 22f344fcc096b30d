"""The report's charts, as SVG. A ranker has the same colour in each."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from searchlab.evaluation.comparison_data import RankerResult
from searchlab.evaluation.report.elements import Content, Markup, tag
from searchlab.evaluation.significance import Difference
from searchlab.messages import shortened

_WIDTH = 520
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 16, 24, 40
_COLOURS = 8
_MOST_BARS = 1000
_LINE, _LETTER = 16, 8.5  # in pixels, of text as large as it is on a phone
_NAMED = 3  # gains, and as many losses


class Scale(NamedTuple):
    ticks: Sequence[float]  # the first and the last are its ends
    start: float  # in pixels
    end: float
    is_logarithmic: bool = False

    def __call__(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        if self.is_logarithmic:
            low, high, value = (math.log(max(number, low)) for number in (low, high, value))
        return float(self.start + (self.end - self.start) * (value - low) / (high - low))


def colour(place: int) -> str:
    return f"c{place % _COLOURS}"


def interval(gain: Difference, every: Sequence[Difference], place: int) -> Markup:
    """On one scale for `every` row of the table, with a line at zero."""
    ends = [0, *(end for other in every for end in (other.low or 0, other.mean, other.high or 0))]
    x = Scale([min(ends), max(max(ends), min(ends) + 1e-9)], 6, 174)
    low, high = (x(gain.mean if end is None else end) for end in (gain.low, gain.high))
    dot = "dot" if gain.is_significant else "dot hollow"
    marks = [
        tag("line", x1=x(0), x2=x(0), y1=0, y2=22, class_="zero"),
        tag("line", x1=low, x2=high, y1=11, y2=11, class_="series"),
        tag("circle", cx=x(gain.mean), cy=11, r=4, class_=dot),
    ]
    style = f"interval {colour(place)}"
    return tag("svg", marks, viewBox="0 0 180 22", class_=style, aria_hidden="true")


def query_differences(
    gains: Sequence[float], extent: float, texts: Mapping[str, str], metric: str, ranker: int
) -> Markup:
    """A bar for each query, which links to it. Every such chart spans the same `extent`."""
    half = _round_ticks(0, extent, 2)
    x, y = _scales([0, 1], [-tick for tick in half[:0:-1]] + half, 220, False)
    order = sorted(range(len(gains)), key=lambda query: -gains[query])
    if len(order) > _MOST_BARS:  # More would be thinner than a pixel.
        order = [order[bar * (len(order) - 1) // (_MOST_BARS - 1)] for bar in range(_MOST_BARS)]
    step, queries = (x.end - x.start) / len(order), list(texts.values())
    bars, width = [], f"{step * (0.8 if step > 3 else 1):.2f}"
    for place, query in enumerate(order):
        if gain := gains[query]:
            top, height = y(max(gain, 0)), abs(y(gain) - y(0))
            left, outcome = f"{x.start + place * step:.2f}", "won" if gain > 0 else "lost"
            bar = tag("rect", x=left, width=width, y=top, height=height, class_=outcome)
            title = tag("title", f"{gain:+.3f}  {shortened(queries[query], 120)}")
            bars.append(tag("a", title, bar, href=f"#query-{query}-{ranker}", tabindex=-1))
    across = "queries, from best gain to worst loss"
    return _chart(x, y, across, f"change in {metric}", bars, x_ticks=False)


def largest_differences(
    gains: Sequence[float], extent: float, texts: Mapping[str, str], ranker: int
) -> Iterator[Markup]:
    """The largest gains and losses, as bars that a finger can choose, and links to all the rest."""
    queries = list(texts.values())
    for sign, outcome in (1, "won"), (-1, "lost"):
        changed = [query for query, gain in enumerate(gains) if sign * gain > 0]
        for query in sorted(changed, key=lambda query: -abs(gains[query]))[:_NAMED]:
            length = f"{abs(gains[query]) / extent:.1%}"
            yield tag(
                "a",
                tag("bdi", shortened(queries[query], 120)),
                tag("span", f"{gains[query]:+.3f}"),
                tag("svg", tag("line", x2=length, y1=3, y2=3), aria_hidden="true"),
                href=f"#query-{query}-{ranker}",
                class_=f"choice {outcome}",
            )
        if len(changed) > _NAMED:
            every = f"All {len(changed):,} {outcome}"
            yield tag("a", every, href=f"#{outcome}-{ranker}", class_="choice")


def quality_and_latency(results: Sequence[RankerResult], metric: str) -> Markup | None:
    timed = [
        (place, result.metrics[metric], result.median_ms, result.p95_ms)
        for place, result in enumerate(results)
        if result.median_ms and result.p95_ms
    ]
    if not timed:
        return None
    _, scores, medians, slow = zip(*timed, strict=True)
    across, up = _decades(min(medians), max(slow)), _round_ticks(min(scores), max(scores))
    x, y = _scales(across, up, 320, True)
    marks = []
    taken: list[tuple[float, float, float]] = []
    for place, score, median, p95 in sorted(timed, key=lambda row: -row[1]):
        name = shortened(results[place].ranker, 24)
        size = _LETTER * len(name)
        left = x(p95) + 9 if x(p95) + 9 + size < x.end else x(median) - 9 - size
        line = y(score) + 4
        while any(
            abs(line - at) < _LINE and left < end and begin < left + size
            for at, begin, end in taken
        ):
            line += 2
        taken.append((line, left, left + size))
        anchor = {"x": left} if left > x(median) else {"x": left + size, "text_anchor": "end"}
        parts = [
            tag("title", f"{results[place].ranker}: {score:.4f} in {median:,.1f} ms"),
            tag("line", x1=x(median), x2=x(p95), y1=y(score), y2=y(score), class_="series"),
            tag("circle", cx=x(median), cy=y(score), r=5, class_="dot"),
            tag("text", name, y=line, class_="name", **anchor),
        ]
        marks.append(tag("g", parts, class_=colour(place)))
    return _chart(x, y, "milliseconds a query", metric, marks)


def recall_and_depth(results: Sequence[RankerResult]) -> Markup:
    best = max(value for result in results for value in result.recall.values())
    x, y = _scales(list(results[0].recall), _round_ticks(0, best), 320, True)
    lines = []
    for place, result in enumerate(results):
        points = (f"{x(depth):.1f},{y(value):.1f}" for depth, value in result.recall.items())
        parts = [tag("polyline", points=" ".join(points), class_="series")]
        for depth, value in result.recall.items():
            title = tag("title", f"{result.ranker}: {value:.3f} at {depth}")
            parts.append(tag("circle", title, cx=x(depth), cy=y(value), r=2.5, class_="dot"))
        lines.append(tag("g", parts, class_=colour(place)))
    return _chart(x, y, "depth", "recall", lines)


def _round_ticks(low: float, high: float, most: int = 5) -> list[float]:
    rough = max(high - low, 0.01) / most
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(factor * step, 9) for factor in range(first, last + 1)]


def _decades(low: float, high: float) -> list[float]:
    first = math.floor(math.log10(max(low, 0.001)))
    return [10.0**power for power in range(first, max(math.ceil(math.log10(high)), first + 1) + 1)]


def _scales(
    across: Sequence[float], up: Sequence[float], height: int, is_logarithmic: bool
) -> tuple[Scale, Scale]:
    return Scale(across, _LEFT, _WIDTH - _RIGHT, is_logarithmic), Scale(up, height - _BOTTOM, _TOP)


def _chart(
    x: Scale, y: Scale, across: str, up: str, marks: Content, x_ticks: bool = True
) -> Markup:
    """The marks, on a grid with its ticks and the names of its axes."""
    frame = []
    for tick in y.ticks:
        style = "grid" if tick else "zero"
        frame.append(tag("line", x1=x.start, x2=x.end, y1=y(tick), y2=y(tick), class_=style))
        frame.append(tag("text", f"{tick:g}", x=x.start - 8, y=y(tick) + 4, text_anchor="end"))
    for tick in x.ticks if x_ticks else ():
        frame.append(tag("text", f"{tick:,g}", x=x(tick), y=y.start + 17, text_anchor="middle"))
    below = y.start + (35 if x_ticks else 20)
    frame.append(tag("text", across, x=(x.start + x.end) / 2, y=below, text_anchor="middle"))
    frame.append(tag("text", up, x=0, y=11))
    box = f"0 0 {_WIDTH} {below + 5:.0f}"
    return tag("svg", frame, marks, viewBox=box, role="img", aria_label=f"{up}: {across}")
