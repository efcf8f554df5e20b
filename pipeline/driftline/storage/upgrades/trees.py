"""Upgrades of the states of trees."""

from typing import Any

import numpy as np

from driftline.storage.versions import Fields, upgrades


def node_table(
    is_leaf: Any, child: Any, feature: Any, categorical: Any, threshold: Any, gain: Any
) -> Fields:
    """Version 1 of `Nodes`, from arrays by tree and by node within the tree."""
    position = np.arange(is_leaf.size).reshape(is_leaf.shape)
    return Fields(
        child=np.where(is_leaf, position, position[:, :1] + child).astype(np.int32).ravel(),
        feature=np.where(is_leaf, 0, feature).astype(np.int16).ravel(),
        categorical=(categorical & ~is_leaf).ravel(),
        threshold=np.where(is_leaf, np.nan, threshold).astype(np.float64).ravel(),
        members=np.zeros((0, 0), np.uint64),
        gain=np.where(is_leaf, 0, gain).astype(np.float32).ravel(),
    )


def forest(nodes: Fields, values: Any, support: Any) -> Fields:
    """Version 1 of `Forest`, from arrays by tree and by node within the tree."""
    if not values.size:
        values = np.zeros((0, 0), np.float32)
    values = values.reshape(support.size if values.size else 0, values.shape[-1])
    return Fields(nodes=nodes, tree_size=support.shape[1], values=values, support=support.ravel())


@upgrades("HoeffdingState", to=2)
def _siblings_are_adjacent(tree: Fields) -> None:
    tree.rename(structure="nodes", log_inverse_delta="surprise")
    tree.drop("ripe", "weighed")
    old = tree["structure"]
    old.rename(pass_share="left_share")
    size, is_leaf = len(old["in_use"]), old["leaf"] != -1
    # `source` gives the old node for each new one. A root is followed by an unused node, -1.
    source = [0, -1] if size else []
    for node in np.flatnonzero(old["in_use"]).tolist():
        source += [] if is_leaf[node] else [old["right"][node], old["left"][node]]
        source += [old["alternate"][node], -1] if old["alternate"][node] else []
    moved = np.array(source + [-1] * (size - len(source)), np.int64)
    used, renumbered = moved >= 0, np.zeros(size, np.int64)
    renumbered[moved[used]] = np.flatnonzero(used)
    for fields in (old, old["errors"]):
        for name, array in fields.items():
            if isinstance(array, np.ndarray) and len(array):
                fields[name] = array[moved]
    old["in_use"], old["alternate"] = used, renumbered[old["alternate"]]
    threshold, child = old.pop("threshold"), renumbered[old.pop("right")]
    tests = old.pop("feature"), np.isnan(threshold), threshold, old.pop("gain")
    old["nodes"] = node_table((is_leaf[moved] | ~used)[None], child, *tests)
    old["nodes"]["members"] = old.pop("members")
    old.drop("left")
