"""A CSV file with one row for each event."""

import re
from collections.abc import Sequence
from typing import Any, TextIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftline.config import Config
from driftline.evaluation.backtest.run import Step
from driftline.events.values import as_number, as_text
from driftline.kernels.arrays import I64

_FORMULA = re.compile(r"\s*[-=+@]+\s*[^-=+@\s]")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def spreadsheet_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that says it is text.

    >>> [spreadsheet_cell(label) for label in ("-1", "+", "<=50K", True, "=SUM(A1)", "a,b")]
    ['-1', '+', '<=50K', 'true', "'=SUM(A1)", '"a,b"']
    """
    text = "" if value is None else as_text(value)
    if _FORMULA.match(text) and as_number(text) is None:
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


class PredictionsFile:
    def __init__(self, file: TextIO, config: Config, indexes: I64 | None) -> None:
        """`indexes` has each event's number in its file, if that had to be sorted."""
        self._file, self._indexes = file, indexes
        self._learners = [spec.name for spec in config.learners]
        self._ids = config.events.id is not None
        self._labels = config.events.label is not None
        header = ["index", *["id"] * self._ids, *["label"] * self._labels, *self._learners]
        file.write(",".join(map(spreadsheet_cell, [*header, "probability", "score"])) + "\n")

    def add(self, step: Step) -> None:
        if not step.events:
            return
        positions = np.concatenate([answer.positions for answer in step.answers])
        order = np.argsort(positions, kind="stable")
        numbers = np.arange(step.first, step.first + step.events)
        numbers = numbers if self._indexes is None else self._indexes[numbers]
        columns = [list(map(str, numbers.tolist()))]
        if self._ids:
            assert step.rows.ids is not None
            columns.append([spreadsheet_cell(step.rows.ids[i]) for i in positions[order].tolist()])
        if self._labels:
            assert step.rows.labels is not None
            labels = _spell(step.rows.labels.values, step.rows.labels.codes)
            columns.append(labels[positions[order]].tolist())
        for name in self._learners:
            values = (a.engine.task.values(a.outcome.predicted[name]) for a in step.answers)
            parts = [_spell(coded.values, coded.codes) for coded in values]
            columns.append(np.concatenate(parts)[order].tolist())
        outcomes = [answer.outcome for answer in step.answers]
        columns.append(_decimals(np.concatenate([o.probability for o in outcomes])[order]))
        columns.append(_decimals(np.concatenate([o.score for o in outcomes])[order]))
        self._file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")


def _spell(values: Sequence[Any], codes: NDArray[Any]) -> NDArray[np.object_]:
    spelt: NDArray[np.object_] = np.array([*map(spreadsheet_cell, values), ""], object)[codes]
    return spelt


def _decimals(numbers: NDArray[np.float64]) -> list[str]:
    """Unrounded, or small scores would tie. A JSON encoder is much faster than `format`."""
    listed = msgspec.json.encode(numbers.tolist()).decode()
    return listed[1:-1].replace("null", "").split(",")
