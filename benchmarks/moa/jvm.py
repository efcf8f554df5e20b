"""MOA in a JVM of its own. MOA is under the GPL, so it is fetched, never shipped."""

import subprocess
from pathlib import Path

import numpy as np

from benchmarks.timing import Run, accuracy, median_run

HERE = Path(__file__).parent
JARS = HERE.parents[1] / ".cache" / "moa-2024.07.0"
LEARNERS = {
    "MOA Hoeffding tree": "trees.HoeffdingTree",
    "MOA adaptive tree": "trees.HoeffdingAdaptiveTree",
    "MOA forest of 10": "meta.AdaptiveRandomForest -s 10",
    "MOA accuracy-updated ensemble": "meta.AccuracyUpdatedEnsemble",
    "MOA SAM-kNN": "lazy.SAMkNN",
}


class Moa:
    def __init__(self, folder, warm_up):
        """Each learner runs for `warm_up` CPU-seconds before it is first timed."""
        if not JARS.is_dir():
            draft = JARS.with_name("moa-download")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={draft}"]
            subprocess.run(["mvn", "-B", "-q", "-f", HERE / "pom.xml", *goal], check=True)
            draft.rename(JARS)
        java = ["java", "-Xms2g", "-Xmx6g", "-XX:+UseSerialGC", "-Xbatch", "-cp", f"{JARS}/*"]
        self.process = subprocess.Popen(
            [*java, HERE / "Runner.java"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.folder, self.warm_up, self.warm, self.files = folder, warm_up, set(), {}

    def close(self):
        self.process.kill()
        self.process.wait()

    def measure(self, learner, stream, delay=0, repeats=5, patience=1.0):
        # The JIT compiles for the branches that it has seen, so each stream gets a short warm-up.
        left, rows = self.warm_up / (10 if learner in self.warm else 1), 250
        while left > 0:
            rows = min(2 * rows, len(stream))
            left -= rows / self._run(learner, stream, delay, rows).rate
        self.warm.add(learner)
        return median_run(lambda: self._run(learner, stream, delay, len(stream)), repeats, patience)

    def _run(self, learner, stream, delay, rows):
        request = (self._file(stream), LEARNERS[learner], delay, rows)
        print(*request, sep="\t", file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(f"{learner} failed on {stream.name}; Java's message is above.")
        right, seconds = map(float, answer.split())
        return Run(rows / seconds, accuracy(right, rows, delay))

    def _file(self, stream):
        if stream not in self.files:
            schema, table, y = stream.encoded
            categories = [len(feature.categories) for feature in schema.features]
            header = [len(categories) + 1, *categories, len(schema.classes)]
            self.files[stream] = self.folder / f"moa-{len(self.files)}.bin"
            cells = np.concatenate([header, np.column_stack([table.x, y]).ravel()])
            cells.astype("<f8").tofile(self.files[stream])
        return self.files[stream]
