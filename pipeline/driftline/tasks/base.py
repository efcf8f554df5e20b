"""The contract of a task. The engine knows a label only as a 64-bit number that its task made."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from driftline.config import Config
from driftline.drift.event import DriftEvent
from driftline.events.rows import Coded
from driftline.events.values import Value
from driftline.kernels.arrays import F32, F64, I64, F64x2
from driftline.kernels.compiler import inlined
from driftline.kernels.state import State
from driftline.tasks.scores import Scores

NO_LABEL = -1
"""Also a null prediction. Labels that differ only in their lowest byte are spellings of one."""
SPELLING_BITS = 8
NEW_LABEL, UNLEARNABLE = -2, -1
"""In the place of a learner's `y`: `Target.add` must come first, or the model has no room."""
MEASUREMENTS = 3
"""How many numbers `Target.measure` writes for `Task.score`."""
SUMMARY_HEAD = 2


def is_same(one: Any, other: Any) -> Any:
    """Of two labels, or of two arrays of them. Kernels call it as `same_label`."""
    return (one ^ other) >> SPELLING_BITS == 0


same_label = inlined(is_same)


class DecisionRule(NamedTuple):
    positive: int = NO_LABEL
    threshold: float = 0.0
    flag_rate: float = 0.0


class Target(State):
    """One model's knowledge of its labels. The static methods are kernels in a subclass."""

    outputs: int
    """The length of a learner's output."""
    values: list[Value]
    """What each place of the output stands for."""

    def add(self, value: Value) -> int:
        """Make room for a label, and give its `y`."""
        raise NotImplementedError

    def index(self) -> None:
        """Rebuild the scratch fields after a restore."""

    def report_drift(self, index: int) -> list[DriftEvent]:
        raise NotImplementedError

    @staticmethod
    def context(target: "Target", rule: DecisionRule) -> int:
        """What `decide` must know of the labels so far. The target runs ahead of the learners."""
        raise NotImplementedError

    @staticmethod
    def encode(target: "Target", label: int) -> int:
        """Count a label that is about to be learned, and give its `y`."""
        raise NotImplementedError

    @staticmethod
    def decide(output: F64, context: int, rule: DecisionRule) -> tuple[float, float, float]:
        """The decision, its probability and the score."""
        raise NotImplementedError

    @staticmethod
    def label_of(target: "Target", decision: float) -> int:
        raise NotImplementedError

    @staticmethod
    def summarise(output: F64, probability: float, score: float, summary: F32) -> int:
        """Write what `measure` needs, in `SUMMARY_HEAD` and twice the output's length at most.

        Gives how much it wrote.
        """
        raise NotImplementedError

    @staticmethod
    def measure(summary: F32, y: int, measurements: F64) -> None:
        """Compare what was predicted at the time with its label."""
        raise NotImplementedError

    @staticmethod
    def is_error(decision: float, y: int) -> bool:
        """The loss that the concept drift detector watches."""
        raise NotImplementedError

    @staticmethod
    def observe(target: "Target", y: int) -> bool:
        """Watch the labels' distribution. True if `report_drift` must be called now."""
        raise NotImplementedError


class Task(ABC):
    """`spellings` holds the value of each label in use, and is part of the snapshot."""

    name: ClassVar[str]
    baselines: ClassVar[tuple[str, ...]]

    def __init__(self, spellings: dict[int, Value] | None = None) -> None:
        self.spellings = {} if spellings is None else spellings

    @abstractmethod
    def new_target(self) -> Target: ...

    @abstractmethod
    def label(self, value: Value | None) -> int:
        """`NO_LABEL` for a value that is none of this task's."""

    @abstractmethod
    def values(self, labels: I64) -> Coded:
        """The reverse of `labels`, for output."""

    @abstractmethod
    def outcome(self, value: Value, rule: DecisionRule) -> float:
        """The number that an entity's label rate averages. NaN leaves it to the entity's model."""

    @abstractmethod
    def decision_rule(self, config: Config) -> DecisionRule: ...

    @abstractmethod
    def follow(self, scores: Scores, rule: DecisionRule) -> None:
        """Make a learner's scores ready for the decisions of a config."""

    @abstractmethod
    def score(
        self, scores: Scores, served: I64, predicted: I64, actual: I64, measurements: F64x2
    ) -> None:
        """Count fresh predictions, and those whose label has come."""

    def at_deadline(self, config: Config) -> int:
        """The label of an event that has got none by its deadline."""
        return self.label(config.labels.default if config.labels else None)

    def labels(self, values: Coded) -> I64:
        return values.lookup(list(map(self.label, values.values)), NO_LABEL, "int64")

    def keep_spellings(self, in_use: Iterable[int]) -> None:
        for label in self.spellings.keys() - in_use:
            del self.spellings[label]
