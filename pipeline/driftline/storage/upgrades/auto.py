"""Upgrades of the states of auto."""

import numpy as np

from driftline.storage.upgrades.trees import forest, node_table
from driftline.storage.versions import Fields, upgrades


@upgrades("AutoState", to=2)
def _memos_wait_with_their_events(state: Fields) -> None:
    state.drop("pending", "understudy")


@upgrades("AutoState", to=3)
def _two_combiners_share_the_weighing(state: Fields) -> None:
    combiner = state.pop("combiner")
    combiner.drop("floors")
    combiner["weights"][13] = 0.7  # the text expert's, in a lane that was unused
    weights, learned = combiner["weights"].copy(), state["experts"]["memory"]["seen"]
    state["weighing"] = Fields(quick=combiner, weights=weights, learned_then=learned)


@upgrades("Experts", to=2)
def _plain_names(experts: Fields) -> None:
    experts.rename(transitions="succession")
    experts["grower"] = Fields(finder=Fields(random=experts["grower"]["search"]["random"]))
    inputs = experts["inputs"]
    inputs.rename(quantiles="taming", assigned="issued")
    inputs.drop("novel", "room")
    inputs["quantiles"].rename(fits="reviews")
    experts["memory"].rename(arrivals="born", archive_weights="weights", class_shares="mix")
    experts["memory"].rename(errors="surprises", mean_error="mean_surprise")
    for model in (experts["slow_linear"], experts["fast_linear"]):
        model.rename(process_noise="wander", bias_noise="bias_wander")
        model.rename(token_variance_drop="token_certainty")
    experts["network"].drop("blame")


@upgrades("RandomForest", to=2)
def _trees_share_one_layout(fields: Fields) -> None:
    fields.rename(leaf_horizon="leaf_memory", budget_rate="effort", budget="credit")
    fields.rename(trees_grown="planted")
    fields.drop("leaves")
    old, size = fields["trees"], fields["trees"]["child"].shape[1]
    # Siblings trade places, since the one that passes the test now comes second.
    swapped = np.clip(((np.arange(size) + 1) ^ 1) - 1, 0, size - 1)
    child, feature, low, high, support, shares = (
        np.ascontiguousarray(old[name][:, swapped]) if old[name].size else old[name]
        for name in ("child", "feature", "low", "high", "support", "shares")
    )
    # Values were rounded to float32 before the test, and now are not.
    with np.errstate(over="ignore"):
        rounds_to_high = (high.astype(np.float64) + np.nextafter(high, np.float32(np.inf))) / 2
    threshold = np.where(low == high, high, rounds_to_high)
    nodes = node_table(child == 0, child, feature, low == high, threshold, 0)
    fields.update(trees=forest(nodes, shares, support), horizon=old["horizon"])
