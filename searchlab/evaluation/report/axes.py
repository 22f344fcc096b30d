"""The frame of a chart: scales, round ticks, and the grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from searchlab.evaluation.report.elements import Content, Markup, tag

WIDTH = 520
LEFT, RIGHT, TOP, BOTTOM = 46, 16, 24, 40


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


def round_ticks(low: float, high: float, most: int = 5) -> list[float]:
    rough = max(high - low, 0.01) / most
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(factor * step, 9) for factor in range(first, last + 1)]


def decades(low: float, high: float) -> list[float]:
    first = math.floor(math.log10(max(low, 0.001)))
    return [10.0**power for power in range(first, max(math.ceil(math.log10(high)), first + 1) + 1)]


def scales(
    across: Sequence[float], up: Sequence[float], height: int, is_logarithmic: bool
) -> tuple[Scale, Scale]:
    return Scale(across, LEFT, WIDTH - RIGHT, is_logarithmic), Scale(up, height - BOTTOM, TOP)


def chart(
    x: Scale, y: Scale, across: str, up: str, *marks: Content, x_ticks: bool = True
) -> Markup:
    rows = (
        [
            tag(
                "line",
                x1=x.start,
                x2=x.end,
                y1=y(tick),
                y2=y(tick),
                class_="grid" if tick else "zero",
            ),
            tag("text", f"{tick:g}", x=x.start - 8, y=y(tick) + 4, text_anchor="end"),
        ]
        for tick in y.ticks
    )
    columns = (
        tag("text", f"{tick:,g}", x=x(tick), y=y.start + 17, text_anchor="middle")
        for tick in (x.ticks if x_ticks else ())
    )
    below = y.start + (35 if x_ticks else 20)
    names = [
        tag("text", across, x=(x.start + x.end) / 2, y=below, text_anchor="middle"),
        tag("text", up, x=0, y=11),
    ]
    box = f"0 0 {WIDTH} {below + 5:.0f}"
    return tag(
        "svg", rows, columns, names, marks, viewBox=box, role="img", aria_label=f"{up}: {across}"
    )
