"""Time goes to the experts that have weight: those of the short memory, or of the long one."""

from driftline.kernels.arrays import F32
from driftline.kernels.compiler import inlined
from driftline.learners.auto.experts import BOOSTED_TREES, LONG_NETWORK, Experts
from driftline.learners.auto.long_experts import can_vote, is_outdated

_IDLE_BELOW, _WAKE_BELOW, _REST_ABOVE = 0.3, 0.55, 0.65
"""Of the weight that the long memory's experts have together."""
_REST_AFTER = 8192
_LEAST_EFFORT = 0.1
_WIDE, _NARROWEST = 36, 0.2
"""With fewer features, the other experts are so cheap that full effort would dominate."""
_LONG_DELAY = 1000
"""With labels so late, the weights are too slow to show that more effort would pay."""


@inlined
def share_effort(experts: Experts, weights: F32, delay: int) -> None:
    long, weight = experts.long, weights[BOOSTED_TREES] + weights[LONG_NETWORK]
    if not can_vote(long):
        experts.is_resting, long.effort = False, 1.0
        return
    is_settled = long.memory.seen > _REST_AFTER and not is_outdated(long)
    experts.is_resting = is_settled and weight > (
        _WAKE_BELOW if experts.is_resting else _REST_ABOVE
    )
    earned = min(1.0, (weight - _IDLE_BELOW) / (_REST_ABOVE - _IDLE_BELOW))
    breadth = min(1.0, _NARROWEST + len(long.memory.row) / _WIDE)
    long.effort = min(1.0, max(_LEAST_EFFORT, earned * breadth, delay / _LONG_DELAY))
