"""What River does in each comparison. It prints a rate and an accuracy."""

import collections
import json
import sys
import time
from pathlib import Path

from river import evaluate, metrics, stream, tree
from river.datasets import synth

from benchmarks.timing import Run, median_run, one_by_one

GENERATORS = {
    "stagger": lambda: synth.STAGGER(seed=1),
    "sea": lambda: synth.SEA(seed=1),
    "hyperplane": lambda: synth.Hyperplane(seed=1, n_features=10, mag_change=0.001),
    "agrawal": lambda: synth.Agrawal(seed=1),
}


def adaptive_tree(nominal):
    return tree.HoeffdingAdaptiveTreeClassifier(nominal_attributes=nominal or None, seed=1)


def learn(path, nominal, delay, repeats, patience):
    """From a JSON list of rows and their labels, loaded before the clock starts."""
    rows, labels = json.loads(Path(path).read_bytes())
    return median_run(
        lambda: one_by_one(adaptive_tree(nominal), rows, labels, delay), repeats, patience
    )


def backtest(path, numeric, nominal):
    rows = stream.iter_csv(path, target="label", converters=dict.fromkeys(numeric, float))
    score = evaluate.progressive_val_score(rows, adaptive_tree(nominal), metrics.Accuracy())
    return Run(0.0, score.get())


def generate(name, rows, repeats):
    def run():
        start = time.process_time()
        collections.deque(GENERATORS[name]().take(rows), maxlen=0)
        return Run(rows / (time.process_time() - start))

    return median_run(run, repeats, patience=5)


def main(task, **arguments):
    print(
        json.dumps({"learn": learn, "backtest": backtest, "generate": generate}[task](**arguments))
    )


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
