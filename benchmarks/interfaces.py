"""The Python interface, the command line and the generators."""

import collections
import os
import platform
import shutil
import sys
import time
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import psutil

import driftgen
import driftline
from benchmarks import ours, streams
from benchmarks.bench import RIVER_TREE
from benchmarks.page import rate, table, times, verdict
from benchmarks.peers.environment import ROOT, ask_river, command
from benchmarks.timing import Run, median_run, one_by_one, process_cost

DRIFTLINE = (sys.executable, "-m", "driftline")


def machine(bench):
    """The hardware and the versions."""
    processor, about = platform.machine(), Path("/proc/cpuinfo")
    for line in about.read_text().splitlines() if about.exists() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    memory = psutil.virtual_memory().total / 2**30
    java = process_cost(["java", "-version"]).said.split('"')[1]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "confluent-kafka"))
    return [
        f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, {libraries}, Java {java}."
    ]


def _one_by_one(bench, name, stream):
    rows, labels = stream.dicts()
    one_by_one(ours.TYPES[name](), rows[:300], labels)
    return median_run(lambda: one_by_one(ours.TYPES[name](), rows, labels), bench.repeats).rate


def python(bench):
    """`predict_one` and `learn_one` on dicts, beside River's adaptive tree."""
    rows = []
    for name in ("adaptive-tree", "auto", "flora4"):
        rates = [_one_by_one(bench, name, stream) for stream in bench.real]
        theirs = [bench.run(RIVER_TREE, stream).rate for stream in bench.real]
        ratios = [a / b for a, b in zip(rates, theirs, strict=True)]
        mean = geometric_mean(ratios)
        judged = times(mean), rate(geometric_mean(rates)), verdict("5x", mean >= 5)
        rows.append([name, *map(times, ratios), *judged])
    return [
        table(["Learner", *streams.REAL, "Geometric mean", "Rows a CPU-second", "Target"], rows)
    ]


def backtest(bench):
    """A million-row CSV, from the start of the process to its end."""
    stream, rows = streams.payments(bench.rows(1_000_000)), []
    path = stream.write_csv(bench.folder / "payments.csv")
    small = stream.head(1000).write_csv(bench.folder / "small.csv")
    numeric = [name for name in stream.table.column_names[:-1] if name not in stream.nominal]
    theirs = command(
        "with_river", task="backtest", path=path, numeric=numeric, nominal=stream.nominal
    )
    river = process_cost(theirs, ROOT).cpu
    for name in ("adaptive-tree", "auto"):
        run = [*DRIFTLINE, "backtest", "--json", "--learner", name]
        process_cost([*run, small])
        cpu = median(process_cost([*run, path]).cpu for _ in range(min(bench.repeats, 3)))
        judged = times(river / cpu), verdict("30x", river / cpu >= 30)
        rows.append([f"`backtest --learner {name}`", f"{cpu:.2f}", *judged])
    rows.append(["River's `iter_csv` and `progressive_val_score`", f"{river:.1f}", "", ""])
    return [table([f"{len(stream):,} rows", "CPU-seconds", "Times River", "Target"], rows)]


def _generate(name, events):
    start = time.process_time()
    collections.deque(driftgen.stream(name, seed=1).batches(events), maxlen=0)
    return Run(events / (time.process_time() - start))


def generators(bench):
    """Our generators beside River's."""
    events, rows = bench.rows(200_000), []
    for name in ("stagger", *streams.DRIFTING):
        mine = median_run(lambda name=name: _generate(name, events), bench.repeats).rate
        theirs = ask_river(task="generate", name=name, rows=events, repeats=bench.repeats).rate
        judged = times(mine / theirs), verdict("20x", mine / theirs >= 20)
        rows.append([name, rate(mine), rate(theirs), *judged])
    return [table(["Rows a CPU-second", "Driftline", "River", "Ratio", "Target"], rows)]


def _unwritable_install(folder):
    """An environment in which Driftline has compiled nothing, and cannot write beside itself."""
    copy, stale = folder / "install" / "driftline", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(driftline.__file__).parent, copy, ignore=stale)
    for package in copy.rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # a file in the way stops even root
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    home = {"HOME": str(folder / "home"), "XDG_CACHE_HOME": str(folder / "home" / ".cache")}
    return kept | home | {"PYTHONPATH": str(copy.parent)}


def startup(bench):
    """Seconds on the clock until a command has finished."""
    small = streams.payments(1000).write_csv(bench.folder / "small.csv")
    run, fresh = [*DRIFTLINE, "backtest", small], _unwritable_install(bench.folder)

    def seconds(command, environment=None):
        costs = (process_cost(command, None, environment) for _ in range(bench.repeats))
        return median(cost.wall for cost in costs)

    first = process_cost(run, None, fresh)
    process_cost(run)
    measured = [
        ("`driftline --help`", seconds([*DRIFTLINE, "--help"]), 0.3),
        ("`backtest` of 1,000 rows", seconds(run), 2),
        ("The same, with an install folder that cannot be written", seconds(run, fresh), 2),
        ("The very first `backtest`, which compiles", first.wall, 45),
    ]
    rows = [[what, f"{s:.2f}", verdict(f"under {most} s", s < most)] for what, s, most in measured]
    return [table(["Command", "Seconds", "Target"], rows)]
