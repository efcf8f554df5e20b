"""The AO-DCS learner."""

from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation
from driftline.errors import ConfigError, StoredStateError
from driftline.events.schema import Schema
from driftline.kernels.arrays import F32, F64, I64, F32x2, F64x2, Flags, grown
from driftline.learners.aodcs.chunk import UNBINNED, new_chunk
from driftline.learners.aodcs.explain import explain_pool, newest_first, selection_shares
from driftline.learners.aodcs.external import ExternalExperts
from driftline.learners.aodcs.pool import Pool, step
from driftline.learners.aodcs.selection import new_evaluation
from driftline.learners.aodcs.trees import new_trees
from driftline.learners.base import Learner
from driftline.learners.steps import Stage, Steps

_REMEMBERED_CHOICES = 1000


@dataclass(kw_only=True, eq=False)
class AoDcs(Learner[Pool]):
    """Attribute-oriented dynamic classifier selection: for noisy labels and abrupt changes.

    Each chunk of the stream trains an expert. The latest labelled rows are split into subsets by
    the values of each feature, and an event goes to the expert with the best mean accuracy on the
    subsets that it falls in. A draft expert, refitted to the latest rows, competes with the rest.

    From "Dynamic Classifier Selection for Effective Mining from Noisy Data Streams".

    - `chunk_size`: the rows that one expert is fitted to.
    - `experts`: how many past chunks keep their expert.
    - `evaluation_size`: how many of the latest rows judge the experts; at most a chunk is used.
    - `selection`: the paper's rule, or one of the three that it is compared with.
    - `intervals`: into how many subsets of equal size a numeric feature splits those rows.
    - `fits_per_chunk`: how often the draft is refitted in the course of a chunk.
    - `max_depth`: of each tree.
    - `caution`: how far a split's gain must exceed that of a random one. More gives smaller trees.
    - `leaf_memory`: the share of its class counts that a leaf of the draft keeps at each row.
    - `base`: in Python, a classifier with `fit` and `predict` to use instead of the compiled tree.

    >>> amounts = [(7 * i) % 100 for i in range(300)]
    >>> model = AoDcs(chunk_size=100)
    >>> model.learn_many({"amount": amounts}, [amount >= 80 for amount in amounts])
    >>> [(rule.condition, rule.label) for rule in model.explain().rules]
    [('amount <= 79', False), ('amount > 79', True)]
    """

    type_name = "aodcs"
    step = staticmethod(step)

    chunk_size: Annotated[int, Meta(ge=2, le=20_000)] = 1000
    experts: Annotated[int, Meta(ge=1, le=63)] = 11
    evaluation_size: Annotated[int, Meta(ge=1, le=20_000)] = 250
    selection: Literal["attribute-oriented", "majority-vote", "best-single", "local-accuracy"] = (
        "attribute-oriented"
    )
    intervals: Annotated[int, Meta(ge=1, le=UNBINNED)] = 12
    fits_per_chunk: Annotated[int, Meta(ge=1, le=100)] = 2
    max_depth: Annotated[int, Meta(ge=1, le=64)] = 12
    caution: Annotated[float, Meta(ge=0, le=1000)] = 7.0
    leaf_memory: Annotated[float, Meta(ge=0, le=1)] = 0.8
    base: Any = None

    def __post_init__(self) -> None:
        if self.base is not None and not hasattr(self.base, "fit"):
            raise ConfigError(
                f"aodcs: parameter 'base' is {self.base!r}, which has no fit method. Give a "
                "scikit-learn style classifier in Python, or leave it out for the compiled tree."
            )
        super().__post_init__()
        self._attach_base()

    def new_state(self) -> Pool:
        count, size = self.experts + 1, self.chunk_size
        evaluated = min(self.evaluation_size, size)
        return Pool(
            chunk=new_chunk(size),
            trees=new_trees(count, size, self.max_depth, self.caution, self.leaf_memory),
            evaluation=new_evaluation(self.selection, evaluated, count, self.intervals),
            experts=1,
            refit_every=-(-size // self.fits_per_chunk),
            fitted_at=np.zeros(count, np.int64),
            chosen=np.full(_REMEMBERED_CHOICES, -1, np.int32),
            kept_labels=np.zeros((0 if self.base is None else count, size), np.int32),
        )

    def grow(self, state: Pool, categorical: Flags, classes: int) -> None:
        state.chunk.grow(categorical)
        state.trees.grow(categorical, classes)
        state.evaluation.grow(len(categorical))
        if count := len(state.kept_labels):
            state.kept_values = grown(state.kept_values, (count, *state.chunk.values.shape), np.nan)

    def keep_features(self, state: Pool, kept: I64) -> None:
        for part in (state.chunk, state.evaluation, state.trees.forest.nodes):
            part.keep_features(kept)
        state.trees.grow(state.chunk.categorical, state.trees.forest.outputs)
        if state.kept_values.size:
            state.kept_values = state.kept_values[:, kept]
        self._attach_base()  # its classifiers are fitted again, to the narrower chunks

    def describe(self, state: Pool, schema: Schema) -> Explanation:
        return explain_pool(state, schema)

    def gauges(self, state: Pool) -> dict[str, float]:
        """`share_0` is the draft's share of recent choices, and `share_1` the newest expert's."""
        shares = selection_shares(state)[newest_first(state)].tolist()
        shares += [0.0] * (len(state.fitted_at) - state.experts)
        return {"pool": state.experts} | {f"share_{age}": share for age, share in enumerate(shares)}

    @property
    def parameters(self) -> dict[str, Any]:
        """All but `base`, which is code and is never stored."""
        return {name: value for name, value in super().parameters.items() if name != "base"}

    @classmethod
    def load(cls, path: str | PathLike[str], base: Any = None) -> Self:
        """A model that was saved with a `base` needs it again, and refits it to the kept chunks."""
        learner = super().load(path)
        if learner.state.kept_labels.size and base is None:
            raise StoredStateError(f"{path} was saved with a base classifier. Pass it as `base`.")
        if base is not None and not learner.state.kept_labels.size:
            raise StoredStateError(f"{path} was saved with the compiled tree. Leave `base` out.")
        learner.base = base
        learner._attach_base()
        return learner

    def compiled_step(self) -> int:
        if self.base is not None:
            raise ConfigError("aodcs: a pipeline runs only the compiled tree. Leave `base` out.")
        return super().compiled_step()

    def _attach_base(self) -> None:
        if self.base is not None:
            self._external = ExternalExperts(self.base)
            self.__dict__["step"] = self._external_step

    def _external_step(self, state: Pool, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
        steps = Steps(np.array([0]), np.array([op]), np.array([y]))
        self._external.run(state, x[None], steps, proba[None])

    def _run_stage(self, x: F64x2, stage: Stage, proba: F64x2, memos: F32x2) -> None:
        if self.base is None:
            super()._run_stage(x, stage, proba, memos)
        else:
            self._external.run(
                self.state, x[:, : stage.width], stage.steps, proba[:, : stage.classes]
            )
