"""The `hoeffding-tree` and `adaptive-tree` learners."""

import math
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from driftline.drift.adwin import new_adwin
from driftline.drift.explanation import Explanation
from driftline.events.schema import Schema
from driftline.kernels.arrays import I64, Flags
from driftline.learners.base import Learner
from driftline.learners.hoeffding.explain import describe_tree, tree_gauges
from driftline.learners.hoeffding.tree import HoeffdingState, tree_step

_Chance = Annotated[float, Meta(gt=0, lt=1)]


@dataclass(kw_only=True, eq=False)
class HoeffdingTree(Learner[HoeffdingState]):
    """A decision tree that splits a leaf once Hoeffding's bound says that the split is the best.

    It never revises a split, so it suits streams that hold still. Domingos and Hulten, "Mining
    high-speed data streams", 2000.

    - `grace_period`: the fewest examples that a leaf learns between two attempts to split.
    - `delta`: the accepted chance of splitting on the wrong feature.
    - `tie_threshold`: once the bound is below this, the best split wins however close the next.
    - `max_leaves`, `max_megabytes`: the tree stops growing at whichever comes first, but always
      has room for four leaves.

    >>> tree = HoeffdingTree()
    >>> colours = ["red", "green", "blue"] * 200
    >>> tree.learn_many({"colour": colours}, [colour == "red" for colour in colours])
    >>> sorted((rule.condition, rule.label) for rule in tree.explain().rules)
    [('colour != red', False), ('colour = red', True)]
    """

    type_name = "hoeffding-tree"
    step = staticmethod(tree_step)

    grace_period: Annotated[int, Meta(ge=1, le=10**9)] = 200
    delta: _Chance = 1e-7
    tie_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.05
    max_leaves: Annotated[int, Meta(ge=4, le=65_536)] = 512
    max_megabytes: Annotated[float, Meta(ge=0.1, le=4096)] = 32.0

    def new_state(self) -> HoeffdingState:
        return HoeffdingState(
            grace_period=self.grace_period,
            log_inverse_delta=-math.log(self.delta),
            tie_threshold=self.tie_threshold,
            max_leaves=self.max_leaves,
            max_bytes=self.max_megabytes * 2**20,
        )

    def grow(self, state: HoeffdingState, categorical: Flags, classes: int) -> None:
        state.grow(categorical, classes)

    def keep_features(self, state: HoeffdingState, kept: I64) -> None:
        state.keep_features(kept)

    def describe(self, state: HoeffdingState, schema: Schema) -> Explanation:
        return describe_tree(state, schema)

    def gauges(self, state: HoeffdingState) -> dict[str, float]:
        return tree_gauges(state)


@dataclass(kw_only=True, eq=False)
class AdaptiveTree(HoeffdingTree):
    """A Hoeffding tree that regrows the parts which a drift has spoilt.

    ADWIN watches the error at each node. Where it rises, an alternate subtree starts to learn,
    and replaces the node once it is clearly better. Bifet and Gavaldà, "Adaptive learning from
    evolving data streams", 2009.

    It takes the parameters of `HoeffdingTree`, and `drift_delta`, ADWIN's chance of a false alarm.

    >>> tree = AdaptiveTree()
    >>> colours = ["red", "green", "blue"] * 1000
    >>> for wanted in ("red", "blue"):
    ...     tree.learn_many({"colour": colours}, [colour == wanted for colour in colours])
    >>> tree.predict_many({"colour": ["red", "blue"]})
    [False, True]
    """

    type_name = "adaptive-tree"

    drift_delta: _Chance = 0.002

    def new_state(self) -> HoeffdingState:
        state = super().new_state()
        state.adaptive, state.structure.errors = True, new_adwin(0, self.drift_delta)
        return state
