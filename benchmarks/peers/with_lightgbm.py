"""LightGBM on hand-made history features, refitted ten times over the second half of a file."""

import json
import sys
import time

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.peers.history import entity_history

REFITS, MOST_ROWS, TREES = 10, 200_000, 200
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "lambda_l2": 10,
    "feature_fraction": 0.7,
    "min_child_weight": 1,
    "max_delta_step": 2,
    "cat_smooth": 50,
    "num_threads": 1,
    "seed": 1,
    "verbose": -1,
}
MOST_CATEGORIES = 1000
"""An id with more values is known only by its history: as a category it would be overfitted."""


def features(frame, labels, entities, amount, delay):
    """The matrix, and which of its columns are categories."""
    times = pd.to_datetime(frame.pop("time"), utc=True)
    seconds = (times - times.iloc[0]).dt.total_seconds().to_numpy(np.float64, copy=True)
    amounts = frame[amount].to_numpy(np.float64, copy=True) if amount else seconds * np.nan
    # What is known at the first fit. A running rate would let the trees read the date from it.
    prior = labels[: len(labels) // 2 - delay].mean()
    columns, categorical, histories = [], [], []
    for name, cells in frame.items():
        if pd.api.types.is_numeric_dtype(cells):
            columns.append(cells.to_numpy(np.float32))
            continue
        codes, values = pd.factorize(cells, use_na_sentinel=False)
        if name in entities:
            history = entity_history(codes, seconds, amounts, labels, delay, prior)
            histories.append(history if amount else history[:, :-1])
        if len(values) <= MOST_CATEGORIES:
            categorical.append(len(columns))
            columns.append(codes.astype(np.float32))
    return np.column_stack(columns + histories), categorical


def scores(path, entities, amount, delay):
    frame = pd.read_csv(path, engine="pyarrow")
    labels = frame.pop("label").to_numpy(np.float64, copy=True)
    x, categorical = features(frame, labels, entities, amount, delay)
    parts = []
    for rows in np.array_split(np.arange(len(x) // 2, len(x)), REFITS):
        known = slice(max(rows[0] - delay - MOST_ROWS, 0), rows[0] - delay)
        data = lightgbm.Dataset(x[known], labels[known], categorical_feature=categorical)
        parts.append(lightgbm.train(PARAMETERS, data, TREES).predict(x[rows], num_threads=1))
    return np.concatenate(parts)


def main(out, **arguments):
    entity_history(np.zeros(1, np.intp), *np.zeros((3, 1)), 0, 0.0)  # compiled off the clock
    start = time.process_time()
    second_half = scores(**arguments)
    print(time.process_time() - start)
    np.save(out, second_half)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
