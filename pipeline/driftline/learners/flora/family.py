"""The four learners. Each adds one mechanism to the one before, and all share one kernel."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.kernels.arrays import Flags, grown
from driftline.kernels.numerics import Random
from driftline.learners.base import Learner
from driftline.learners.flora.account import description_sets, explain, rules_by_set
from driftline.learners.flora.bits import WORD
from driftline.learners.flora.items import FIRST_CONTEXT_BLOCK, SPARE_BLOCK, grow_items, new_items
from driftline.learners.flora.model import Contexts, Heuristic, Model
from driftline.learners.flora.step import MOST_SEARCH_CREDIT, step, step_as_published
from driftline.learners.flora.window import grow_window, new_window

ITEMS_A_CLASS = 8
MOST_ITEMS_FOR_CLASSES = 1024
K = np.array(
    [0.2, 0.3, 1, 0.5, 2, 0.5, 2, 0.6, 0.85, 0.5, 0.02, 2, 0.05, 0.15, 0.05, 0, 3, 0.08, 0.1, 128]
    + [0, 0, 1, 0, 1, 0, 0, 0, 0, 0],
    float,
)


@dataclass(kw_only=True, eq=False)
class Flora(Learner[Model]):
    """Rules over a window of fixed size."""

    type_name = "flora"

    preset: Literal["streams", "paper"] = "streams"
    window: Annotated[int, Meta(ge=2, le=65_536)] = 960
    rules: Annotated[int, Meta(ge=1, le=4096)] = 128
    literals: Annotated[int, Meta(ge=1, le=64)] | None = None
    tolerance: Annotated[float, Meta(ge=0, lt=1)] | None = None
    learning_rate: Annotated[float, Meta(gt=0, le=10)] = 0.3
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    @property
    def step(self) -> Any:  # type: ignore[override]
        return step_as_published if self.preset == "paper" else step

    def new_state(self) -> Model:
        paper = self.preset == "paper"
        window = new_window(self.window)
        return Model(
            as_published=paper,
            tolerance=(0.0 if paper else 0.4) if self.tolerance is None else self.tolerance,
            review_every=32,
            learning_rate=self.learning_rate,
            window=window,
            items=new_items(SPARE_BLOCK, self.literals or (16 if paper else 4)),
            heuristic=Heuristic(history=WORD),
            random=Random(position=self.seed),
            search_credit=MOST_SEARCH_CREDIT,
            cover=np.zeros_like(window.live),
            K=K.copy(),
        )

    def grow(self, state: Model, categorical: Flags, classes: int) -> None:
        features, contexts = len(categorical), state.contexts
        wanted = max(self.rules, min(ITEMS_A_CLASS * classes, MOST_ITEMS_FOR_CLASSES))
        words = -(-wanted // WORD)
        grow_window(state.window, features, classes)
        grow_items(state.items, words * WORD, features, len(state.cover))
        state.categorical = categorical.copy()
        state.candidates = min(8 + features // 4, 40)
        state.example, state.matched = np.zeros(features, np.float32), np.zeros(words, np.uint64)
        state.belief, state.bias = np.zeros(classes), grown(state.bias, classes)
        state.class_totals = grown(state.class_totals, classes)
        state.rate_low = grown(state.rate_low, classes)
        state.rate_high = grown(state.rate_high, classes)
        if places := len(contexts.numbers):
            contexts.biases = grown(contexts.biases, (places, classes))
            contexts.votes = np.zeros((WORD, classes), np.float32)

    def describe(self, state: Model, schema: Schema) -> Explanation:
        return explain(state, schema)

    def gauges(self, state: Model) -> dict[str, float]:
        return {
            "window": state.window.size,
            **{name: len(members) for name, members in description_sets(state).items()},
            "contexts": int(np.count_nonzero(state.contexts.numbers)),
            "recalls": state.contexts.recalls,
        }

    def description_sets(self) -> dict[str, list[Rule]]:
        """Every item of `ades`, `ndes` and `pdes`; `explain` tells only the main ones."""
        return rules_by_set(self.state, self.schema)


@dataclass(kw_only=True, eq=False)
class Flora2(Flora):
    """FLORA with a window that shrinks when drift is suspected."""

    type_name = "flora2"

    low_coverage: Annotated[float, Meta(ge=0)] = 1.2
    high_coverage: Annotated[float, Meta(ge=0)] = 4.0
    acceptable_accuracy: Annotated[float, Meta(ge=0, le=1)] = 0.7
    history: Annotated[int, Meta(ge=1, le=WORD)] | None = None

    def new_state(self) -> Model:
        model = super().new_state()
        model.heuristic = Heuristic(
            enabled=True,
            low_coverage=self.low_coverage,
            high_coverage=self.high_coverage,
            acceptable_accuracy=self.acceptable_accuracy,
            history=self.history or (10 if model.as_published else WORD),
        )
        return model


@dataclass(kw_only=True, eq=False)
class Flora3(Flora2):
    """FLORA2 that stores the concepts of stable contexts, and recalls them."""

    type_name = "flora3"

    contexts: Annotated[int, Meta(ge=0, le=64)] = 8

    def new_state(self) -> Model:
        model = super().new_state()
        model.items.blocks = FIRST_CONTEXT_BLOCK + self.contexts
        fields = ("numbers", "last_used", "signatures", "default_classes")
        model.contexts = Contexts(**{name: np.zeros(self.contexts) for name in fields})
        return model


@dataclass(kw_only=True, eq=False)
class Flora4(Flora3):
    """FLORA3 that judges items by confidence intervals, and so bears noise."""

    type_name = "flora4"

    confidence: Annotated[float, Meta(ge=0.01, lt=1)] = 0.8

    def new_state(self) -> Model:
        model = super().new_state()
        model.z = NormalDist().inv_cdf((1 + self.confidence) / 2)
        return model
