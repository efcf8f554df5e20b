"""An experiment's result as one HTML page that needs no network."""

from html import escape
from typing import Any

import numpy as np
from plotly import graph_objects, subplots

from driftline.evaluation.experiments.result import Chart, Result

# Okabe and Ito's colours, which people with any kind of colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
CHART_HEIGHT = 250
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em }
p { white-space: pre-line }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .4em .8em .4em 0 }
td { border-top: 1px solid #ddd }
"""


def figure(charts: list[Chart]) -> Any:
    """The charts one above another. A name has one colour and one legend entry throughout."""
    titles = [escape(chart.title) for chart in charts]
    drawn = subplots.make_subplots(
        len(charts), 1, subplot_titles=titles, vertical_spacing=0.34 / len(charts)
    )
    colours: dict[str, str] = {}
    for row, chart in enumerate(charts, 1):
        for name, curve in chart.curves.items():
            is_new = name not in colours
            colour = colours.setdefault(name, COLOURS[len(colours) % len(COLOURS)])
            line = graph_objects.Scatter(
                x=np.arange(1, len(curve) + 1) if chart.x is None else chart.x,
                y=np.round(curve, 3),
                name=escape(name, quote=False),
                legendgroup=escape(name),
                showlegend=is_new,
                mode="lines",
                line={"color": colour, "width": 2},
            )
            drawn.add_trace(line, row, 1)
        for change in chart.changes:
            drawn.add_vline(
                change, row=row, col=1, line={"color": "#999", "width": 1, "dash": "dot"}
            )
        drawn.update_xaxes(title={"text": chart.x_title, "standoff": 4}, row=row, col=1)
        drawn.update_yaxes(title=chart.y_title, row=row, col=1)
    return drawn.update_annotations(font_size=14).update_layout(
        template="plotly_white",
        height=CHART_HEIGHT * len(charts) + 50,
        margin={"l": 60, "r": 10, "t": 30, "b": 45},
        hovermode="x unified",
    )


def page(result: Result) -> str:
    claims = [(c.paper, c.measured, "yes" if c.holds else "no") for c in result.claims]
    figures = [(name, str(estimate)) for name, estimate in result.figures.items()]
    charts = figure(result.charts).to_html(full_html=False, config={"displaylogo": False})
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">'
        f"<title>{escape(result.title)}</title><style>{_STYLE}</style>"
        f"<h1>{escape(result.title)}</h1><p>{escape(result.method)}</p>"
        f"{_table(('Claim', 'Measured', 'Holds'), claims)}{charts}"
        f"{_table(('Figure', 'Mean ± standard error'), figures)}</html>"
    )


def _table(head: tuple[str, ...], rows: list[Any]) -> str:
    if not rows:
        return ""
    body = ("<tr>" + "".join(f"<td>{escape(cell)}" for cell in row) for row in rows)
    return f"<table><tr>{''.join(f'<th>{title}' for title in head)}{''.join(body)}</table>"
