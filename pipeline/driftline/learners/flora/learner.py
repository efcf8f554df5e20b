"""The four learners. Each adds one mechanism to the one before, and all share one kernel."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation, Rule
from driftline.errors import ConfigError
from driftline.events.schema import Schema
from driftline.kernels.arrays import I64, Flags, grown
from driftline.kernels.numerics import Random
from driftline.kernels.simd import WORD
from driftline.learners.base import Learner
from driftline.learners.flora.dropping import keep_features
from driftline.learners.flora.explain import description_sets, explain, rules_by_set
from driftline.learners.flora.heuristic import WATCHED_PERIODS
from driftline.learners.flora.items import FIRST_CONTEXT_BLOCK, SPARE_BLOCK, grow_items, new_items
from driftline.learners.flora.state import Contexts, FloraState, WindowHeuristic
from driftline.learners.flora.step import MOST_SEARCH_CREDIT, step, step_as_published
from driftline.learners.flora.window import grow_window, new_window

ITEMS_A_CLASS = 24
MOST_ITEMS_FOR_CLASSES = 1024
_PRESET_OF = {
    "learning_rate": "streams",
    "drift_threshold": "streams",
    "low_coverage": "paper",
    "high_coverage": "paper",
    "acceptable_accuracy": "paper",
    "history": "paper",
}


@dataclass(kw_only=True, eq=False)
class Flora(Learner[FloraState]):
    """Rules over a window of fixed size (Widmer and Kubat, 1996).

    - `preset`: `paper` is the published algorithm. `streams` keeps its sets and its window, but
      finds thresholds by search, and lets the accepted items vote with learned weights.
    - `window`: the most examples to trust.
    - `rules`: the most items, in steps of 64. Many classes raise it, up to 1,024.
    - `literals`: the longest item: 5, or 16 as published.
    - `tolerance`: the share of a blind guess's errors that an accepted item may make: 0.8, or
      none as published.
    - `learning_rate`: how far one example moves the weights.
    - `seed`: for the search.

    >>> model = Flora(preset="paper", window=10)
    >>> model.learn_many([{"sky": "grey"}, {"sky": "blue"}, {"sky": "blue"}], ["wet", "dry", "dry"])
    >>> [(rule.condition, rule.label) for rule in model.description_sets()["ades"]]
    [('sky = grey', 'wet')]
    """

    type_name = "flora"

    preset: Literal["streams", "paper"] = "streams"
    window: Annotated[int, Meta(ge=2, le=65_536)] = 960
    rules: Annotated[int, Meta(ge=1, le=4096)] = 128
    literals: Annotated[int, Meta(ge=1, le=64)] | None = None
    tolerance: Annotated[float, Meta(ge=0, lt=1)] | None = None
    learning_rate: Annotated[float, Meta(gt=0, le=10)] = 0.3
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    @property
    def step(self) -> Any:
        return step_as_published if self.preset == "paper" else step

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, preset in _PRESET_OF.items():
            changed = getattr(self, name, None) != getattr(type(self), name, None)
            if changed and preset != self.preset:
                raise ConfigError(f'{self.type_name}: {name!r} needs preset = "{preset}".')

    def new_state(self) -> FloraState:
        paper = self.preset == "paper"
        window = new_window(self.window)
        return FloraState(
            tolerance=(0.0 if paper else 0.8) if self.tolerance is None else self.tolerance,
            learning_rate=self.learning_rate,
            window=window,
            items=new_items(SPARE_BLOCK, self.literals or (16 if paper else 5)),
            heuristic=WindowHeuristic(mistakes=np.zeros(WATCHED_PERIODS)),
            random=Random(position=self.seed),
            search_credit=MOST_SEARCH_CREDIT,
            cover=np.zeros_like(window.live),
        )

    def grow(self, state: FloraState, categorical: Flags, classes: int) -> None:
        features, contexts = len(categorical), state.contexts
        wanted = max(self.rules, min(ITEMS_A_CLASS * classes, MOST_ITEMS_FOR_CLASSES))
        words = -(-wanted // WORD)
        grow_window(state.window, features, classes)
        grow_items(state.items, words * WORD, features, len(state.cover))
        state.categorical = categorical.copy()
        state.candidates = min(8 + features // 4, 40)
        state.example, state.matched = np.zeros(features, np.float32), np.zeros(words, np.uint64)
        state.proba, state.bias = np.zeros(classes), grown(state.bias, classes)
        state.grow_rows(classes, "class_totals", "rate_low", "rate_high")
        if places := len(contexts.numbers):
            contexts.biases = grown(contexts.biases, (places, classes))
            contexts.votes = np.zeros((WORD, classes), np.float32)

    def keep_features(self, state: FloraState, kept: I64) -> None:
        keep_features(state, kept, published=self.preset == "paper")
        self.grow(state, state.categorical, len(state.bias))

    def describe(self, state: FloraState, schema: Schema) -> Explanation:
        return explain(state, schema)

    def gauges(self, state: FloraState) -> dict[str, float]:
        return {
            "window": state.window.size,
            **{name: len(members) for name, members in description_sets(state).items()},
            "contexts": int(np.count_nonzero(state.contexts.numbers)),
            "recalls": state.contexts.recalls,
        }

    def description_sets(self) -> dict[str, list[Rule]]:
        """Every item of `ades`, `ndes` and `pdes`; `explain` gives only the main ones."""
        return rules_by_set(self.state, self.schema)


@dataclass(kw_only=True, eq=False)
class Flora2(Flora):
    """FLORA with a window that shrinks when drift is suspected (Widmer and Kubat, 1996).

    - `drift_threshold`: how many standard errors above the usual the recent error must be.
    - `low_coverage`, `high_coverage`, `acceptable_accuracy`: the paper's lc, hc and p.
    - `history`: how many predictions the paper's accuracy is taken over.

    >>> sky = np.random.default_rng(0).choice(["grey", "blue"], 1100)
    >>> model = Flora2()
    >>> model.learn_many({"sky": sky[:1000]}, sky[:1000] == "grey")
    >>> model.learn_many({"sky": sky[1000:]}, sky[1000:] == "blue")
    >>> model.gauges(model.state)["window"] < model.window
    True
    """

    type_name = "flora2"

    drift_threshold: Annotated[float, Meta(gt=0)] = 3.0
    low_coverage: Annotated[float, Meta(ge=0)] = 1.2
    high_coverage: Annotated[float, Meta(ge=0)] = 4.0
    acceptable_accuracy: Annotated[float, Meta(ge=0, le=1)] = 0.7
    history: Annotated[int, Meta(ge=1, le=40)] = 10

    def new_state(self) -> FloraState:
        model = super().new_state()
        heuristic = model.heuristic
        heuristic.enabled, heuristic.history = True, self.history
        heuristic.low_coverage, heuristic.high_coverage = self.low_coverage, self.high_coverage
        heuristic.drift_threshold = self.drift_threshold
        heuristic.acceptable_accuracy = self.acceptable_accuracy
        return model


@dataclass(kw_only=True, eq=False)
class Flora3(Flora2):
    """FLORA2 that stores and recalls the concepts of stable contexts (Widmer and Kubat, 1996).

    - `contexts`: how many to keep. The one unused for longest is replaced.

    >>> sky = np.random.default_rng(0).choice(["grey", "blue"], 2000)
    >>> model = Flora3()
    >>> for wet in ("grey", "blue", "grey"):
    ...     model.learn_many({"sky": sky}, sky == wet)
    >>> model.explain().recalled
    1
    """

    type_name = "flora3"

    contexts: Annotated[int, Meta(ge=0, le=64)] = 8

    def new_state(self) -> FloraState:
        model = super().new_state()
        model.items.blocks = FIRST_CONTEXT_BLOCK + self.contexts
        fields = ("numbers", "last_used", "signatures", "default_classes", "main_items")
        model.contexts = Contexts(**{name: np.zeros(self.contexts) for name in fields})
        return model


@dataclass(kw_only=True, eq=False)
class Flora4(Flora3):
    """FLORA3 that tolerates noise, by judging items with intervals (Widmer and Kubat, 1996).

    - `confidence`: the level of those intervals, the paper's mu. They stand in for `tolerance`.

    >>> random = np.random.default_rng(0)
    >>> amounts, countries = random.integers(500, size=5000), random.choice(["FR", "DE"], 5000)
    >>> fraud = (amounts > 250) & (countries == "FR")
    >>> model = Flora4()
    >>> model.learn_many({"amount": amounts, "country": countries}, fraud)
    >>> model.explain().rules[0].condition
    'amount > 250 and country = FR'
    """

    type_name = "flora4"

    confidence: Annotated[float, Meta(ge=0.01, lt=1)] = 0.8

    def new_state(self) -> FloraState:
        if self.tolerance is not None:
            raise ConfigError("flora4 judges by 'confidence', and takes no 'tolerance'.")
        model = super().new_state()
        model.z = NormalDist().inv_cdf((1 + self.confidence) / 2)
        return model
