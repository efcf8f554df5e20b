"""Lazarescu's comparisons of MRL with FLORA. MRL runs with its defaults."""

from collections.abc import Sequence

from driftline.evaluation.experiments.flora_stagger import compare
from driftline.evaluation.experiments.protocol import (
    accuracies,
    by_stage,
    mean_curves,
    stage_changes,
    stagger,
)
from driftline.evaluation.experiments.result import Chart, Claim, Estimate, Result
from driftline.kernels.arrays import F64, F64x2
from driftline.learners.mrl.learner import Mrl

RIVALS = ("FLORA2", "FLORA3", "FLORA4")
NOISES = {"clean": 0.0, "20% noise": 0.2}
ADAPTING = 20
"""Speed of adaptation is the mean accuracy over this many examples after a change."""


def _results(runs: int, seed: int, order: Sequence[int], noise: float) -> dict[str, F64x2]:
    trials = [stagger(seed + run, order, noise) for run in range(runs)]
    return {"MRL": accuracies(lambda _: Mrl(), trials)} | compare(RIVALS, trials)


def _adapting(accuracy: F64x2, stages: Sequence[int]) -> F64:
    means: F64 = by_stage(accuracy)[:, stages, :ADAPTING].mean(axis=(1, 2))
    return means


def _against_best_flora(paper: str, scores: dict[str, F64]) -> tuple[Claim, Estimate]:
    rival = max(RIVALS, key=lambda name: scores[name].mean())
    lead = Estimate.of(scores["MRL"] - scores[rival])
    measured = (
        f"{scores['MRL'].mean():.1f}% against {scores[rival].mean():.1f}% for {rival}, the best "
        f"FLORA: a lead of {lead} points"
    )
    return Claim(paper, measured, lead.clearly_above()), lead


def against_flora(runs: int = 100, seed: int = 0) -> Result:
    """MRL against FLORA on STAGGER, clean and at 20% noise."""
    claims, charts, figures = [], [], {}
    for case, noise in NOISES.items():
        results = _results(runs, seed, (0, 1, 2), noise)
        faster, figures[f"lead while adapting, {case}"] = _against_best_flora(
            f"MRL adapts faster than FLORA ({case})",
            {name: _adapting(accuracy, (1, 2)) for name, accuracy in results.items()},
        )
        better, figures[f"lead overall, {case}"] = _against_best_flora(
            f"MRL is more accurate than FLORA over the whole run ({case})",
            {name: accuracy.mean(axis=1) for name, accuracy in results.items()},
        )
        claims += [faster, better]
        charts.append(Chart(case.capitalize(), mean_curves(results), changes=stage_changes(3)))
    method = (
        f"STAGGER, scored on all 27 objects; {runs} runs. Adaptation is the mean accuracy over "
        f"the {ADAPTING} examples after each change."
    )
    return Result("MRL against FLORA", method, claims, charts, figures)


def recurring_concepts(runs: int = 100, seed: int = 0) -> Result:
    """MRL against FLORA when two STAGGER concepts come back, clean and at 20% noise."""
    claims, charts, figures = [], [], {}
    for case, noise in NOISES.items():
        results = _results(runs, seed, (0, 1, 0, 1), noise)
        gain = Estimate.of(_adapting(results["MRL"], [3]) - _adapting(results["MRL"], [1]))
        figures[f"gain the second time, {case}"] = gain
        better, figures[f"lead on the repeats, {case}"] = _against_best_flora(
            f"MRL is more accurate than FLORA on the repeated concepts ({case})",
            {name: by_stage(curves)[:, 2:].mean(axis=(1, 2)) for name, curves in results.items()},
        )
        faster = Claim(
            f"MRL adapts faster to a concept that it has met before ({case})",
            f"{gain} points better over the {ADAPTING} examples after the second change from "
            "concept 1 to 2 than after the first",
            gain.clearly_above(),
        )
        claims += [faster, better]
        charts.append(Chart(case.capitalize(), mean_curves(results), changes=stage_changes(4)))
    method = f"STAGGER's concepts in the order 1-2-1-2, scored on all 27 objects; {runs} runs."
    return Result("MRL on recurring concepts", method, claims, charts, figures)


EXPERIMENTS = {"mrl-stagger": against_flora, "mrl-recurring": recurring_concepts}
