"""`backtest` without a config on real business events, beside what a team would build instead."""

import subprocess
import time
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from benchmarks.page import percent, rate, table, times, verdict
from benchmarks.peers.environment import ROOT, command
from benchmarks.timing import Run, median_run
from driftline.evaluation.backtest.job import Job

SMALLEST_SCORE = 1e-6
"""`--predictions` has six decimals, so both sides' scores are kept this far from 0 and 1."""


class Case(NamedTuple):
    name: str
    delay: int
    peer: str
    told: dict
    """What only the peer is told of the stream."""


def _lightgbm(name, delay, entities, amount=None):
    return Case(name, delay, "with_lightgbm", {"entities": entities, "amount": amount})


TABULAR = (
    _lightgbm("fraud_simulated", 67_000, ["CUSTOMER_ID", "TERMINAL_ID"], "TX_AMOUNT"),
    _lightgbm("flights_late", 300, ["carrier", "flight", "tailnum", "origin", "dest"]),
    _lightgbm("hotel_cancellations", 10_000, ["agent", "company"], "adr"),
)
TEXT = Case("banking77", 100, "with_vowpal_wabbit", {})


class Side(NamedTuple):
    second_half: np.ndarray
    """Scores of the positive class, or predicted classes."""
    rate: float


class Contest:
    """One file, which both sides read for themselves."""

    def __init__(self, bench, case):
        self.bench, self.case = bench, case
        self.path, self.delay = bench.data / f"{case.name}.csv.gz", case.delay
        frame = pd.read_csv(self.path, dtype=str, keep_default_na=False)
        self.rows = bench.rows(len(frame))
        if self.rows < len(frame):
            self.path = bench.folder / self.path.name
            self.delay = case.delay * self.rows // len(frame)
            frame.head(self.rows).to_csv(self.path, index=False)
        self.labels = frame["label"].to_numpy(str)[self.rows // 2 : self.rows]

    def ours(self, column):
        """The run that writes the predictions also loads the kernels, and is not timed."""
        out = self.bench.folder / "predictions.csv"
        Job(file=self.path, label_delay=self.delay, predictions=out).run()

        def run():
            start = time.process_time()
            Job(file=self.path, label_delay=self.delay).run()
            return Run(self.rows / (time.process_time() - start))

        answers = pd.read_csv(out)[column].to_numpy()[self.rows // 2 :]
        return Side(answers, self._rate(run))

    def theirs(self):
        out = self.bench.folder / "peer.npy"
        peer = command(self.case.peer, path=self.path, delay=self.delay, out=out, **self.case.told)
        speed = self._rate(lambda: Run(self.rows / float(subprocess.check_output(peer, cwd=ROOT))))
        return Side(np.load(out), speed)

    def _rate(self, run):
        return median_run(run, self.bench.repeats, patience=10).rate


def measures(labels, scores):
    """Log loss, ROC AUC and average precision. A null counts as a score of a half."""
    truth = labels == "1"
    scores = np.clip(np.nan_to_num(scores, nan=0.5), SMALLEST_SCORE, 1 - SMALLEST_SCORE)
    loss = log_loss(truth, scores, labels=[False, True])
    return loss, roc_auc_score(truth, scores), average_precision_score(truth, scores)


def business(bench):
    """Three business streams, beside LightGBM with hand-made history features."""
    quality, speed, losses, gains = [], [], [], []
    for case in TABULAR:
        contest = Contest(bench, case)
        ours, theirs = contest.ours("score"), contest.theirs()
        a, b = (measures(contest.labels, side.second_half) for side in (ours, theirs))
        losses.append(a[0] / b[0])
        gains.append(ours.rate / theirs.rate)
        loss = f"{a[0]:.4f}", f"{b[0]:.4f}", f"{losses[-1]:.3f}", verdict("1", losses[-1] <= 1)
        ranking = (f"{side[measure]:.3f}" for measure in (1, 2) for side in (a, b))
        quality.append([f"`{case.name}`", *loss, *ranking])
        speed.append([f"`{case.name}`", rate(ours.rate), rate(theirs.rate), times(gains[-1]), ""])
    loss, gain = geometric_mean(losses), geometric_mean(gains)
    quality.append(
        ["Geometric mean", "", "", f"{loss:.3f}", verdict("0.97", loss <= 0.97), *[""] * 4]
    )
    speed.append(["Geometric mean", "", "", times(gain), verdict("10x", gain >= 10)])
    header = ["Second half", "Log loss", "LightGBM's", "Ratio", "At most"]
    header += ["ROC AUC", "LightGBM's", "Average precision", "LightGBM's"]
    return [
        table(header, quality),
        table(["Rows a CPU-second", "Driftline", "LightGBM", "Ratio", "Target"], speed),
    ]


def text(bench):
    """Free text in 77 classes, beside Vowpal Wabbit."""
    contest = Contest(bench, TEXT)
    ours, theirs = contest.ours("auto"), contest.theirs()
    a, b = (np.mean(side.second_half == contest.labels) for side in (ours, theirs))
    speed = rate(ours.rate), rate(theirs.rate), times(ours.rate / theirs.rate)
    rows = [
        ["Second-half accuracy, %", percent(a), percent(b), f"{a / b:.3f}", verdict("1", a >= b)],
        ["Rows a CPU-second", *speed, ""],
    ]
    return [table([f"`{TEXT.name}`", "Driftline", "Vowpal Wabbit", "Ratio", "At least"], rows)]
