"""Widmer and Kubat's experiments on the STAGGER concepts."""

from collections.abc import Sequence

import numpy as np

from driftline.evaluation.experiments.protocol import (
    STAGE,
    MakeLearner,
    Trial,
    accuracies,
    by_stage,
    mean_curves,
    stage_changes,
    stagger,
)
from driftline.evaluation.experiments.result import Chart, Claim, Estimate, Result
from driftline.kernels.arrays import F64x2
from driftline.learners import Flora, Flora2, Flora3, Flora4
from driftline.learners.instances.ib3 import Ib3

SETTLED = 10
"""A learner's settled accuracy is taken over this many examples at the end of each stage."""

PUBLISHED: dict[str, MakeLearner] = {
    "FLORA, window 40": lambda _: Flora(preset="paper", window=STAGE, rules=64),
    "FLORA2": lambda _: Flora2(preset="paper", window=192, rules=64),
    "FLORA3": lambda _: Flora3(preset="paper", window=192, rules=64),
    "FLORA4": lambda _: Flora4(preset="paper", window=192, rules=64),
    "IB3": lambda run: Ib3(frequency_limit=1.0, seed=run),
}


def compare(names: Sequence[str], trials: Sequence[Trial]) -> dict[str, F64x2]:
    return {name: accuracies(PUBLISHED[name], trials) for name in names}


def clean_stagger(runs: int = 100, seed: int = 0) -> Result:
    """FLORA2 follows the three STAGGER concepts."""
    trials = [stagger(seed + run) for run in range(runs)]
    results = compare(["FLORA2", "FLORA, window 40", "FLORA4"], trials)
    ends = [Estimate.of(end) for end in by_stage(results["FLORA2"])[:, :, -1].T]
    lead = Estimate.of((results["FLORA2"] - results["FLORA, window 40"])[:, STAGE:].mean(axis=1))
    claims = [
        Claim(
            "FLORA2 regains its accuracy after each change (our bar: 95%)",
            f"it ends the stages at {', '.join(map(str, ends))}%",
            all(end.mean >= 95 for end in ends),
        ),
        Claim(
            "A window that adjusts itself recovers faster than a fixed one",
            f"after the first change FLORA2 leads a fixed window of 40 by {lead} points",
            lead.clearly_above(),
        ),
    ]
    figures = {f"FLORA2 at the end of stage {i}": end for i, end in enumerate(ends, 1)}
    return Result(
        "FLORA on STAGGER",
        f"Three concepts of 40 examples each, scored on all 27 objects; {runs} runs.",
        claims,
        [Chart("STAGGER", mean_curves(results), changes=stage_changes(3))],
        figures | {"lead over a fixed window": lead},
    )


def recurring_contexts(runs: int = 100, seed: int = 0) -> Result:
    """FLORA3 against FLORA2 when the STAGGER concepts come round three times."""
    trials = [stagger(seed + run, order=(0, 1, 2) * 3) for run in range(runs)]
    results = compare(["FLORA2", "FLORA3"], trials)
    leads = by_stage(results["FLORA3"] - results["FLORA2"]).mean(axis=2)
    first = Estimate.of(leads[:, :3].mean(axis=1))
    recurrences = [Estimate.of(lead) for lead in leads[:, 3:].T]
    faster = sum(lead.clearly_above() for lead in recurrences)
    claims = [
        Claim(
            "The two learn alike while the concepts are new (our bar: within one point)",
            f"FLORA3 leads by {first} points in the first cycle",
            abs(first.mean) < 1,
        ),
        Claim(
            "FLORA3 readjusts faster in four of the six recurrences",
            f"in {faster} of six; it leads by {', '.join(map(str, recurrences))} points",
            faster >= 4,
        ),
    ]
    figures = {f"lead in recurrence {i}": lead for i, lead in enumerate(recurrences, 1)}
    return Result(
        "Recurring contexts",
        f"STAGGER's concepts in the order 1-2-3, three times; {runs} runs. A lead is the mean "
        "difference in accuracy over a stage.",
        claims,
        [Chart("Recurring contexts", mean_curves(results), changes=stage_changes(9))],
        {"lead in the first cycle": first} | figures,
    )


def noise(runs: int = 100, seed: int = 0) -> Result:
    """FLORA4 against FLORA2, FLORA3 and IB3 at 10, 20 and 40% class noise."""
    claims, charts, figures = [], [], dict[str, Estimate]()
    for level in (10, 20, 40):
        trials = [stagger(seed + run, noise=level / 100) for run in range(runs)]
        results = compare(["FLORA2", "FLORA3", "FLORA4", "IB3"], trials)
        settled = {
            name: by_stage(accuracy)[:, :, -SETTLED:].mean(axis=(1, 2))
            for name, accuracy in results.items()
        }
        leads = {
            rival: Estimate.of(settled["FLORA4"] - settled[rival])
            for rival in ("FLORA2", "FLORA3", "IB3")
        }
        figures |= {f"lead over {rival} at {level}%": lead for rival, lead in leads.items()}
        claims += [
            Claim(
                f"At {level}% noise FLORA4 beats FLORA2 and FLORA3",
                f"it settles at {np.mean(settled['FLORA4']):.1f}%, ahead by {leads['FLORA2']} "
                f"and {leads['FLORA3']} points",
                leads["FLORA2"].clearly_above() and leads["FLORA3"].clearly_above(),
            ),
            Claim(
                f"At {level}% noise FLORA4 recovers faster than IB3",
                f"ahead by {leads['IB3']} points",
                leads["IB3"].clearly_above(),
            ),
        ]
        charts.append(Chart(f"{level}% noise", mean_curves(results), changes=stage_changes(3)))
    return Result(
        "Class noise",
        f"STAGGER with a share of the labels replaced by coin tosses; {runs} runs. Accuracy is on "
        f"the 27 clean objects, over the last {SETTLED} examples of each stage.",
        claims,
        charts,
        figures,
    )


EXPERIMENTS = {"stagger": clean_stagger, "recurring": recurring_contexts, "noise": noise}
