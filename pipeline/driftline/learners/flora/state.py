"""The state of a FLORA learner."""

from driftline.kernels.arrays import F32, F64, I64, U64, F32x2, F64x2, Flags
from driftline.kernels.numerics import Random
from driftline.kernels.state import State, scratch
from driftline.learners.flora.items import Items
from driftline.learners.flora.window import FloraWindow


class WindowHeuristic(State):
    """The window adjustment heuristic: its thresholds, and the accuracy that it watches."""

    enabled: bool
    low_coverage: float
    high_coverage: float
    acceptable_accuracy: float
    history: int
    outcomes: int
    """One bit for each recent prediction, the newest lowest, set if it was wrong."""
    scored: int
    mistakes: I64
    """Wrong predictions in each of the latest periods between reviews, the newest first."""
    periods: int
    """How many of those periods came since the concept was last replaced."""
    usual_error: float
    drift_threshold: float


class Contexts(State):
    """Stored concepts. Their items are blocks of the item table."""

    numbers: I64
    """The number that explanations show, from 1. Zero marks an empty place."""
    last_used: I64
    signatures: I64
    biases: F64x2
    default_classes: I64
    main_items: I64
    """Each one's most informative item when it was stored, or -1."""
    issued: int
    current: int
    """The number of the context that was last stored or recalled."""
    stable_for: int
    recalls: int
    recalled: int
    votes: F32x2 = scratch()
    """A score for each class, for a word of examples."""


class FloraState(State):
    z: float
    """The width of FLORA4's confidence intervals. Zero asks for consistency instead."""
    tolerance: float
    learning_rate: float
    candidates: int
    """How many literals a search tries for each one that it adds."""

    categorical: Flags
    window: FloraWindow
    items: Items
    heuristic: WindowHeuristic
    contexts: Contexts
    random: Random
    learned: int
    search_credit: float
    default_class: int
    """The paper's negative class, which NDES describes."""
    ades_literals: int
    coverage: float
    """The paper's N/S: examples that ADES covers, for each of its literals."""
    bias: F64
    class_totals: I64
    rate_low: F64
    rate_high: F64
    """The confidence interval of each class's frequency."""

    # For the example at hand.
    example: F32 = scratch()
    proba: F64 = scratch()
    matched: U64 = scratch()
    cover: U64 = scratch()
