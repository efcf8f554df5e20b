"""Vowpal Wabbit on words and word pairs. Its own driver reads the examples, with no Python loop."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from vowpalwabbit import Workspace

OPTIONS = "--loss_function logistic --ngram 2 -b 22 -l 2 --quiet"


def predictions(path, delay, folder):
    """Row i is shown without its label, and then row i - delay with it."""
    frame = pd.read_csv(path, engine="pyarrow")
    codes, classes = pd.factorize(frame["label"])
    words = frame["text"].str.lower().str.replace(r"[^a-z0-9']+", " ", regex=True).tolist()
    lines, asked = [], []
    for row, text in enumerate(words):
        asked.append(len(lines))
        lines.append(f"| {text}\n")
        if row >= delay:
            lines.append(f"{codes[row - delay] + 1} | {words[row - delay]}\n")
    examples, answers = folder / "examples.vw", folder / "answers.vw"
    examples.write_text("".join(lines))
    files = ["--data", str(examples), "--predictions", str(answers)]
    Workspace(arg_list=["--oaa", str(len(classes)), *OPTIONS.split(), *files]).finish()
    predicted = np.array(answers.read_text().split(), np.intp)[asked] - 1
    return np.array(classes.tolist())[predicted[len(frame) // 2 :]]


def main(out, **arguments):
    start = time.process_time()
    second_half = predictions(folder=Path(out).parent, **arguments)
    print(time.process_time() - start)
    np.save(out, second_half)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
