"""AO-DCS against the other ways to use the same experts, under class noise and abrupt drift."""

from collections.abc import Iterable

import numpy as np

from driftgen import stream
from driftline.evaluation.experiments.result import Chart, Claim, Estimate, Result
from driftline.kernels.arrays import F64, F64x2
from driftline.learners.aodcs.learner import AoDcs

RULES = {
    "AO-DCS": "attribute-oriented",
    "majority vote": "majority-vote",
    "the best single expert": "best-single",
    "local accuracy": "local-accuracy",
}
SCENARIOS = ("hyperplane", "agrawal")
ROWS, CHUNK, PERIOD, POINT = 10_000, 500, 2000, 100
NOISES = (0, 10, 20, 30)
DRIFT_NOISE = 10

# As in the paper, an expert is fitted once and never changes.
_ENSEMBLE = {"chunk_size": CHUNK, "experts": 9, "fits_per_chunk": 1, "leaf_memory": 1.0}
_METHOD = (
    f"{ROWS:,} rows in chunks of {CHUNK}, and the latest nine trees. Each row is predicted, then "
    f"learned; accuracy is on the clean labels, after the first {PERIOD:,} rows"
)


def _compare(scenario: str, drift: str, noise: int, seeds: Iterable[int]) -> dict[str, F64x2]:
    """For each rule, the accuracy by run and by `POINT` rows."""
    curves: dict[str, list[F64]] = {name: [] for name in RULES}
    for seed in seeds:
        rows = stream(scenario, seed=seed, noise=noise / 100, drift=drift, period=PERIOD).take(ROWS)
        for name, rule in RULES.items():
            learner = AoDcs.configured(_ENSEMBLE | {"selection": rule})
            predictions = learner.predict_learn_many(rows.columns, rows.labels.tolist())
            right = np.array(predictions) == rows.clean_labels
            curves[name].append(100 * right.reshape(-1, POINT).mean(axis=1))
    return {name: np.array(runs) for name, runs in curves.items()}


def _scores(curves: dict[str, F64x2]) -> dict[str, F64]:
    return {name: runs[:, PERIOD // POINT :].mean(axis=1) for name, runs in curves.items()}


def _claims(case: str, scores: dict[str, F64]) -> tuple[list[Claim], dict[str, Estimate]]:
    ours, claims, figures = scores["AO-DCS"], [], {}
    for rival in list(RULES)[1:]:
        lead = figures[f"lead over {rival}, {case}"] = Estimate.of(ours - scores[rival])
        measured = (
            f"{ours.mean():.1f}% against {scores[rival].mean():.1f}%: a lead of {lead} points"
        )
        claims.append(Claim(f"AO-DCS beats {rival} ({case})", measured, lead.clearly_above()))
    return claims, figures


def class_noise(runs: int = 20, seed: int = 0) -> Result:
    """AO-DCS against majority vote, the best single expert and local accuracy, as noise rises."""
    claims, charts, figures = [], [], {}
    for scenario in SCENARIOS:
        seeds = range(seed, seed + runs)
        levels = [_scores(_compare(scenario, "none", noise, seeds)) for noise in NOISES]
        new_claims, leads = _claims(f"{scenario}, {NOISES[-1]}% noise", levels[-1])
        claims += new_claims
        figures.update(leads)
        curves = {name: np.array([level[name].mean() for level in levels]) for name in RULES}
        x = np.array(NOISES, np.float64)
        charts.append(Chart(scenario.capitalize(), curves, x, x_title="Labels flipped, %"))
    method = f"One concept throughout. {_METHOD}; {runs} runs."
    return Result("AO-DCS under class noise", method, claims, charts, figures)


def abrupt_drift(runs: int = 20, seed: int = 0) -> Result:
    """AO-DCS against majority vote, the best single expert and local accuracy, under drift."""
    claims, charts, figures = [], [], {}
    x, changes = np.arange(POINT, ROWS + 1.0, POINT), range(PERIOD, ROWS, PERIOD)
    for scenario in SCENARIOS:
        curves = _compare(scenario, "abrupt", DRIFT_NOISE, range(seed, seed + runs))
        new_claims, leads = _claims(scenario, _scores(curves))
        claims += new_claims
        figures.update(leads)
        means = {name: accuracy.mean(axis=0) for name, accuracy in curves.items()}
        charts.append(Chart(scenario.capitalize(), means, x, changes))
    method = (
        f"A new concept every {PERIOD:,} rows, and {DRIFT_NOISE}% of the labels flipped. "
        f"{_METHOD}; {runs} runs."
    )
    return Result("AO-DCS under abrupt drift", method, claims, charts, figures)


EXPERIMENTS = {"aodcs-noise": class_noise, "aodcs-drift": abrupt_drift}
