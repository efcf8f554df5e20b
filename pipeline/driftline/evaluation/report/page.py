"""The sections of the page. It runs no script and loads nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files

from driftline.drift.event import DriftEvent
from driftline.drift.explanation import Rule
from driftline.drift.model_changes import same_rule
from driftline.evaluation.backtest.run import Result
from driftline.evaluation.backtest.summary import counted, headline, learner_tables, notes
from driftline.evaluation.backtest.tables import Table, threshold_table
from driftline.evaluation.report.calibration import calibration_plot
from driftline.evaluation.report.chart import chart
from driftline.evaluation.report.history import History
from driftline.evaluation.report.markup import Markup, tag
from driftline.events.values import as_text

MOST_DRIFTS = 200
MOST_FEATURES = 15
MOST_CLASSES = 12
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

Placed = Sequence[tuple[int, DriftEvent]]


def render(name: str, result: Result, history: History) -> str:
    detected = result.in_phase("detected")
    largest = sorted(detected, key=lambda pair: -pair[1].size)[:MOST_DRIFTS]
    shown = sorted(largest, key=lambda pair: pair[0])
    title, curves = chart(result, history, shown)
    body = [
        tag("h1", name),
        tag("p.lead", f"Driftline backtest: {headline(result)}, {counted(len(detected), 'drift')}"),
        _section(title, curves, *(_table("scores", table) for table in learner_tables(result))),
        tag("div.pair", *_ranking(result)),
        _section("What changed", *_drift_list(result, shown, len(detected))),
        tag(
            "div.pair",
            _section("Features by drift", *_features(result, detected)),
            _section("Confusion matrix", *_confusion(result, history)),
        ),
        _section("Rules before and after", *_rules(history)),
        _section("Notes", *(tag("p", note) for note in notes(result))),
    ]
    style = Markup(files("driftline.evaluation.report").joinpath("style.css").read_text())
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<link rel="icon" href="data:,">'
        f"{tag('title', f'{name}: Driftline backtest')}{tag('style', style)}</head>"
        f"{tag('body', *body)}</html>\n"
    )


def _section(title: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), *content) if content else Markup()


def _row(*cells: str, cell: str = "td") -> Markup:
    return tag("tr", *(tag(cell, content) for content in cells))


def _table(kind: str, table: Table) -> Markup:
    header, *rows = table.rows
    caption = [tag("caption", table.title)] if table.title else []
    return tag(f"table.{kind}", *caption, _row(*header, cell="th"), *(_row(*row) for row in rows))


def _ranking(result: Result) -> Iterator[Markup]:
    """Of the serving learner."""
    for name, learner in list(result.learners.items())[:1]:
        if ranking := learner.scores.measures().ranking:
            table = threshold_table(name, learner.scores, ranking)
            yield _section("Thresholds", _table("thresholds", table))
            plot = calibration_plot(ranking, bool(learner.scores.rare_classes))
            words = f"If {name} is calibrated, the 95% intervals cross the diagonal."
            yield _section("Calibration", plot, tag("p.quiet", words))


def _drift_list(result: Result, shown: Placed, total: int) -> Iterator[Markup]:
    if not shown:
        yield tag("p.quiet", "No drift was detected.")
        return
    if total > len(shown):
        yield tag("p.quiet", f"The {len(shown)} largest of {total:,}. --json lists them all.")
    recoveries = _recoveries(result)
    rows = []
    for number, (place, drift) in enumerate(shown):
        content = [tag("b", f"{drift.key}: ")] if drift.key is not None else []
        content += _sentence(drift.summary)
        if recovery := recoveries.get(id(drift)):
            content.append(tag("div.quiet", *_sentence(recovery.summary)))
        cells = tag("td", f"{place:,}"), tag(f"td.{drift.kind}", drift.kind), tag("td", *content)
        rows.append(tag("tr", *cells, id=f"drift-{number}"))
    yield tag("div.scroll", tag("table.drifts", *rows))


def _recoveries(result: Result) -> dict[int, DriftEvent]:
    """The recovery that closes each drift, by the drift's identity."""
    latest, closed = {}, {}
    for _, event in result.drifts:
        subject = event.kind, event.learner, event.feature, event.key
        if event.phase == "detected":
            latest[subject] = event
        elif subject in latest:
            closed[id(latest.pop(subject))] = event
    return closed


def _sentence(text: str) -> list[Markup]:
    """Names and rules stand between backticks."""
    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return [tag("code" if number % 2 else "span", part) for number, part in enumerate(parts)]


def _rules(history: History) -> Iterator[Markup]:
    """Of the first learner that has rules."""
    for name, log in history.rules.items():
        changes = [change for change in log.changes if change.before or change.after]
        if not (changes or log.latest):
            continue
        rows = [
            _row(f"{c.drift.index:,}", _rule_list(c.before, c.after), _rule_list(c.after, c.before))
            for c in sorted(changes, key=lambda change: change.drift.index)
        ]
        rows.append(_row("the end", _rule_list(log.latest, []), ""))
        yield tag(
            "p.quiet",
            f"The first rules of {name} around its largest drifts, with how many recent events "
            "each covered and how often it was right. Grey ones stayed.",
        )
        yield tag("table.rules", _row("Event", "Before", "After", cell="th"), *rows)
        return


def _rule_list(rules: list[Rule], others: list[Rule]) -> Markup:
    items = [
        tag(
            "li.quiet" if any(same_rule(rule, other) for other in others) else "li",
            tag("code", rule.condition),
            " → ",
            tag("b", as_text(rule.label)),
            tag("small", f" {rule.coverage:.0%}, {rule.accuracy:.0%} right"),
        )
        for rule in rules
    ]
    return tag("ul", *items or [tag("li.quiet", "no rules")])


def _features(result: Result, detected: Placed) -> Iterator[Markup]:
    counts: Counter[str] = Counter()
    sizes: dict[str, float] = {}
    for _, drift in detected:
        if drift.feature is not None:
            counts[drift.feature] += 1
            sizes[drift.feature] = max(sizes.get(drift.feature, 0), drift.size)
    ranked = sorted(sizes, key=lambda name: -sizes[name])[:MOST_FEATURES]
    if ranked:
        rows = [
            _row(name, _bar(sizes[name]), f"{sizes[name]:.2f}", f"{counts[name]:,}")
            for name in ranked
        ]
        header = _row("Feature", "Largest shift, from 0 to 1", "", "Shifts", cell="th")
        yield tag("table.features", header, *rows)
    if len(sizes) > len(ranked):
        yield tag("p.quiet", f"{len(sizes) - len(ranked):,} more shifted less.")
    if steady := [name for name in result.features if name not in sizes]:
        more = f" and {len(steady) - MOST_FEATURES:,} more" if len(steady) > MOST_FEATURES else ""
        yield tag("p.quiet", f"No shift was detected in {', '.join(steady[:MOST_FEATURES])}{more}.")


def _bar(share: float) -> Markup:
    return tag("div.bar", tag("div", style=f"width:{share:.0%}"))


def _confusion(result: Result, history: History) -> Iterator[Markup]:
    if not history.confusion:
        return
    name, learner = next(iter(result.learners.items()))
    totals = {label: score.actual for label, score in learner.scores.classes.items()}
    classes = sorted(filter(totals.get, totals), key=lambda label: -totals[label])[:MOST_CLASSES]
    rows = []
    for label in classes:
        counts = [history.confusion[label, guess] for guess in classes]
        cells = [
            tag(
                "td.hit" if guess == label else "td.miss",
                f"{n:,}",
                style=f"--share:{n / totals[label]:.2f}",
            )
            for guess, n in zip(classes, counts, strict=True)
        ]
        rest = tag("td.quiet", f"{totals[label] - sum(counts):,}")
        rows.append(tag("tr", tag("th", result.classes[label]), *cells, rest))
    header = _row("", *(result.classes[label] for label in classes), "other", cell="th")
    yield tag("table.confusion", header, *rows)
    some = f", for the {MOST_CLASSES} commonest classes" if len(totals) > MOST_CLASSES else ""
    yield tag(
        "p.quiet",
        f"Rows are labels, and columns the predictions of {name}{some}.",
    )
