"""One backtest from start to end: files in; a result, predictions and a report out."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from msgspec.structs import replace

from driftline.config import Config
from driftline.errors import ConfigError, InputError, suggest
from driftline.evaluation.backtest import timeline
from driftline.evaluation.backtest.draft import draft_config
from driftline.evaluation.backtest.notes import InputNotes
from driftline.evaluation.backtest.predictions import PredictionsFile
from driftline.evaluation.backtest.run import Backtest, LabelDelay, Result
from driftline.evaluation.backtest.setup import configure
from driftline.evaluation.report.history import History
from driftline.evaluation.report.page import render
from driftline.events import ordering
from driftline.events.files.base import DataFile
from driftline.events.files.reader import open_file, with_file_names
from driftline.events.files.source import TextOptions
from driftline.events.rows import Rows
from driftline.kernels.arrays import I64


@dataclass(kw_only=True)
class Job:
    file: Path
    config: Path | None = None
    label: str | None = None
    learners: Sequence[str] = ()
    label_delay: int | str = 0
    """Rows, or a duration such as `7d`."""
    labels: Path | None = None
    text_options: TextOptions = field(default_factory=TextOptions)
    predictions: Path | None = None
    report: Path | None = None

    def __post_init__(self) -> None:
        self._delay = LabelDelay.of(str(self.label_delay))
        if self.labels and self._delay.length:
            raise ConfigError("A labels file has its own delays. Leave out --label-delay.")
        taken = [path for path in (self.file, self.labels, self.config) if path]
        for output in filter(None, (self.predictions, self.report)):
            if any(_is_same(output, path) for path in taken):
                raise ConfigError(
                    f"{output} would be overwritten. Choose another name to write to."
                )
            if output.is_dir() or not os.access(
                output if output.exists() else output.parent, os.W_OK
            ):
                raise InputError(
                    f"Cannot write {output}. Name a file in a folder that is writable."
                )
            taken.append(output)

    def run(self, progress: Callable[[float, int], None] = lambda share, events: None) -> Result:
        """`progress` is told the share of the file that has been read, and the events so far."""
        try:
            return self._run(progress, None)
        except ordering.OutOfOrderError as error:
            if not (self.file.is_file() or self.file.is_dir()):
                raise  # a pipe cannot be read again
            return self._run(progress, error)

    def _run(
        self, progress: Callable[[float, int], None], disorder: ordering.OutOfOrderError | None
    ) -> Result:
        with ExitStack() as stack:
            data = stack.enter_context(open_file(self.file, self.text_options))
            late = predictions = None
            if self.labels:
                late = stack.enter_context(open_file(self.labels, self.text_options))
            config = configure(data, self.config, self.label, self.learners, late is not None)
            for file in filter(None, (data, late)):
                file.timezone = config.features.timezone
            if self.config is None:
                config, batches, left_out, choices = draft_config(data, config, derive=True)
            else:
                batches, left_out, choices = data.rows(config.events_input), {}, []
            notes = InputNotes(data, config)
            batches, indexes = self._in_order(notes.watch(batches), config, disorder)
            batches = self._with_clocks(batches, late, config)
            choices += self._notes_on_time(config, is_sorted=disorder is not None)
            backtest = Backtest(config, self._delay)
            if self.predictions:
                predictions = PredictionsFile(
                    stack.enter_context(_writing(self.predictions)), config, indexes
                )
            history = History(config) if self.report else None
            for step in backtest.run(batches, closely=history is not None):
                if predictions:
                    predictions.add(step)
                if history:
                    history.add(step)
                progress(data.progress, backtest.events)
            result = backtest.result()
            result.left_out = left_out
            result.skipped = data.notes() + (late.notes() if late else [])
            result.input_notes = choices + notes.sentences(result.classes)
            _check(result, data, config, bool(notes.filled))
        if self.report and history:
            with _writing(self.report) as page:
                page.write(render(self.file.name, result, history))
        return result

    def _in_order(
        self, batches: Iterator[Rows], config: Config, disorder: ordering.OutOfOrderError | None
    ) -> tuple[Iterator[Rows], I64 | None]:
        """A config that makes no use of time takes the rows as they come, as a worker does."""
        features, time, name = config.features, config.events.time, str(self.file)
        if time is None:
            if self._delay.is_duration:
                raise ConfigError(
                    f"--label-delay {self.label_delay} needs an event time, and {self.file.name} "
                    "shows none. Name its column as events.time in a config, or give rows."
                )
            if features.calendar or features.dates:
                raise ConfigError("events.time is missing. The calendar and dates need it.")
            return batches, None
        batches = timeline.with_times_filled(batches, time, name)
        if not (self._delay.is_duration or features.need_time):
            return batches, None
        batches = ordering.refusing_date_numbers(batches, time, name)
        if disorder:
            return ordering.sorted_by_time(batches, disorder)
        return ordering.checking_order(batches, time, name), None

    def _notes_on_time(self, config: Config, is_sorted: bool) -> Iterator[str]:
        if is_sorted:
            yield f"The rows were not in the order of {config.events.time!r}, and were sorted."
        if config.events.time is None and config.features.need_time:
            yield "With no event time, each row counts as one second of history."
        if config.features.entities and config.learners and not (self._delay.length or self.labels):
            yield (
                "Each label enters its entities' history at once. If labels really come later, "
                "these scores are too good: give --label-delay."
            )

    def _with_clocks(
        self, batches: Iterator[Rows], late: DataFile | None, config: Config
    ) -> Iterator[Rows]:
        delay, have_times = self._delay, config.events.time is not None
        if not have_times or (delay.length and not delay.is_duration):
            return timeline.with_row_numbers(batches, have_times)
        batches = timeline.with_clocks(batches)
        if delay.is_duration and delay.length:
            return timeline.with_clocks_as_times(batches)
        if late is not None and config.labels is not None:
            assert config.events.time is not None
            time = config.labels.time or config.events.time
            source = with_file_names(late, replace(config.labels, time=time))
            labels = timeline.with_times_filled(late.rows(source), time, str(late.path))
            batches = timeline.merge_labels(batches, timeline.in_time_order(labels, str(late.path)))
        return batches


def _check(result: Result, data: DataFile, config: Config, has_features: bool) -> None:
    label = config.events.label
    if not result.events:
        raise InputError(" ".join([f"{data.path} has no rows of data.", *result.skipped]))
    if label is not None and config.labels is None and not result.labels:
        hint = "Name the label with --label." if label in data.names else suggest(label, data.names)
        raise InputError(f"No row of {data.path} has a label in {label!r}. {hint}")
    if not has_features:
        reasons = [f"Left out {name!r}, which is {why}." for name, why in result.left_out.items()]
        fix = "Check its separator and columns, or choose the features in a config."
        raise InputError(
            " ".join([f"{data.path} has no feature.", *reasons, *result.input_notes, fix])
        )


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)
    return one.resolve() == other.resolve()


@contextmanager
def _writing(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
