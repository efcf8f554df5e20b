"""Recovery analysis (Shaker and Hüllermeier): how deep and how long a learner's fall at a drift is.

A learner runs on two pure streams, and on a mixture that passes from the first to the second. The
pure runs show what it could have reached, so the hardness of the streams cancels out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from driftgen import stream
from driftgen.scenarios import SCENARIOS
from driftline.config import Config, Events
from driftline.errors import ConfigError, InputError, suggest
from driftline.evaluation.backtest.draft import draft_config
from driftline.evaluation.experiments.result import Chart, Result
from driftline.events.files.reader import guess_label, open_file, with_file_names
from driftline.events.files.source import TextOptions
from driftline.events.rows import Coded, Rows
from driftline.events.tables import columns_of
from driftline.kernels.arrays import F64, I64, F64x2, Flags, grown
from driftline.learners.base import Learner
from driftline.learners.encoding import Encoding
from driftline.learners.steps import LEARN, PREDICT, Steps, stages

Source = str | Path | tuple[Any, Any]
"""`scenario:concept` such as `sea:1`, a file, or rows and labels as `learn_many` takes them."""

RECOVERED = 0.95
FEWEST_EVENTS = 200
MOST_CELLS = 50_000_000
POINTS = 1000
_BOOKKEEPING = ("id", "time")


@dataclass(frozen=True)
class Recovery:
    events: int
    """The length of each stream. The change is centred on half of it."""
    positions: I64
    first: F64
    second: F64
    mixture: F64
    """Each stream's accuracy over the window that ends at each position."""
    start: int | None
    """Where the mixture fell below 95% of the first stream; None if it never did."""
    end: int | None
    """Where it regained 95% of the second, after its worst point; None if it never did."""
    maximum_loss: float
    """The mixture's largest shortfall, as a share of the worse pure stream's accuracy."""

    @property
    def duration(self) -> float | None:
        """The time in recovery as a share of the stream; None if the learner never recovered."""
        if self.start is None:
            return 0.0
        return None if self.end is None else (self.end - self.start) / self.events

    def summary(self) -> str:
        loss = f"maximum performance loss {self.maximum_loss:.1%}"
        if self.start is None:
            return f"never fell below {RECOVERED:.0%} of the first stream's accuracy; {loss}"
        if self.end is None:
            return f"fell at event {self.start:,} and had not recovered by the end; {loss}"
        took = f"{self.end - self.start:,} events ({self.duration:.1%} of the stream)"
        return f"duration of recovery {took}; {loss}"

    def chart(self, title: str) -> Chart:
        curves = {"first stream": self.first, "second stream": self.second, "mixture": self.mixture}
        percent = {name: 100 * curve for name, curve in curves.items()}
        marks = [mark for mark in (self.start, self.end) if mark is not None]
        return Chart(title, percent, self.positions.astype(np.float64), marks, x_title="Events")


class Streams(NamedTuple):
    """Two streams of equal length, one after the other, encoded alike."""

    x: F64x2
    y: I64
    categorical: Flags
    notes: list[str]
    """What was left out of the files, and why."""


def analyse_recovery(
    learner: Learner[Any],
    streams: Streams,
    *,
    transition: float = 0.0,
    runs: int = 10,
    seed: int = 0,
) -> Recovery:
    """Run fresh copies of `learner` on `runs` shuffles of the streams and of their mixture.

    `transition` is the width of the sigmoid change, as a share of the stream; 0 is abrupt.
    Shuffling takes away any drift of a stream's own.

    >>> from driftline.learners import Flora4
    >>> recovery = analyse_recovery(Flora4(), load_streams("stagger:1", "stagger:3", 4000))
    >>> recovery.maximum_loss > 0.2, recovery.duration < 0.15
    (True, True)
    """
    size = len(streams.y) // 2
    progress = np.arange(size) - size // 2 + 0.5
    second_share = (1 + np.tanh(2 * progress / max(transition * size, 1e-9))) / 2
    correct = np.zeros((3, size))
    for random in np.random.default_rng(seed).spawn(runs):
        first, second = random.permutation(size), size + random.permutation(size)
        mixture = np.where(random.random(size) < second_share, second, first)
        for total, order in zip(correct, (first, second, mixture), strict=True):
            total += _test_then_train(learner, streams, order)
    window = min(max(size // 100, 50), 1000)
    positions = np.arange(window, size + 1, max(size // POINTS, 1))
    sums = np.pad(correct.cumsum(axis=1), ((0, 0), (1, 0)))
    curves = (sums[:, positions] - sums[:, positions - window]) / (window * runs)
    # Before the mixture holds any of the second stream, its dips are only chance.
    return measure(size, positions, curves, begun=second_share[positions - 1] > 0.001)


def measure(events: int, positions: I64, curves: F64x2, begun: Flags) -> Recovery:
    """Read the two measures from the curves of the first stream, the second and the mixture."""
    first, second, mixture = curves
    floor = np.minimum(first, second)
    loss = np.divide(floor - mixture, floor, np.zeros_like(floor), where=begun & (floor > 0))
    start = end = None
    if len(fallen := np.flatnonzero(begun & (mixture < RECOVERED * first))):
        worst = max(fallen[0], loss.argmax()) if loss.max() > 1 - RECOVERED else fallen[0]
        regained = worst + np.flatnonzero(mixture[worst:] >= RECOVERED * second[worst:])
        start = int(positions[fallen[0]])
        end = int(positions[regained[0]]) if len(regained) else None
    return Recovery(
        events, positions, first, second, mixture, start, end, max(float(loss.max()), 0)
    )


def report(title: str, recoveries: dict[str, Recovery]) -> Result:
    """The measures and a chart for each named learner, as `experiments.page` draws them."""
    lines = [f"{name}: {recovery.summary()}." for name, recovery in recoveries.items()]
    charts = [recovery.chart(name) for name, recovery in recoveries.items()]
    return Result(title, "\n".join(lines), [], charts, {})


def _test_then_train(learner: Learner[Any], streams: Streams, order: I64) -> Flags:
    x, y, state = streams.x[order], streams.y[order], learner.new_state()
    size, width = x.shape
    steps = Steps(np.arange(size), np.full(size, PREDICT | LEARN), y)
    proba = np.zeros((size, y.max() + 1))
    memos = np.zeros((size, 0), np.float32)
    for stage in stages(steps, np.full(size, width), 0, 0):
        learner.grow(state, streams.categorical, stage.classes)
        if stage.classes:
            learner.run_steps(
                state, x, streams.categorical, stage.classes, stage.steps, proba, memos
            )
    return np.asarray((proba.argmax(axis=1) == y) & proba.any(axis=1))


def load_streams(
    first: Source,
    second: Source,
    events: int = 20_000,
    *,
    label: str | None = None,
    noise: float = 0.0,
    seed: int = 0,
    spelling: TextOptions | None = None,
) -> Streams:
    """The first `events` labelled rows of each source; or as many as the shorter one has.

    `label` and `spelling` are for files; `noise` and `seed` are for generated streams.
    """
    schema, parts = Encoding(), []
    notes: list[str] = []
    for source in (first, second):
        if isinstance(source, tuple):
            batches: Iterable[Rows] = [_rows(*source)]
        elif isinstance(source, str) and source.partition(":")[0] in SCENARIOS:
            batches = _generated(source, events, noise, seed)
        else:
            batches = _read(Path(source), label, spelling, schema, notes)
        name = "A stream" if isinstance(source, tuple) else str(source)
        parts.append(_encoded(batches, schema, events, name))
    size, width = min(len(y) for _, y in parts), len(schema.features)
    a, b = (grown(x[:size], (size, width), np.nan) for x, _ in parts)
    if not (np.isfinite(a).any(axis=0) & np.isfinite(b).any(axis=0)).any():
        raise InputError("The two streams have no feature in common. Give their columns one name.")
    labels = np.concatenate([y[:size] for _, y in parts])
    return Streams(np.concatenate([a, b]), labels, schema.categorical(), notes)


def _rows(table: Any, labels: Any) -> Rows:
    columns, size = columns_of(table)
    if len(labels) != size:
        raise InputError(f"There are {size} rows but {len(labels)} labels.")
    return Rows(size, dict(columns), Coded.of_labels(list(labels)))


def _generated(source: str, events: int, noise: float, seed: int) -> Iterator[Rows]:
    name, _, concept = source.partition(":")
    numbers = [str(number) for number in range(1, len(SCENARIOS[name]().concepts) + 1)]
    if concept not in numbers:
        raise ConfigError(f"Name one concept of {name}, from {name}:1 to {name}:{numbers[-1]}.")
    pure = stream(name, seed=seed, noise=noise, drift="none", order=[int(concept) - 1])
    for batch in pure.batches(events):
        fields = {name: cells for name, cells in batch.columns.items() if name not in _BOOKKEEPING}
        yield _rows(fields, batch.labels.tolist())


def _read(
    path: Path,
    label: str | None,
    spelling: TextOptions | None,
    schema: Encoding,
    notes: list[str],
) -> Iterator[Rows]:
    if ":" in path.name and not path.exists():
        name = path.name.partition(":")[0]
        raise InputError(f"{path} is neither a file nor a scenario. {suggest(name, SCENARIOS)}")
    with open_file(path, spelling) as file:
        source = with_file_names(file, Events(topic="file", label=label or guess_label(file)))
        try:
            config, batches, left_out, _ = draft_config(
                file, Config(name="file", events=source), derive=False
            )
            notes += [f"Left out {name!r} of {path.name}: {why}." for name, why in left_out.items()]
            for rows in batches:
                schema.declared = config.events.types | schema.declared
                yield rows
        finally:
            notes += file.notes()


def _encoded(
    batches: Iterable[Rows], schema: Encoding, events: int, name: str
) -> tuple[F64x2, I64]:
    xs, ys, size = [], [], 0
    for rows in batches:
        if rows.labels is not None:
            y = schema.encode_labels(rows.labels)
            xs.append(schema.encode(rows.columns, rows.size).x[y >= 0])
            ys.append(y[y >= 0])
            size += len(ys[-1])
        if min(size, events) * (len(schema.features) + len(schema.classes)) > MOST_CELLS:
            raise InputError(f"{name} is over {MOST_CELLS:,} cells. Ask for fewer events.")
        if size >= events:
            break
    if min(size, events) < FEWEST_EVENTS:
        raise InputError(
            f"{name} gives {min(size, events)} labelled rows, and the analysis needs "
            f"{FEWEST_EVENTS}."
        )
    x = np.concatenate([grown(x, (len(x), len(schema.features)), np.nan) for x in xs])
    return x[:events], np.concatenate(ys)[:events]
