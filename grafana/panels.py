"""The few kinds of panel that the dashboards are made of."""

import re

from grafana_foundation_sdk.builders import (
    barchart,
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = options.DataSourceRef(type_val="prometheus", uid="driftline-prometheus")
SHARE, COUNT, PER_SECOND, SECONDS, BYTES = "percentunit", "short", "cps", "s", "bytes"


def series(name, /, **labels):
    """A selector within the chosen pipeline. Label values are regular expressions."""
    matchers = "".join(f', {label}=~"{pattern}"' for label, pattern in labels.items())
    return f'driftline_{name}{{pipeline="$pipeline"{matchers}}}'


def rate(name, by="", window="$__rate_interval", **labels):
    return f"sum by ({by}) (rate({series(name, **labels)}[{window}]))"


def ratio(top, bottom):
    """Absent where the bottom is zero."""
    return f"{top} / ({bottom} > 0)"


def lines(title, description, unit, queries, span=12, stacked=False):
    """`queries` maps each legend to its expression."""
    mode = options.StackingMode.NORMAL if stacked else options.StackingMode.NONE
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = (
        _panel(timeseries, title, description, unit, span, 8)
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
        .show_points(options.VisibilityMode.AUTO)  # a lone point has no line
        .stacking(common.StackingConfig().mode(mode))
        .fill_opacity(40 if stacked else 0)
    )
    if stacked or unit != SHARE:
        panel.axis_soft_min(0)  # a hard minimum would hide negative values
    for letter, (name, expression) in zip("ABCDEF", queries.items(), strict=False):
        panel.with_target(_query(expression, letter).legend_format(name).range())
    return panel


def figure(title, description, unit, expression, colours=("text",), words=None, legend=None):
    """`colours` is a colour, then each threshold and its colour. `words` renames values."""
    query = _query(expression).instant()
    panel = (
        _panel(stat, title, description, unit, 4, 4)
        .with_target(query.legend_format(legend) if legend else query)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(options.BigValueColorMode.VALUE)
        .thresholds(_thresholds(*colours))
    )
    if unit == SHARE:
        panel.decimals(2)  # or 99.96% reads as 100%
    if legend:
        panel.text_mode(options.BigValueTextMode.VALUE_AND_NAME)
    if words:
        results = {str(value): models.ValueMappingResult(text=t) for value, t in words.items()}
        panel.mappings([models.ValueMap(options=results)])
    return panel


def ranking(title, description, unit, legend, expression, colours, span=12):
    return (
        _panel(bargauge, title, description, unit, span, 8)
        .with_target(_query(f"sort_desc({expression})").legend_format(legend).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .thresholds(_thresholds(*colours))
        .min(0)
        .max(1)
    )


def table(title, description, unit, values, labels, span=12):
    """`values` maps each column of numbers to its expression; rows sort by the first.

    `labels` are the columns of text. The last takes the room that is left.
    """
    panel = _panel(tables, title, description, unit, span, 9)
    names = _joined(panel, values, labels)
    for name in [*values, *labels][:-1]:
        width = models.DynamicConfigValue(id_val="custom.width", value=120)
        panel.override_by_name(names.get(name, name), [width])
    # Without this, Grafana reads the text columns in the panel's unit.
    as_text = [
        models.DynamicConfigValue(id_val="unit", value="string"),
        models.DynamicConfigValue(id_val="custom.wrapText", value=True),
    ]
    panel.override_by_field_type("string", as_text)
    first = common.TableSortByFieldState().display_name(next(iter(values))).desc(True)
    return panel.sort_by([first])


def bars(title, description, unit, values, label, span=12):
    """A group of bars for each value of `label`, in the order of the first of `values`."""
    panel = _panel(barchart, title, description, unit, span, 9)
    names = _joined(panel, values, [label])
    rising = {"sort": [{"field": next(iter(values))}]}
    panel.with_transformation(models.DataTransformerConfig(id_val="sortBy", options=rising))
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel.legend(legend.display_mode(options.LegendDisplayMode.LIST))
    panel.override_by_field_type("string", [models.DynamicConfigValue("unit", "string")])
    return panel.x_field(names[label]).x_tick_label_rotation(-45)


def _joined(panel, values, labels):
    """Make one table of the queries. Gives the name of each field in it."""
    names = {label: label.capitalize() for label in labels}
    for letter, (name, expression) in zip("ABCDEF", values.items(), strict=False):
        query = _query(f"max by ({', '.join(labels)}) ({expression})", letter)
        panel.with_target(query.format(PromQueryFormat.TABLE).instant())
        names[f"Value #{letter}" if len(values) > 1 else "Value"] = name
    order = [*list(names)[len(labels) :], *labels]
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate(order)},
        "renameByName": names,
    }
    panel.with_transformation(models.DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(models.DataTransformerConfig(id_val="organize", options=layout))
    return names


def board(title, description, rows):
    """`rows` maps each heading to its panels."""
    pipeline = (
        dashboard.QueryVariable("pipeline")
        .label("Pipeline")
        .datasource(SOURCE)
        .query("label_values(driftline_up, pipeline)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    others = dashboard.DashboardLink("Driftline").type(models.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(f"Driftline: {title}")
        .uid("driftline-" + re.sub(r"\W+", "-", title))
        .description(description)
        .tags(["driftline"])
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(pipeline)
        .link(others.tags(["driftline"]).include_vars(True).keep_time(True))
        .annotation(_drift_markers("Drifts", "detected", "red"))
        .annotation(_drift_markers("Recoveries", "recovered", "green").enable(False))
    )
    number = 0
    for heading, panels in rows.items():
        built.with_row(dashboard.Row(heading).id(number := number + 1))
        for panel in panels:
            built.with_panel(panel.id(number := number + 1))
    return built.build()


def _drift_markers(name, phase, colour):
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(SOURCE)
        .enable(True)
        .icon_color(colour)
        .expr(f"{series('drift_timestamp_seconds', phase=phase)} * 1000")
        .step("10s")
        .use_value_for_time(True)
        .title_format("{{kind}} drift {{phase}}")
        .text_format("{{summary}}")
        .tag_keys("kind,learner,key")
    )


def _panel(kind, title, description, unit, span, height):
    panel = kind.Panel().title(title).description(description).unit(unit)
    return panel.datasource(SOURCE).span(span).height(height)


def _query(expression, letter="A"):
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).ref_id(letter)


def _thresholds(base, *steps):
    rest = [models.Threshold(value, colour) for value, colour in steps]
    config = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return config.steps([models.Threshold(None, base), *rest])
