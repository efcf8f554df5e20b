"""Our learners in River, and River's classifiers in a backtest. Needs `driftline[river]`."""

import copy
import importlib
import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from driftline.errors import ConfigError, suggest
from driftline.events.schema import MAX_FEATURES
from driftline.kernels.arrays import F64, I64, Flags
from driftline.kernels.calls import python_step
from driftline.kernels.numerics import normalise
from driftline.kernels.state import State
from driftline.learners.base import Learner
from driftline.learners.registry import create_learner
from driftline.learners.steps import LEARN, PREDICT

try:
    from river import base
except ImportError:
    raise ConfigError("River is not installed. Run: pip install 'driftline[river]'") from None


class DriftlineClassifier(base.Classifier):  # type: ignore[misc]
    """A Driftline learner as a River classifier.

    Parameters
    ----------
    learner
        A learner type, such as `"flora4"`, or a learner to start from, which is copied.
    parameters
        The parameters of a learner that is given by its type.

    Attributes
    ----------
    model
        The learner itself, for `explain`, `save` and the batch methods.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = DriftlineClassifier("adaptive-tree", {"grace_period": 100})
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85
    True

    """

    def __init__(
        self, learner: str | Learner[Any] = "auto", parameters: Mapping[str, Any] | None = None
    ) -> None:
        self.learner, self.parameters = learner, parameters
        if isinstance(learner, str):
            self.model = create_learner(learner, parameters or {})
        elif parameters:
            raise ConfigError("Give parameters to the learner itself, or name it by its type.")
        else:
            self.model = copy.deepcopy(learner)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        self.model.learn_one(x, y)

    def predict_one(self, x: Mapping[Any, Any], **_: Any) -> Any:
        return self.model.predict_one(x)

    def predict_proba_one(self, x: Mapping[Any, Any], **_: Any) -> dict[Any, float]:
        return self.model.predict_proba_one(x)


_NOMINAL_NAMES = frozenset(f"c{position}" for position in range(MAX_FEATURES))


class _Guest:
    """One River model, fed the engine's numbers and codes."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.categorical: list[bool] = []
        self.positions: list[int] = []
        """The numbers in the features' names, which stay when other features are dropped."""
        self.taught = self.reads_text = False

    def grow(self, categorical: list[bool]) -> None:
        """Trees take categories as text if told before they learn. Other models get indicators."""
        free = sorted(set(range(MAX_FEATURES)).difference(self.positions))
        self.categorical, self.positions = categorical, (self.positions + free)[: len(categorical)]
        takes = inspect.signature(type(self.model)).parameters
        if any(categorical) and not self.taught and "nominal_attributes" in takes:
            self.model = self.model.clone({"nominal_attributes": _NOMINAL_NAMES})
            self.reads_text = True

    def features(self, x: list[float]) -> Iterator[tuple[str, float | str]]:
        for position, cell, categorical in zip(self.positions, x, self.categorical, strict=True):
            if math.isnan(cell):
                continue
            if not categorical:
                yield f"x{position}", cell
            elif self.reads_text:
                yield f"c{position}", f"v{cell:.0f}"
            else:
                yield f"x{position}={cell:.0f}", 1.0

    def step(self, x: F64, y: int, op: int, proba: F64) -> None:
        features = dict(self.features(x.tolist()))
        if op & PREDICT:
            try:
                shares = self.model.predict_proba_one(features)
            except NotImplementedError:
                shares = {self.model.predict_one(features): 1.0}
            proba[:] = [shares.get(code, 0.0) for code in range(len(proba))]
            normalise(proba)
        if op & LEARN:
            self.taught = True
            self.model.learn_one(features, y if self.model._multiclass else bool(y))


_GUESTS: WeakValueDictionary[int, _Guest] = WeakValueDictionary()


class Handle(State):
    """Names a model in this process. River's models can be stored only by pickle, so never are."""

    handle: int


def _step_guest(guest: int, x: F64, y: int, op: int, proba: F64) -> None:
    _GUESTS[guest].step(x, y, op, proba)


@dataclass(kw_only=True, eq=False)
class RiverLearner(Learner[Handle]):
    """A River classifier under the engine's contract. Each model key gets a clone of it."""

    type_name = "river"
    step = staticmethod(python_step(_step_guest))

    classifier: Any

    def __post_init__(self) -> None:
        self._guests: list[_Guest] = []
        super().__post_init__()

    def new_state(self) -> Handle:
        self._guests.append(guest := _Guest(self.classifier.clone()))
        _GUESTS[id(guest)] = guest
        return Handle(handle=id(guest))

    def grow(self, state: Handle, categorical: Flags, classes: int) -> None:
        if classes > 2 and not self.classifier._multiclass:
            raise ConfigError(f"River's {self.classifier} takes two classes, and there are more.")
        _GUESTS[state.handle].grow(categorical.tolist())

    def keep_features(self, state: Handle, kept: I64) -> None:
        guest = _GUESTS[state.handle]
        guest.positions = [guest.positions[at] for at in kept]
        guest.categorical = [guest.categorical[at] for at in kept]


def river_learner(path: str, parameters: Mapping[str, Any]) -> RiverLearner:
    """`path` is a classifier's place in River, such as `tree.HoeffdingAdaptiveTreeClassifier`."""
    place, _, name = path.removeprefix("river.").rpartition(".")
    try:
        module = importlib.import_module(f"river.{place}")
    except ImportError:
        raise ConfigError(
            f"River has no classifier {path!r}. Name its module and class, such as "
            "river:tree.HoeffdingAdaptiveTreeClassifier."
        ) from None
    known = {
        name: member
        for name, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, base.Classifier)
    }
    if name not in known:
        raise ConfigError(f"River's {place} has no classifier {name!r}. {suggest(name, known)}")
    if "seed" in inspect.signature(known[name]).parameters:
        parameters = {"seed": 0, **parameters}
    try:
        return RiverLearner(classifier=known[name](**parameters))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"River cannot make {path}: {error}.") from None
