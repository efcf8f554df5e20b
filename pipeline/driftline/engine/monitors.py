"""The drift monitors that need no learner: of each model's features, and of its labels."""

from driftline.drift.features import observe_row, report_features
from driftline.engine.batches import EncodedSteps, ModelBatch
from driftline.engine.models import MONITORS, TARGET, Monitors
from driftline.kernels.arrays import F64, I64x2
from driftline.kernels.compiler import kernel
from driftline.kernels.lowering import state_at
from driftline.learners.steps import LEARN, PREDICT
from driftline.tasks.base import Target


@kernel
def _observe(
    start: int, like: Monitors, like_target: Target, addresses: I64x2, steps: EncodedSteps, x: F64
) -> tuple[int, bool, bool]:
    """Run from step `start` until a monitor must grow or report: the step, and which reports."""
    for i in range(start, len(steps.rows)):
        monitors = state_at(like, addresses[steps.models[i], MONITORS])
        if monitors.width != steps.widths[i]:
            return i, False, False
        features = labels = False
        if steps.ops[i] & PREDICT:
            monitors.events += 1
            features = observe_row(monitors.features, x[steps.starts[i] :], monitors.watched)
        if steps.ops[i] & LEARN and steps.y[i] >= 0:
            target = state_at(like_target, addresses[steps.models[i], TARGET])
            labels = target.observe(target, steps.y[i])
        if features or labels:
            return i, features, labels
    return len(steps.rows), False, False


def run_monitors(batch: ModelBatch) -> None:
    first, step = batch.models[0], 0
    given = first.monitors, first.schema.target, batch.addresses, batch.steps, batch.x
    while True:
        step, features, labels = _observe(step, *given)
        if step == len(batch.steps.rows):
            return
        model = batch.model(step)
        monitors, schema = model.monitors, model.schema
        if features:
            batch.add_drifts(
                report_features(monitors.features, monitors.events, model.watched), step
            )
        if labels:
            batch.add_drifts(schema.target.report_drift(monitors.events), step)
        if features or labels:
            step += 1
        else:
            model.grow_monitors(batch.steps.widths.item(step))
