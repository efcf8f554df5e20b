"""One run of the benchmarks: its sizes, its contestants, and what they have scored so far."""

import json
from functools import cached_property

from benchmarks import ours, streams
from benchmarks.moa.jvm import LEARNERS, Moa
from benchmarks.peers.environment import ask_river

RIVER_TREE = "River adaptive tree"


class Bench:
    def __init__(self, data, folder, quick, cleanup, scale=1):
        self.data, self.folder, self.quick, self.cleanup = data, folder, quick, cleanup
        self.scale, self.repeats = scale, 1 if quick or scale < 1 else 5
        self._runs = {}

    def rows(self, full):
        """A quick run only shows that the benchmarks work."""
        if self.quick:
            return min(max(full // 100, 300), 20_000)
        return min(max(int(full * self.scale), 300), full)

    @cached_property
    def real(self):
        return [stream.head(self.rows(len(stream))) for stream in streams.real(self.data)]

    @cached_property
    def moa(self):
        moa = Moa(self.folder, warm_up=0.05 if self.quick else 2.0)
        self.cleanup.callback(moa.close)
        return moa

    def run(self, contestant, stream, delay=0, patience=3.0):
        """The rate and accuracy of a learner type or a peer, measured once for all tables."""
        key = contestant, stream, delay
        if key not in self._runs:
            self._runs[key] = self._measure(*key, patience)
        return self._runs[key]

    def _measure(self, contestant, stream, delay, patience):
        if contestant in LEARNERS:
            return self.moa.measure(contestant, stream, delay, self.repeats, patience)
        if contestant != RIVER_TREE:
            return ours.measure(contestant, stream, delay, self.repeats, patience)
        path = self.folder / "river.json"
        path.write_text(json.dumps(stream.dicts()))
        timing = {"repeats": self.repeats, "patience": patience}
        return ask_river(task="learn", path=path, nominal=stream.nominal, delay=delay, **timing)
