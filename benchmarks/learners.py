"""The learners beside MOA's and River's, on rows that are already in memory."""

from statistics import fmean, geometric_mean
from typing import NamedTuple

from benchmarks import ours, streams
from benchmarks.bench import RIVER_TREE
from benchmarks.moa.jvm import LEARNERS
from benchmarks.page import percent, rate, table, times, verdict

MOA_TREE, MOA_FOREST = "MOA adaptive tree", "MOA forest of 10"
BASELINES = ("no-change", "majority")
MODELS = [name for name in sorted(ours.TYPES) if name not in BASELINES]


class Match(NamedTuple):
    learner: str
    peer: str
    target: float
    floor: float = 0
    """The least ratio on any one stream."""


AGAINST_MOA = [
    Match("auto", MOA_FOREST, 15),
    Match("hoeffding-tree", "MOA Hoeffding tree", 4, floor=2),
    Match("adaptive-tree", MOA_TREE, 4, floor=2),
    *(Match(name, MOA_TREE, 2) for name in ("flora2", "flora3", "flora4", "mrl")),
    Match("aodcs", "MOA accuracy-updated ensemble", 10),
    *(Match(name, "MOA SAM-kNN", 5) for name in ("ib3", "iblstreams")),
]
AGAINST_RIVER = [Match(name, RIVER_TREE, 25) for name in ("flora4", "mrl", "aodcs")]


def _ratio(bench, match, stream, patience=3.0):
    mine, theirs = (bench.run(who, stream, patience=patience) for who in match[:2])
    return mine.rate / theirs.rate


def _judged(match, ratios):
    mean = geometric_mean(ratios)
    target = f"{match.target}x" + (f", none under {match.floor}x" if match.floor else "")
    return times(mean), verdict(target, mean >= match.target and min(ratios) >= match.floor)


def speed(bench):
    """Each learner beside its peer on the real streams."""
    # Stream by stream, so that a change in the machine's load meets both sides of a ratio.
    matches, contestants = AGAINST_MOA + AGAINST_RIVER, [*MODELS, *LEARNERS, RIVER_TREE]
    columns = [[bench.run(who, stream).rate for who in contestants] for stream in bench.real]
    rates = [
        [who, *map(rate, row), rate(geometric_mean(row))]
        for who, row in zip(contestants, zip(*columns, strict=True), strict=True)
    ]
    ratios = []
    for match in matches:
        row = [_ratio(bench, match, stream) for stream in bench.real]
        ratios.append([*match[:2], *map(times, row), *_judged(match, row)])
    return [
        table(["Learner", "Beside", *streams.REAL, "Geometric mean", "Target"], ratios),
        table(["Rows a CPU-second", *streams.REAL, "Geometric mean"], rates),
    ]


def _accuracies(bench, title, contestants, chosen, delay=0):
    rows = []
    for who in contestants:
        shares = [bench.run(who, stream, delay, patience=0).accuracy for stream in chosen]
        strict = (
            share * (1 - (delay + 1) / len(s)) for share, s in zip(shares, chosen, strict=True)
        )
        rows.append([who, *map(percent, [*shares, fmean(shares), fmean(strict)])])
    return table([title, *(stream.name for stream in chosen), "Mean", "Warm-up as errors"], rows)


def accuracy(bench):
    """Every contestant on the real streams, with prompt and late labels, and on drifting ones."""
    everyone = [*MODELS, *BASELINES, *LEARNERS, RIVER_TREE]
    drifting = [streams.drifting(name, bench.rows(100_000)) for name in streams.DRIFTING]
    return [
        _accuracies(bench, "Accuracy, %", everyone, bench.real),
        _accuracies(bench, "Labels 100 rows late", everyone, bench.real, delay=100),
        _accuracies(bench, "Generated drift", [*MODELS, MOA_TREE, MOA_FOREST], drifting),
    ]


def shapes(bench):
    """Each learner beside its MOA peer on streams of other widths, types, classes and lengths."""
    chosen = streams.shapes(bench.rows(20_000))
    ratios = [[_ratio(bench, match, s, patience=0.5) for match in AGAINST_MOA] for s in chosen]
    rows = [[s.name, *map(times, row)] for s, row in zip(chosen, ratios, strict=True)]
    judged = map(_judged, AGAINST_MOA, zip(*ratios, strict=True))
    means, verdicts = zip(*judged, strict=True)
    rows += [["Geometric mean", *means], ["Target", *verdicts]]
    scored = [who for match in AGAINST_MOA[:3] for who in match[:2]]
    shares = [[s.name, *(percent(bench.run(who, s).accuracy) for who in scored)] for s in chosen]
    return [
        table(["Times the peer's rate", *(match.learner for match in AGAINST_MOA)], rows),
        table(["Accuracy, %", *scored], shares),
    ]


def _megabytes(trial):
    return f"{trial.learner.state.nbytes / 2**20:.2f}"


def scaling(bench):
    """Time and memory of each learner when the rows grow tenfold."""
    long = streams.drifting("agrawal", bench.rows(1_000_000))
    short, rows = long.head(len(long) // 10), []
    for name in MODELS:
        growth = 10 * bench.run(name, short, patience=1).rate
        small, large = ours.Trial(name), ours.Trial(name)
        small.feed(short)
        growth /= large.feed(long).rate
        met = growth <= 12 and large.learner.state.nbytes <= small.learner.state.nbytes
        sizes = _megabytes(small), _megabytes(large)
        rows.append([name, times(growth), *sizes, verdict("12x, in the same memory", met)])
    sizes = (f"MB after {len(stream):,} rows" for stream in (short, long))
    return [table(["Learner", "Time for ten times the rows", *sizes, "Target"], rows)]


def long(bench):
    """Ten million rows."""
    stream, rows = streams.drifting("sea", bench.rows(10_000_000)), []
    peers = {match.learner: match.peer for match in AGAINST_MOA if match.peer.endswith("tree")}
    for who in (
        "auto",
        "hoeffding-tree",
        "adaptive-tree",
        "flora4",
        *dict.fromkeys(peers.values()),
    ):
        run = bench.run(who, stream, patience=0)
        lead = run.rate / bench.run(peers[who], stream, patience=0).rate if who in peers else None
        rows.append([who, rate(run.rate), times(lead) if lead else "", percent(run.accuracy)])
    header = [f"SEA, {len(stream):,} rows", "Rows a CPU-second", "Times its peer", "Accuracy, %"]
    return [table(header, rows)]
