"""The MRL classifier."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation
from driftline.errors import ConfigError
from driftline.events.schema import Schema
from driftline.kernels.arrays import F32, I64, Flags, grown
from driftline.learners.base import Learner
from driftline.learners.mrl.change import ChangeDetector
from driftline.learners.mrl.repository import grow_repository, new_repository
from driftline.learners.mrl.state import MrlState
from driftline.learners.mrl.step import FIRST_SMALL_SHARES, step
from driftline.learners.mrl.window import grow_window, new_window
from driftline.learners.parts.scaling import Scaler
from driftline.learners.parts.wording import importance

_SCALE_HORIZON = 5000
_FEATURES_IN_A_LINE = 3


@dataclass(kw_only=True, eq=False)
class Mrl(Learner[MrlState]):
    """Multi-resolution learning: for concepts that change at any pace, and come back.

    A small and a large window each classify by their nearest instances, under feature weights that
    they learn, and compete for the vote. The large one forgets an instance once later ones
    contradict it. When contradictions come faster than predicted, both are cut at the point of
    change, and the old concept goes to a repository, from which it is recalled if it fits again.

    After Lazarescu, "A Multi-Resolution Learning Approach to Tracking Concept Drift and Recurrent
    Concepts", 2005, which tracks a vector and gives no rule for classifying.

    - `small_window`, `large_window`: their sizes. The large is at least twice the small.
    - `neighbours`: at least so many instances of the large window vote. All of the small one do.
    - `delay`: for how long a contradicted instance is kept; half the small window if not given.
    - `threshold`: the evidence of change, in nats, that resets the windows. False alarms raise it.
    - `contexts`: how many concepts the repository holds.

    >>> amounts = [(37 * i) % 100 for i in range(900)]
    >>> labels = [(amount >= 50) != (300 <= i < 600) for i, amount in enumerate(amounts)]
    >>> model = Mrl()
    >>> model.learn_many({"amount": amounts}, labels)
    >>> model.explain().recalled
    1
    """

    type_name = "mrl"
    step = staticmethod(step)

    small_window: Annotated[int, Meta(ge=4, le=1024)] = 32
    large_window: Annotated[int, Meta(ge=8, le=100_000)] = 1000
    neighbours: Annotated[int, Meta(ge=1, le=64)] = 12
    delay: Annotated[int, Meta(ge=0, le=100_000)] | None = None
    threshold: Annotated[float, Meta(gt=0, le=1e6)] = 3.5
    contexts: Annotated[int, Meta(ge=1, le=64)] = 6

    def new_state(self) -> MrlState:
        small, large = self.small_window, self.large_window
        if large < 2 * small:
            raise ConfigError(
                f"mrl: parameter 'large_window' is {large}. Make it at least {2 * small}, twice "
                "'small_window'."
            )
        return MrlState(
            scaler=Scaler(horizon=_SCALE_HORIZON),
            small=new_window(small, small),
            large=new_window(large, self.neighbours),
            small_share=np.array(FIRST_SMALL_SHARES),
            evidence=np.zeros(large, np.float32),
            delay=small // 2 if self.delay is None else self.delay,
            left=-1,
            change=ChangeDetector(
                history=small // 2, threshold=self.threshold, least_threshold=self.threshold
            ),
            repository=new_repository(self.contexts, large, self.neighbours),
        )

    def grow(self, state: MrlState, categorical: Flags, classes: int) -> None:
        width = len(categorical)
        state.scaler.grow(categorical)
        grow_window(state.small, width, classes, relevance=0)
        grow_window(state.large, width, classes, relevance=1)
        grow_repository(state.repository, width, classes)
        state.members = grown(state.members, classes)
        state.row, state.blend = np.zeros(width), np.zeros(classes)

    def keep_features(self, state: MrlState, kept: I64) -> None:
        repository = state.repository
        state.scaler.keep_features(kept)
        for window in state.small, state.large, repository.candidate:
            window.examples.keep_features(kept)
            window.keep_rows(kept, "relevance", "neighbour_cells")
        repository.cells, state.row = repository.cells[kept], state.row[kept]
        repository.weights = repository.weights[:, kept]
        repository.relevance = repository.relevance[:, kept]

    def describe(self, state: MrlState, schema: Schema) -> Explanation:
        entries = sorted((n, entry) for entry, n in enumerate(state.repository.numbers) if n)
        lines = [_concept_line(state, schema, entry) for _, entry in entries]
        return Explanation(
            importance=_importance(state, schema, state.large.examples.weights),
            recalls=state.recalls,
            recalled=state.recalled or None,
            sections={"Stored contexts": lines} if lines else {},
        )

    def gauges(self, state: MrlState) -> dict[str, float]:
        return {
            "small_window": state.small.examples.size,
            "large_window": state.large.examples.size,
            "rate_of_change": state.change.rate,
            "predicted_rate": state.change.predicted,
            "contexts": int(np.count_nonzero(state.repository.numbers)),
            "recalls": state.recalls,
        }


def _importance(state: MrlState, schema: Schema, weights: F32) -> dict[str, float]:
    """Shares of the weight in a distance. A constant feature adds nothing, whatever its weight."""
    return importance(weights * (state.scaler.categorical | (state.scaler.inverse > 0)), schema)


def _concept_line(state: MrlState, schema: Schema, entry: int) -> str:
    repository = state.repository
    number, features = repository.numbers[entry], repository.weights[entry]
    names = ", ".join(list(_importance(state, schema, features))[:_FEATURES_IN_A_LINE])
    use = "in use" if number == state.concept else f"left at label {repository.left_at[entry]:,}"
    return (
        f"context {number} ({use}): {repository.sizes[entry]:,} instances, "
        f"{1 - repository.rates[entry]:.0%} right" + (f", mostly by {names}" if names else "")
    )
