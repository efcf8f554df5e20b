"""Widmer and Kubat's experiments on boolean attributes: speed, extent, and irrelevance."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from driftline.evaluation.experiments.flora_stagger import compare
from driftline.evaluation.experiments.protocol import Trial, mean_curves
from driftline.evaluation.experiments.result import Chart, Claim, Estimate, Result
from driftline.kernels.arrays import F64, F64x2, Flags, Flags2

Concept = Callable[[Flags2], Flags]
"""From the attributes, one row for each."""

RELEVANT = 6
DRIFT_START = 100
LEARNERS = ("FLORA2", "FLORA3", "FLORA4")
RECOVERED = 95
SETTLED = 20


def first_concept(a: Flags2) -> Flags:
    return np.asarray(a[0] & a[1])


def second_concept(a: Flags2) -> Flags:
    return np.asarray(a[2] & a[3] | a[4] & a[5])


BY_EXTENT: dict[float, Concept] = {
    0.125: lambda a: a[0] & a[1] & a[2],
    0.25: lambda a: a[0] & a[2],
    0.375: lambda a: a[2] & a[3],
    0.5: lambda a: a[2],
}
"""Each differs from `first_concept` on this share of the objects."""


def drift(seed: int, to: Concept, size: int, duration: int = 0, irrelevant: int = 0) -> Trial:
    """The first concept gives way to another, with a chance that rises linearly over `duration`.

    The tests are the 64 combinations of the relevant attributes, with the others at random. They
    are scored by the concept that held for the latest example.
    """
    relevant, chance, padding = np.random.default_rng(seed).spawn(3)
    objects = (np.arange(2**RELEVANT) >> np.arange(RELEVANT)[:, None]) & 1 == 1
    shown = relevant.integers(2**RELEVANT, size=size)
    moved = chance.random(size) * duration <= np.arange(size) - DRIFT_START
    truth = np.where(moved[:, None], to(objects), first_concept(objects))
    examples, tests = (
        np.hstack([rows, padding.integers(2, size=(len(rows), irrelevant))]).astype(np.float64)
        for rows in (objects.T[shown], objects.T)
    )
    return Trial(examples, truth[np.arange(size), shown], tests, truth)


def examples_to_recover(accuracy: F64x2, start: int) -> F64:
    """For each run, the examples from `start` until accuracy is back; if never, all the rest."""
    back = accuracy[:, start:] >= RECOVERED
    return np.asarray(np.where(back.any(axis=1), back.argmax(axis=1) + 1, back.shape[1]), float)


def _settled(accuracy: F64x2) -> F64:
    return np.asarray(accuracy[:, -SETTLED:].mean(axis=1))


def drift_speed(runs: int = 100, seed: int = 0) -> Result:
    """FLORA under gradual drift that takes 50, 100 or 200 examples."""
    claims, charts, figures = [], [], dict[str, Estimate]()
    for duration in (50, 100, 200):
        trials = [drift(seed + run, second_concept, 500, duration) for run in range(runs)]
        results = compare(LEARNERS, trials)
        ends = {name: Estimate.of(_settled(accuracy)) for name, accuracy in results.items()}
        figures |= {f"{name} after a drift of {duration}": end for name, end in ends.items()}
        claims.append(
            Claim(
                f"The learners follow a drift that takes {duration} examples (our bar: 95%)",
                ", ".join(f"{name} ends at {end}%" for name, end in ends.items()),
                all(end.mean >= RECOVERED for end in ends.values()),
            )
        )
        changes = DRIFT_START, DRIFT_START + duration
        charts.append(Chart(f"Over {duration} examples", mean_curves(results), changes=changes))
    return Result(
        "Speed of drift",
        f"Six booleans; (a1 and a2) gives way to (a3 and a4) or (a5 and a6); {runs} runs.",
        claims,
        charts,
        figures,
    )


def drift_extent(runs: int = 100, seed: int = 0) -> Result:
    """How long FLORA takes to recover from a small change, and from a large one."""
    results = {
        extent: compare(LEARNERS, [drift(seed + run, concept, 300) for run in range(runs)])
        for extent, concept in BY_EXTENT.items()
    }
    claims, charts, figures = [], [], dict[str, Estimate]()
    for name in LEARNERS:
        times = [examples_to_recover(result[name], DRIFT_START) for result in results.values()]
        means = [Estimate.of(time) for time in times]
        figures |= {f"{name} at extent {e}": m for e, m in zip(BY_EXTENT, means, strict=True)}
        gaps = [Estimate.of(slow - fast) for slow, fast in pairwise(times)]
        claims.append(
            Claim(
                f"{name} recovers soonest from the largest change, and latest from the smallest",
                f"{', '.join(map(str, means))} examples, from the smallest to the largest",
                min(means) == means[-1]
                and max(means) == means[0]
                and gaps[0].clearly_above()
                and gaps[-1].clearly_above(),
            )
        )
        curves = mean_curves({f"extent {e}": result[name] for e, result in results.items()})
        charts.append(Chart(name, curves, changes=[DRIFT_START]))
    return Result(
        "Extent of drift",
        "Six booleans; (a1 and a2) is replaced by a concept that differs on 12.5, 25, 37.5 or 50% "
        f"of the objects. Recovery is the first return to {RECOVERED}%; {runs} runs.",
        claims,
        charts,
        figures,
    )


def irrelevant_attributes(runs: int = 100, seed: int = 0) -> Result:
    """The same drift with and without four attributes that mean nothing."""
    plain, padded = (
        compare(
            LEARNERS, [drift(seed + run, second_concept, 500, 50, extra) for run in range(runs)]
        )
        for extra in (0, 4)
    )
    claims, figures = [], dict[str, Estimate]()
    for name in LEARNERS:
        end = Estimate.of(_settled(padded[name]))
        cost = Estimate.of((plain[name] - padded[name]).mean(axis=1))
        figures |= {f"{name} at the end": end, f"cost to {name}": cost}
        claims.append(
            Claim(
                f"{name} still learns the new concept (our bar: 95%)",
                f"it ends at {end}%; the four attributes cost it {cost} points over the run",
                end.mean >= RECOVERED,
            )
        )
    changes = DRIFT_START, DRIFT_START + 50
    return Result(
        "Irrelevant attributes",
        f"The drift of 50 examples from the speed experiment, with ten attributes; {runs} runs.",
        claims,
        [
            Chart("Six attributes", mean_curves(plain), changes=changes),
            Chart("Ten attributes", mean_curves(padded), changes=changes),
        ],
        figures,
    )


EXPERIMENTS = {"speed": drift_speed, "extent": drift_extent, "irrelevant": irrelevant_attributes}
