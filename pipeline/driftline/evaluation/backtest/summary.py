"""A backtest's result in words and figures, for the terminal, JSON and the report alike."""

import json
from typing import Any

from driftline.engine.metrics import LimitReport
from driftline.evaluation.backtest.run import LearnerResult, Result
from driftline.evaluation.backtest.tables import Table, score_tables, scores_json
from driftline.events.values import as_number
from driftline.tasks.scores import NO_POSITIVE_CLASS

_MOST_LISTED = 5
_MOST_FRACTIONS = 20


def as_json(result: Result) -> dict[str, Any]:
    learners = {name: _learner(one, result) for name, one in result.learners.items()}
    return {
        "events": result.events,
        "labels": result.labels,
        "label": result.label,
        "models": result.models,
        "learners": {n: one for n, one in learners.items() if not result.learners[n].baseline},
        "baselines": {n: one for n, one in learners.items() if result.learners[n].baseline},
        "drifts": [drift for _, drift in result.in_phase("detected")],
        "recoveries": [drift for _, drift in result.in_phase("recovered")],
        "features": result.features,
        "derived_features": result.derived,
        "left_out": result.left_out,
        "unreadable": result.unreadable,
        "join": result.join,
    }


def _learner(learner: LearnerResult, result: Result) -> dict[str, Any]:
    scores = learner.scores
    return {
        **scores_json(scores),
        "events_per_second": round(learner.events_per_second),
        "classes": {
            result.classes[name]: {"labels": s.actual, "precision": s.precision, "recall": s.recall}
            for name, s in scores.classes.items()
        },
    }


def headline(result: Result) -> str:
    parts = [counted(result.events, "event"), counted(len(result.features), "feature")]
    parts += [f"{len(result.derived):,} derived"] if result.derived else []
    if result.learners:
        label = f" in {result.label!r}" if result.label else ""
        parts.append(counted(len(result.classes), "class", "classes") + label)
    if result.models > 1:
        parts.append(counted(result.models, "model"))
    return ", ".join(parts)


def learner_tables(result: Result) -> list[Table]:
    """Each with a row for each learner and baseline. The last also has their speed."""
    learners = result.learners
    tables = score_tables(
        {f"{n} (baseline)" if one.baseline else n: one.scores for n, one in learners.items()}
    )
    speeds = ["" if one.baseline else f"{one.events_per_second:,.0f}" for one in learners.values()]
    for row, speed in zip(tables[-1].rows if tables else [], ["Events/s", *speeds], strict=False):
        row.append(speed)
    return tables


def notes(result: Result) -> list[str]:
    """What the reader must know to trust the figures, each with its fix."""
    said = [f"Left out {name!r}, which is {why}." for name, why in result.left_out.items()]
    if said:
        said[-1] += " With --config, only the config chooses the columns."
    said += result.input_notes + result.skipped
    for name, count in result.unreadable.most_common(_MOST_LISTED):
        twin = f"{name} (text)"
        fate = f"learned as {twin!r}" if twin in result.features else "read as missing"
        said.append(
            f"{name!r} is numeric, but text that is no number stands in {counted(count, 'cell')}, "
            f'{fate}. Mend the file, or put {json.dumps(name)} = "categorical" under '
            "[events.types] in a config."
        )
    if (others := len(result.unreadable) - _MOST_LISTED) > 0:
        said.append(f"--json lists {counted(others, 'more column')} with such cells.")
    if (warm_up := max((one.scores.warm_up for one in result.learners.values()), default=0)) > 1:
        said.append(f"Warm-up, not scored: {warm_up:,} null predictions before the first label.")
    if any(one.scores.lacks_positive for one in result.learners.values()):
        said.append(NO_POSITIVE_CLASS)
    said += LimitReport.total(result.limits).details()
    if result.join:
        said += _join_notes(result)
    elif result.learners and (unlabelled := result.events - result.labels):
        said.append(
            f"Predicted but not scored, for want of a label: {counted(unlabelled, 'event')}."
        )
    if len(result.classes) > max(result.labels / 2, _MOST_LISTED):
        said.append("Most labels stand only once. Name a column of categories with --label.")
    elif sum(map(_is_fraction, result.classes)) > _MOST_FRACTIONS:
        said.append(
            "The labels look like measurements, and each value is a class of its own. "
            "Name a column of categories with --label."
        )
    return said


def _is_fraction(name: str) -> bool:
    return (number := as_number(name)) is not None and not number.is_integer()


def _join_notes(result: Result) -> list[str]:
    counts = [f"{n:,} {what.replace('_', ' ')}" for what, n in result.join.items() if n]
    said = [f"Late labels: {', '.join(counts)}."]
    if not result.join["matched"]:
        said.append("No label met its event. Check events.id, labels.id and labels.deadline.")
    if result.join["expired"] and result.join["defaulted"]:
        said.append("Expired events are not learned: their labels could not have been seen.")
    if result.join["waiting"]:
        said.append("Waiting events are not scored: the labels end before their labels.deadline.")
    return said


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"
