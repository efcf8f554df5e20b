"""Upgrades of the states of aodcs."""

import numpy as np

from driftline.storage.upgrades.trees import forest, node_table
from driftline.storage.versions import Fields, upgrades


@upgrades("Pool", to=2)
def _trees_share_one_layout(pool: Fields) -> None:
    pool.rename(experts="seats")
    old = pool.pop("forest")
    position, counts = np.arange(old["child"].shape[1]), old["counts"]
    is_leaf = (old["child"] == position) | (position >= old["sizes"][:, None])
    tests = old["feature"], np.isfinite(old["low"]), old["high"], old["gain"]
    support = counts.sum(axis=2) if counts.size else np.zeros(is_leaf.shape, np.float32)
    shares = counts / np.maximum(support, 1e-30)[:, :, None] if counts.size else counts
    pool["trees"] = Fields(
        forest=forest(node_table(is_leaf, old["child"], *tests), shares, support),
        grower=Fields(finder=Fields(random=Fields(position=0))),
        leaf_memory=old["memory"],
        labels=old["label"].ravel(),
    )
    pool["kept_values"] = pool["kept_values"].astype(np.float32)


@upgrades("Chunk", to=2)
def _values_are_float32(chunk: Fields) -> None:
    exact, edges = chunk["edges"], chunk["edges"].astype(np.float32)
    merged = (exact[:, :-1] < exact[:, 1:]) & (edges[:, :-1] == edges[:, 1:])
    edges[:, :-1][merged] = np.nextafter(edges[:, :-1][merged], np.float32(-np.inf))
    chunk.update(edges=edges, values=chunk["values"].astype(np.float32))
