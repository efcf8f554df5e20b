"""Learners' scores as tables of text and as JSON, for `backtest`, its report and `status`."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from driftline.tasks.ranking import Ranking
from driftline.tasks.scores import ClassScore, Scores

_MOST_RARE = 2
_HEADINGS = {
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "log_loss": "Log loss",
    "brier": "Brier",
}


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first is the header, and the first cell of each names it."""


def score_tables(learners: Mapping[str, Scores], *, recent: bool = False) -> list[Table]:
    """`learners` has the serving one first. With a rare class, accuracy comes second."""
    if not learners:
        return []
    tables = [decision_table(learners, recent=recent), _probability_table(learners, recent)]
    return tables[::-1] if next(iter(learners.values())).rare_classes else tables


def decision_table(learners: Mapping[str, Scores], *, recent: bool) -> Table:
    serving = next(iter(learners.values()))
    ranking = serving.measures().ranking
    shown = serving.rare_classes[:_MOST_RARE] or ([ranking.name] if ranking else [])
    header = ["Learner", *["Recent"] * recent, "Accuracy", "Balanced", "Kappa"]
    header += [f"{what} of {serving.spelt(c)}" for c in shown for what in ("Precision", "Recall")]
    rows = [header]
    for name, scores in learners.items():
        shares = [*[scores.recent_accuracy] * recent, scores.accuracy, scores.balanced_accuracy]
        row = [name, *map(percent, shares), _decimal(scores.kappa, 3)]
        for one in (scores.classes.get(c, ClassScore()) for c in shown):
            row += [percent(one.precision), percent(one.recall)]
        rows.append(row)
    return Table("", rows)


def _probability_table(learners: Mapping[str, Scores], recent: bool) -> Table:
    serving = next(iter(learners.values()))
    ranking, title = serving.measures().ranking, "Scores"
    shown = list(_HEADINGS)[0 if ranking else 2 :]
    if ranking:
        title += f" for the class {serving.spelt(ranking.name)} ({_share(ranking.share)} of labels)"
    rows = [["Learner", *["Labels"] * recent, *map(_HEADINGS.__getitem__, shown)]]
    for (name, scores), period in product(learners.items(), ["all", "recent"][: 1 + recent]):
        measures = scores.measures(recent=period == "recent").named
        rows.append([name, *[period] * recent, *(_decimal(measures[m], 4) for m in shown)])
    return Table(title, rows)


def threshold_table(name: str, scores: Scores, ranking: Ranking) -> Table:
    rows = [["Threshold", "Flags", "Precision", "Recall"]]
    for row in ranking.thresholds():
        rows.append([f"{row.threshold}", _share(row.flagged), *map(percent, row[-2:])])
    title = f"Thresholds on {name}'s score for {scores.spelt(ranking.name)}"
    if scores.threshold is not None:
        title += f" ({scores.threshold:.6g} is in force)"
    return Table(title, rows)


def ranking_tables(name: str, scores: Scores) -> list[Table]:
    """One learner's thresholds and calibration, if it ranks a class."""
    if (ranking := scores.measures().ranking) is None:
        return []
    rows = [["Scores", "Labels", "Mean score", "Observed"]]
    for one in ranking.calibration():
        rows.append([one.span, f"{one.labels:,}", _share(one.predicted), _share(one.observed)])
    return [threshold_table(name, scores, ranking), Table(f"Calibration of {name}", rows)]


def scores_json(scores: Scores) -> dict[str, Any]:
    measures = scores.measures()
    ranking = measures.ranking
    ranked = scores.classes.get(ranking.name if ranking else "", ClassScore())
    return {
        "accuracy": scores.accuracy,
        "balanced_accuracy": scores.balanced_accuracy,
        "kappa": scores.kappa,
        **measures.named,
        "positive": scores.spelt(ranking.name) if ranking else None,
        "precision": ranked.precision,
        "recall": ranked.recall,
        "threshold": scores.threshold,
        "thresholds": [row._asdict() for row in ranking.thresholds()] if ranking else [],
        "calibration": [one._asdict() for one in ranking.calibration()] if ranking else [],
        "warm_up": scores.warm_up,
    }


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _share(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else percent(share)


def _decimal(number: float | None, places: int) -> str:
    return "-" if number is None else f"{number:z.{places}f}"
