"""CPU time, and the median of several runs."""

import os
import statistics
import subprocess
import time
from typing import NamedTuple


class Run(NamedTuple):
    rate: float
    """Rows a CPU-second."""
    accuracy: float = float("nan")


def median_run(run, repeats, patience=1.0):
    """Call `run` up to `repeats` times, but start no more once `patience` seconds have passed."""
    runs, deadline = [], time.monotonic() + patience
    while not runs or (len(runs) < repeats and time.monotonic() < deadline):
        runs.append(run())
    return Run(statistics.median(run.rate for run in runs), runs[0].accuracy)


class Cost(NamedTuple):
    cpu: float
    wall: float
    said: str
    """What the process wrote to standard error."""


def process_cost(command, **environment):
    """Run a command to its end."""
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    wall, after = time.perf_counter() - start, os.times()
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    cpu = after.children_user + after.children_system
    return Cost(cpu - before.children_user - before.children_system, wall, done.stderr)
