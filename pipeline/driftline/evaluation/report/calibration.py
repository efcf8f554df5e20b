"""A reliability diagram, as SVG: how often the class came, against the score that it was given."""

from driftline.evaluation.report.markup import Markup, tag
from driftline.kernels.numerics import wilson
from driftline.tasks.ranking import Ranking

_LEFT, _TOP, _WIDTH, _HEIGHT = 62, 10, 380, 250
_EVEN_TICKS, _RARE_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1), (0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1)
_Z = 1.96


def calibration_plot(ranking: Ranking, is_rare: bool) -> Markup:
    """With a rare class most scores are small, so the axes go by the square root."""
    power = 0.5 if is_rare else 1.0

    def x(share: float) -> float:
        return float(round(_LEFT + _WIDTH * share**power, 1))

    def y(share: float) -> float:
        return float(round(_TOP + _HEIGHT * (1 - max(share, 0) ** power), 1))

    parts = [tag("line.ideal", x1=x(0), y1=y(0), x2=x(1), y2=y(1))]
    for tick in _RARE_TICKS if is_rare else _EVEN_TICKS:
        parts += [
            tag("line.grid", x1=x(0), x2=x(1), y1=y(tick), y2=y(tick)),
            tag("text", f"{tick:.0%}", x=_LEFT - 8, y=y(tick) + 4, text_anchor="end"),
            tag("text", f"{tick:.0%}", x=x(tick), y=y(0) + 18, text_anchor="middle"),
        ]
    for one in ranking.calibration():
        at, (low, high) = x(one.predicted), wilson(one.observed * one.labels, one.labels, _Z)
        words = f"{one.labels:,} labels: scored {one.predicted:.2%}, observed {one.observed:.2%}"
        parts += [
            tag("line.interval", x1=at, x2=at, y1=y(low), y2=y(high)),
            tag("rect", tag("title", words), x=at - 4, y=y(one.observed) - 4, width=8, height=8),
        ]
    upright = f"translate(12 {_TOP + _HEIGHT / 2}) rotate(-90)"
    parts += [
        tag("text", "Mean score", x=_LEFT + _WIDTH / 2, y=y(0) + 36, text_anchor="middle"),
        tag("text", "Observed share", transform=upright, text_anchor="middle"),
    ]
    box = f"0 0 {x(1) + 20} {y(0) + 42}"
    return tag("svg.calibration.c0", *parts, viewBox=box, aria_label="Calibration")
