"""The report's charts, as SVG. A ranker has the same colour in each."""

from collections.abc import Iterator, Mapping, Sequence

from searchlab.evaluation.comparison_data import RankerResult
from searchlab.evaluation.report.axes import Scale, chart, decades, round_ticks, scales
from searchlab.evaluation.report.elements import Markup, tag
from searchlab.evaluation.significance import Difference
from searchlab.messages import shortened

_COLOURS = 8
_MOST_BARS = 1000
_LINE, _LETTER = 16, 8.5  # in pixels, of text as large as it is on a phone
_NAMED = 3  # gains, and as many losses


def colour(place: int) -> str:
    return f"c{place % _COLOURS}"


def interval(gain: Difference, every: Sequence[Difference], place: int) -> Markup:
    """On one scale for `every` row of the table, with a line at zero."""
    ends = [0, *(end for other in every for end in (other.low or 0, other.mean, other.high or 0))]
    x = Scale([min(ends), max(max(ends), min(ends) + 1e-9)], 6, 174)
    low, high = (x(gain.mean if end is None else end) for end in (gain.low, gain.high))
    return tag(
        "svg",
        tag("line", x1=x(0), x2=x(0), y1=0, y2=22, class_="zero"),
        tag("line", x1=low, x2=high, y1=11, y2=11, class_="series"),
        tag(
            "circle",
            cx=x(gain.mean),
            cy=11,
            r=4,
            class_="dot" + " hollow" * (not gain.is_significant),
        ),
        viewBox="0 0 180 22",
        class_=f"interval {colour(place)}",
        aria_hidden="true",
    )


def query_differences(
    gains: Sequence[float], extent: float, texts: Mapping[str, str], metric: str, ranker: int
) -> Markup:
    """A bar for each query, which links to it. Every such chart spans the same `extent`."""
    half = round_ticks(0, extent, 2)
    x, y = scales([0, 1], [-tick for tick in half[:0:-1]] + half, 220, False)
    order = sorted(range(len(gains)), key=lambda query: -gains[query])
    if len(order) > _MOST_BARS:  # More would be thinner than a pixel.
        order = [order[bar * (len(order) - 1) // (_MOST_BARS - 1)] for bar in range(_MOST_BARS)]
    width, queries = (x.end - x.start) / len(order), list(texts.values())
    bars = (
        tag(
            "a",
            tag("title", f"{gains[query]:+.3f}  {shortened(queries[query], 120)}"),
            tag(
                "rect",
                x=f"{x.start + place * width:.2f}",
                width=f"{width * (0.8 if width > 3 else 1):.2f}",
                y=y(max(gains[query], 0)),
                height=abs(y(gains[query]) - y(0)),
                class_="won" if gains[query] > 0 else "lost",
            ),
            href=f"#query-{query}-{ranker}",
            tabindex=-1,
        )
        for place, query in enumerate(order)
        if gains[query]
    )
    return chart(
        x, y, "queries, from best gain to worst loss", f"change in {metric}", bars, x_ticks=False
    )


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
    x, y = scales(
        decades(min(medians), max(slow)), round_ticks(min(scores), max(scores)), 320, True
    )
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
        marks.append(
            tag(
                "g",
                tag("title", f"{results[place].ranker}: {score:.4f} in {median:,.1f} ms"),
                tag("line", x1=x(median), x2=x(p95), y1=y(score), y2=y(score), class_="series"),
                tag("circle", cx=x(median), cy=y(score), r=5, class_="dot"),
                tag("text", name, y=line, class_="name", **anchor),
                class_=colour(place),
            )
        )
    return chart(x, y, "milliseconds a query", metric, marks)


def recall_and_depth(results: Sequence[RankerResult]) -> Markup:
    best = max(value for result in results for value in result.recall.values())
    x, y = scales(list(results[0].recall), round_ticks(0, best), 320, True)

    def lines() -> Iterator[Markup]:
        for place, result in enumerate(results):
            points = " ".join(
                f"{x(depth):.1f},{y(value):.1f}" for depth, value in result.recall.items()
            )
            dots = (
                tag(
                    "circle",
                    tag("title", f"{result.ranker}: {value:.3f} at {depth}"),
                    cx=x(depth),
                    cy=y(value),
                    r=2.5,
                    class_="dot",
                )
                for depth, value in result.recall.items()
            )
            yield tag(
                "g", tag("polyline", points=points, class_="series"), dots, class_=colour(place)
            )

    return chart(x, y, "depth", "recall", lines())
