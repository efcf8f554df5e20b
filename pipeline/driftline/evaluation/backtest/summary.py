"""A backtest's result in words and figures, for the terminal, JSON and the report alike."""

import json
from typing import Any

from driftline.engine.metrics import LimitReport
from driftline.evaluation.backtest.run import LearnerResult, Result
from driftline.events.values import as_number
from driftline.tasks.scores import Scores

_RARE = 0.5
"""A class is rare below this fraction of an even share."""
_MOST_RARE = 2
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
        "left_out": result.left_out,
        "unreadable": result.unreadable,
        "join": result.join,
    }


def _learner(learner: LearnerResult, result: Result) -> dict[str, Any]:
    scores = learner.scores
    return {
        "accuracy": scores.accuracy,
        "balanced_accuracy": scores.balanced_accuracy,
        "kappa": scores.kappa,
        "log_loss": scores.log_loss,
        "warm_up": scores.warm_up,
        "events_per_second": round(learner.events_per_second),
        "classes": {
            result.classes[name]: {"labels": s.actual, "precision": s.precision, "recall": s.recall}
            for name, s in scores.classes.items()
        },
    }


def headline(result: Result) -> str:
    parts = [counted(result.events, "event"), counted(len(result.features), "feature")]
    if result.learners:
        label = f" in {result.label!r}" if result.label else ""
        parts.append(counted(len(result.classes), "class", "classes") + label)
    if result.models > 1:
        parts.append(counted(result.models, "model"))
    return ", ".join(parts)


def score_table(result: Result) -> list[list[str]]:
    """A header, and a row for each learner and baseline."""
    rare = _rare_classes(result)
    header = ["Learner", "Accuracy", "Balanced", "Kappa"]
    header += [
        f"{measure} of {result.classes[name]}"
        for name in rare
        for measure in ("Precision", "Recall")
    ]
    table = [[*header, "Events/s"]]
    for name, learner in result.learners.items():
        scores = learner.scores
        row = [f"{name} (baseline)" if learner.baseline else name]
        row += [percent(scores.accuracy), percent(scores.balanced_accuracy)]
        row.append("-" if scores.kappa is None else f"{scores.kappa:z.3f}")
        for one in map(scores.classes.__getitem__, rare):
            row += [percent(one.precision), percent(one.recall)]
        table.append([*row, "" if learner.baseline else f"{learner.events_per_second:,.0f}"])
    return table


def _rare_classes(result: Result) -> list[str]:
    """The classes that accuracy would hide, rarest first."""
    scores = next((learner.scores for learner in result.learners.values()), Scores())
    counts = {name: one.actual for name, one in scores.classes.items() if one.actual}
    if len(counts) < 2:
        return []
    even = scores.labels / len(counts)
    rare = [name for name, count in counts.items() if count < _RARE * even]
    return sorted(rare, key=counts.__getitem__)[:_MOST_RARE]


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


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"
