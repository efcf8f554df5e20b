"""Accuracy or log loss over the stream, with a strip of drift markers below it, as SVG."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from driftline.drift.event import DriftEvent
from driftline.evaluation.backtest.run import Result
from driftline.evaluation.report.history import History
from driftline.evaluation.report.markup import Markup, tag
from driftline.kernels.arrays import F64

WIDTH, LEFT, RIGHT, TOP, PLOT_HEIGHT, STRIP_ROW = 1000, 62, 980, 10, 250, 18
KINDS = ("concept", "feature", "label")
_COLOURS = 6
_LOSS_TICKS = 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100
_GUIDES = 40
"""With more markers than this, a line through the plot for each would hide the curves."""


@dataclass
class Axes:
    """For accuracy."""

    events: int
    lowest: float
    highest: float = 1.0

    @classmethod
    def around(cls, events: int, lines: list[F64]) -> "Axes":
        worst = min((float(line.min()) for line in lines), default=0)
        return cls(events, min(math.floor(10 * worst) / 10, 0.9))

    def x(self, place: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * place / self.events, 1)

    def y(self, value: float) -> float:
        return round(TOP + PLOT_HEIGHT * (self.highest - value) / (self.highest - self.lowest), 1)

    def ticks(self) -> dict[float, str]:
        span = round(100 * (1 - self.lowest))
        step = 2 if span <= 10 else 5 if span <= 30 else 10
        return {percent / 100: f"{percent}%" for percent in range(100, 99 - span, -step)}


class LossAxes(Axes):
    """Logarithmic, since a learner that is sure of itself can lose a hundred times as much."""

    @classmethod
    def around(cls, events: int, lines: list[F64]) -> "LossAxes":
        powers = [_power(loss) for line in lines for loss in (line.min(), line.max())]
        ticks = list(map(_power, _LOSS_TICKS))
        return cls(events, ticks[bisect(ticks, min(powers)) - 1], ticks[bisect(ticks, max(powers))])

    def y(self, value: float) -> float:
        return super().y(_power(value))

    def ticks(self) -> dict[float, str]:
        return {t: f"{t:g}" for t in _LOSS_TICKS if self.lowest <= _power(t) <= self.highest}


def _power(loss: float) -> float:
    return math.log10(max(loss, _LOSS_TICKS[0]))


def chart(
    result: Result, history: History, drifts: Sequence[tuple[int, DriftEvent]]
) -> tuple[str, Markup]:
    """Its title, and the chart. Marker number n links to the element `drift-n`."""
    serving = next((learner.scores for learner in result.learners.values()), None)
    if serving and serving.rare_classes:
        share = 1 - max(one.actual for one in serving.classes.values()) / serving.labels
        places, lines = history.log_loss.points(result.events, share)
        measure, scale = "Log loss", cast(type[Axes], LossAxes)
    else:
        places, lines = history.accuracy.points(result.events)
        measure, scale = "Accuracy" if serving else "Drift", Axes
    axes = scale.around(result.events, list(lines.values()))
    kinds = [kind for kind in KINDS if any(drift.kind == kind for _, drift in drifts)]
    strip = TOP + (PLOT_HEIGHT + 8 if lines else 0)
    bottom = strip + STRIP_ROW * len(kinds)
    parts = [*(_value_axis(axes) if lines else ()), *_event_axis(axes, bottom)]
    for row, kind in enumerate(kinds):
        parts += _strip(axes, drifts, kind, strip + STRIP_ROW * (row + 0.5))
    styles = _styles(result)
    for name, line in reversed(lines.items()):
        pairs = zip(places.tolist(), line.tolist(), strict=True)
        points = [f"{axes.x(place)},{axes.y(value)}" for place, value in pairs]
        # The last point is repeated so that a curve of one point shows as a dot.
        drawn = " ".join([*points, points[-1]])
        parts.append(tag(f"polyline.{styles[name]}", tag("title", name), points=drawn))
    legend = [tag(f"li.{style}", name) for name, style in styles.items()]
    title = f"{measure} over the stream"
    picture = tag("svg", *parts, viewBox=f"0 0 {WIDTH} {bottom + 24}", aria_label=title)
    return title, tag("figure", tag("ul.legend", *legend), picture)


def _styles(result: Result) -> dict[str, str]:
    return {
        name: f"baseline.{name}" if learner.baseline else f"c{number % _COLOURS}"
        for number, (name, learner) in enumerate(result.learners.items())
    }


def _value_axis(axes: Axes) -> Iterator[Markup]:
    for value, words in axes.ticks().items():
        y = axes.y(value)
        yield tag("line.grid", x1=LEFT, x2=RIGHT, y1=y, y2=y)
        yield tag("text", words, x=LEFT - 8, y=y + 4, text_anchor="end")


def _event_axis(axes: Axes, bottom: float) -> Iterator[Markup]:
    power = 10 ** max(len(str(axes.events)) - 2, 0)
    step = next(power * n for n in (1, 2, 5, 10, 20) if axes.events / (power * n) <= 8)
    for place in range(0, axes.events + 1, step):
        x = axes.x(place)
        yield tag("line.grid", x1=x, x2=x, y1=bottom, y2=bottom + 5)
        anchor = "end" if x > RIGHT - 20 else "middle"
        yield tag("text", f"{place:,}", x=x, y=bottom + 19, text_anchor=anchor)


def _strip(
    axes: Axes, drifts: Sequence[tuple[int, DriftEvent]], kind: str, y: float
) -> Iterator[Markup]:
    yield tag("line.grid", x1=LEFT, x2=RIGHT, y1=y, y2=y)
    yield tag("text", kind, x=LEFT - 8, y=y + 4, text_anchor="end")
    for number, (place, drift) in enumerate(drifts):
        if drift.kind == kind:
            x = axes.x(place)
            if len(drifts) <= _GUIDES:
                yield tag(f"line.guide.{kind}", x1=x, x2=x, y1=TOP, y2=y)
            dot = tag(
                f"circle.{kind}", tag("title", f"{place:,}: {drift.summary}"), cx=x, cy=y, r=5
            )
            yield tag("a", dot, href=f"#drift-{number}")
