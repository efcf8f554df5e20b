"""CPU time, and the median of several runs. The peers' environment imports this too."""

import os
import statistics
import subprocess
import time
from typing import NamedTuple


class Run(NamedTuple):
    rate: float
    """Rows a CPU-second."""
    accuracy: float = float("nan")


def accuracy(right, rows, delay):
    """Over the rows that come after the first label."""
    return right / max(rows - delay - 1, 1)


def median_run(run, repeats, patience=1.0):
    """Call `run` up to `repeats` times, but start no more once `patience` seconds have passed."""
    runs, deadline = [], time.monotonic() + patience
    while not runs or (len(runs) < repeats and time.monotonic() < deadline):
        runs.append(run())
    return Run(statistics.median(run.rate for run in runs), runs[0].accuracy)


def one_by_one(model, rows, labels, delay=0):
    """River's interface: predict row i, and then learn row i - delay."""
    predict, learn, right = model.predict_one, model.learn_one, 0
    start = time.process_time()
    for i, row in enumerate(rows):
        right += predict(row) == labels[i] and i > delay
        if i >= delay:
            learn(rows[i - delay], labels[i - delay])
    return Run(len(rows) / (time.process_time() - start), accuracy(right, len(rows), delay))


class Cost(NamedTuple):
    cpu: float
    wall: float
    said: str
    """What the process wrote to standard error."""


def process_cost(command, folder=None, environment=None):
    """Run a command to its end."""
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    wall, after = time.perf_counter() - start, os.times()
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    cpu = after.children_user + after.children_system
    return Cost(cpu - before.children_user - before.children_system, wall, done.stderr)
