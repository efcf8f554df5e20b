"""What a learner supplies, and how its state is stored."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeVar, get_type_hints

import msgspec
import numpy as np

from driftline.drift.explanation import Explanation
from driftline.errors import ConfigError, suggest
from driftline.events.schema import Schema
from driftline.kernels.arrays import I64, F32x2, F64x2, Flags
from driftline.kernels.calls import step_address
from driftline.kernels.state import State
from driftline.learners.steps import Growing as Growing
from driftline.learners.steps import Steps, advance
from driftline.storage.model_file import StoredLearner
from driftline.storage.states import StoredState, layout_digest, pack, restore

S = TypeVar("S", bound=State)
_NEVER_GROWS = Growing()


@dataclasses.dataclass(kw_only=True, eq=False)
class Algorithm(ABC, Generic[S]):
    """An online classifier. A subclass is a dataclass whose fields are its parameters.

    It supplies the abstract methods, and a kernel `step(state, x, y, op, proba, memo)`:

    - `x` has one cell for each feature: a number, a category's code, or NaN for missing.
      With `takes_tokens`, the hashes of the event's words and list items follow, each below 2**32.
    - If `op & PREDICT`, it fills `proba` with one probability for each class. It does not look
      at `y`, and changes nothing that a later prediction could show before a label is learned.
    - Then, if `op & LEARN`, it learns that `x` has class `y`. `proba` stays as it is.
    - A step that only predicts may fill `memo`, whose first number is then not zero. The step
      that learns its label has `op & LATE`, and gets it back. Either may get an empty one.

    A step that does both may share work, but must end as the two separate steps would. No
    prediction is asked for before a label has been learned. The state is passed to each method
    because a pipeline keeps one for each model key.
    """

    type_name: ClassVar[str]
    step: ClassVar[Any]
    takes_tokens: ClassVar[bool] = False

    @abstractmethod
    def new_state(self) -> S:
        """The state of a learner that knows of no feature and no class."""

    @abstractmethod
    def grow(self, state: S, categorical: Flags, classes: int) -> None:
        """Make room for more features or classes. Earlier ones keep their places.

        A `Growing` state may also be given the shape that it has.
        """

    def memo_size(self, classes: int) -> int:
        """How many numbers a prediction may leave for the step that learns its label."""
        return 0

    @abstractmethod
    def keep_features(self, state: S, kept: I64) -> None:
        """Keep only the features at these rising positions, and what was learned of them."""

    def describe(self, state: S, schema: Schema) -> Explanation:
        """What the model believes now. It changes nothing, and is called often."""
        return Explanation()

    def gauges(self, state: S) -> dict[str, float]:
        """Figures for the dashboards, under a fixed set of names."""
        return {}

    def __post_init__(self) -> None:
        for name, hint in _parameter_types(type(self)).items():
            try:
                setattr(self, name, msgspec.convert(getattr(self, name), hint))
            except msgspec.ValidationError as error:
                raise ConfigError(f"{self.type_name}: parameter {name!r}: {error}.") from None
        self.state = self.new_state()

    @classmethod
    def configured(cls, parameters: Mapping[str, Any]) -> Self:
        known = _parameter_types(cls)
        for name in parameters.keys() - known.keys():
            hint = suggest(name, known) if known else "It takes none."
            raise ConfigError(f"{cls.type_name} has no parameter {name!r}. {hint}")
        return cls(**parameters)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameter_types(type(self))}

    def compiled_step(self) -> int:
        return step_address(self.step, self.state._numba_type_)

    def run_steps(
        self,
        state: S,
        x: F64x2,
        categorical: Flags,
        classes: int,
        steps: Steps,
        proba: F64x2,
        memos: F32x2,
    ) -> None:
        """Run steps on a state that has this shape, and give it room whenever it asks."""
        growing, done = state if isinstance(state, Growing) else _NEVER_GROWS, 0
        given = self.compiled_step(), state.address, _NEVER_GROWS, growing.address
        while done < len(steps.rows):
            done = advance(*given, done, x, len(categorical), classes, steps, proba, memos)
            if growing.needs_room:
                self.grow(state, categorical, classes)

    def stored(self, name: str, state: S, serials: I64, outputs: int) -> StoredLearner:
        shape, layout = (serials.tolist(), outputs), layout_digest(state)
        return StoredLearner(
            name, self.type_name, self.parameters, *shape, pack(state), None, layout
        )

    def unpacked(self, stored: StoredState, categorical: Flags, classes: int) -> S:
        """A state that was stored with this shape."""
        state, has_shape = self.new_state(), len(categorical) or classes
        if has_shape:
            self.grow(state, categorical, classes)
        restore(state, stored)
        if has_shape and isinstance(state, Growing):
            self.grow(state, categorical, classes)  # its workspace follows its size
        return state

    def restored(self, stored: StoredLearner, serials: I64) -> tuple[S, int]:
        """Its state, without the features that are no longer among `serials`, and its width."""
        own = np.array(stored.serials, np.int64)
        state = self.unpacked(stored.state, own % 2 == 1, stored.outputs)
        if stored.serials != serials[: len(own)].tolist():
            self.keep_features(state, kept := np.flatnonzero(np.isin(own, serials)))
            return state, len(kept)
        return state, len(own)


@cache
def _parameter_types(learner: type[Algorithm[Any]]) -> dict[str, Any]:
    hints = get_type_hints(learner, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(learner)}
