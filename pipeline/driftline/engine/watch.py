"""The monitors that need no learner: each model's features, and its class mix."""

from driftline.drift.features import (
    FeatureMonitor,
    feature_drift,
    grow_features,
    new_feature_monitor,
    observe_row,
    report_features,
)
from driftline.drift.labels import (
    LabelMonitor,
    new_label_monitor,
    observe_label,
    report_labels,
)
from driftline.engine.models import Models, States
from driftline.engine.plan import Plan, Raised
from driftline.engine.shelf import Shelf
from driftline.events.schema import Schema
from driftline.kernels.arrays import I64, F64x2, I64x2
from driftline.kernels.compiler import kernel
from driftline.kernels.lowering import state_at
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, PREDICT, Steps

PREFIX = "monitor/"


class Monitors(State):
    events: int
    features: FeatureMonitor
    labels: LabelMonitor


@kernel
def observe(
    start: int, like: Monitors, addresses: I64x2, models: I64, steps: Steps, x: F64x2, width: int
) -> tuple[int, bool, bool]:
    """Run from step `start` until a monitor has something to report: the step, and which."""
    for i in range(start, len(steps.rows)):
        monitors = state_at(like, addresses[models[i], 0])
        features = labels = False
        if steps.ops[i] & PREDICT:
            monitors.events += 1
            features = observe_row(monitors.features, x[steps.rows[i]][:width])
        if steps.ops[i] & LEARN:
            labels = observe_label(monitors.labels, steps.y[i])
        if features or labels:
            return i, features, labels
    return len(steps.rows), False, False


class Watch:
    def __init__(self, schema: Schema, shelf: Shelf) -> None:
        self._schema, self._like = schema, Monitors()
        self.models = Models(shelf, PREFIX, self._create, self._grow, ["engine.Monitors"])

    def run(self, plan: Plan) -> Raised:
        raised: Raised = []
        for visit in plan.visits:
            addresses = self.models.prepare(visit, plan.keys, plan.capacity)
            table = (addresses, visit.model_of_step, visit.steps, plan.x, visit.width)
            step, features, labels = observe(0, self._like, *table)
            while features or labels:
                model = self.models.resident[visit.models[visit.model_of_step[step]]]
                (monitors,), events = model.states, []
                if features:
                    events += report_features(monitors.features, monitors.events, self._schema)
                if labels:
                    events += report_labels(monitors.labels, monitors.events, self._schema)
                raised += plan.stamp(events, visit, step, model.key)
                step, features, labels = observe(step + 1, self._like, *table)
        return raised

    def feature_drift(self, model: int) -> dict[str, float]:
        found = self.models.find(model)
        return {} if found is None else feature_drift(found.states[0].features, self._schema)

    def _create(self) -> States:
        return (Monitors(features=new_feature_monitor(), labels=new_label_monitor()),)

    def _grow(self, states: States, width: int, classes: int) -> None:
        grow_features(states[0].features, self._schema.categorical(width))
