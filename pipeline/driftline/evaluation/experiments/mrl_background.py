"""Lazarescu's surveillance experiment, on generated frames: track the background's lighting."""

from typing import NamedTuple

import numpy as np

from driftline.drift.tracker import MrlTracker, Verdict
from driftline.evaluation.experiments.result import (
    SIGNIFICANT_ERRORS,
    Chart,
    Claim,
    Estimate,
    Result,
)
from driftline.kernels.arrays import F64, I64, F64x2

FRAMES, PIXELS = 300, 192
CHANGES = (60, 120, 180, 240)
LIGHTING = (1.0, 0.6, 1.3, 0.8, 1.1)
SENSOR_NOISE = 0.02
FLICKERS = 10
WINDOWS = (1, 8, 32)
"""The moving averages to compare with: the frame itself, and the tracker's two window sizes."""
PROMPT = 8


class Video(NamedTuple):
    frames: F64x2
    background: F64x2


def video(seed: int) -> Video:
    """A still scene, whose lighting changes four times and flickers for one to three frames."""
    rng = np.random.default_rng(seed)
    scene = rng.uniform(0.5, 1.5, PIXELS)
    lighting = np.repeat(LIGHTING, np.diff([0, *CHANGES, FRAMES]))
    flicker = np.ones(FRAMES)
    for start in rng.integers(1, FRAMES, FLICKERS):
        flicker[start : start + rng.integers(1, 4)] = rng.choice([0.5, 1.5]) + rng.normal(0, 0.1)
    noise = rng.normal(0, SENSOR_NOISE, (FRAMES, PIXELS))
    return Video(np.outer(lighting * flicker, scene) + noise, np.outer(lighting, scene))


def _track(frames: F64x2) -> tuple[F64x2, I64]:
    """The tracker's background after each frame, and the frames where it saw permanent drift."""
    tracker, concepts, permanent = MrlTracker(tolerance=2 * SENSOR_NOISE), [], []
    for frame in frames:
        permanent.append(tracker.update(frame) == Verdict.PERMANENT)
        concepts.append(tracker.concept)
    return np.array(concepts), np.flatnonzero(permanent)


def _moving_average(frames: F64x2, window: int) -> F64x2:
    sums = np.vstack([np.zeros(PIXELS), frames.cumsum(axis=0)])
    stops = np.arange(1, FRAMES + 1)
    starts = np.maximum(stops - window, 0)
    return np.asarray((sums[stops] - sums[starts]) / (stops - starts)[:, None])


def _error(estimate: F64x2, background: F64x2) -> float:
    """The mean absolute error of a pixel, in percent of the mean luminance."""
    return float(100 * np.abs(estimate - background).mean() / background.mean())


def _delays(alarms: I64) -> F64:
    """For each change, the frames up to the next alarm, both included."""
    following = np.append(alarms, FRAMES)[np.searchsorted(alarms, CHANGES)]
    return np.asarray(following - CHANGES + 1, np.float64)


def _chart(seed: int) -> Chart:
    frames, background = video(seed)
    curves = {"Frame": frames, "True background": background, "MRL": _track(frames)[0]}
    means = {name: pixels.mean(axis=1) for name, pixels in curves.items()}
    return Chart("The first run", means, changes=CHANGES, x_title="Frame", y_title="Luminance")


def background_frame(runs: int = 100, seed: int = 0) -> Result:
    """MRL's tracker on a camera's background, through four lighting changes and flicker."""
    errors, averaged, delays, false_alarms = [], [], [], []
    for run in range(runs):
        frames, background = video(seed + run)
        concepts, alarms = _track(frames)
        errors.append(_error(concepts, background))
        averaged.append([_error(_moving_average(frames, size), background) for size in WINDOWS])
        delays.append(_delays(alarms).mean())
        false_alarms.append(len(alarms) - (_delays(alarms) < CHANGES[0]).sum())
    best = int(np.mean(averaged, axis=0).argmin())
    error, delay, false = Estimate.of(errors), Estimate.of(delays), Estimate.of(false_alarms)
    lead = Estimate.of(np.array(averaged)[:, best] - errors)
    claims = [
        Claim(
            "The background is tracked accurately (our bar: better than any moving average tried)",
            f"a pixel is off by {error}%, which is {lead} points less than with the best moving "
            f"average (window {WINDOWS[best]})",
            lead.clearly_above(),
        ),
        Claim(
            f"There is little delay after a change (our bar: {PROMPT} frames, the small window)",
            f"{delay} frames",
            delay.mean <= PROMPT,
        ),
        Claim(
            "Flicker is not taken for a change (our bar: under one time in ten)",
            f"{false} false changes in a run, which has {FLICKERS} flickers",
            false.mean + SIGNIFICANT_ERRORS * false.error < FLICKERS / 10,
        ),
    ]
    method = (
        f"{FRAMES} generated frames of {PIXELS} pixels, with sensor noise, four lighting changes "
        f"and {FLICKERS} flickers of one to three frames; {runs} runs."
    )
    figures = {"error": error, "lead": lead, "delay": delay, "false changes": false}
    return Result("Tracking a background frame", method, claims, [_chart(seed)], figures)


EXPERIMENTS = {"mrl-background": background_frame}
