"""Measure a worker under sustained load, and write the tables into docs/benchmarks.md."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import msgspec
import psutil

from benchmarks.entities import entities
from benchmarks.page import PAGE, rate, table, times, verdict, with_section
from benchmarks.rig import KEYS, PART, START, megabytes, rig
from tests.kafka.broker import broker
from tests.kafka.topics import eventually
from tests.streaming.pipelines import latest_reports

SESSION_SECONDS = 10


def soak(brokers, folder, scale):
    """Memory over a long run, and then the takeover of the model that it trained."""
    tenth = int(2_000_000 * scale)
    with rig(brokers, folder) as one:
        worker, sizes = one.pipeline.start().wait_ready(), []
        for _ in range(10):
            one.send(tenth)
            samples = []
            while one.done() < one.sent or not samples:
                samples.append(megabytes(worker))
            sizes.append(median(samples))
        takeover = _takeover(one, worker)
    grown = sizes[-1] / sizes[0] - 1
    limit = SESSION_SECONDS + 5
    return table(
        ["One model", "Measured", "Target"],
        [
            [f"Resident memory after {tenth:,} events", f"{sizes[0]:.0f} MB", ""],
            [
                f"After {10 * tenth:,}",
                f"{sizes[-1]:.0f} MB ({grown:+.1%})",
                verdict("within 10%", abs(grown) <= 0.1),
            ],
            [
                "Then, from `kill -9` under load to a standby's first prediction",
                f"{takeover:.1f} s",
                verdict(f"{limit} s", takeover <= limit),
            ],
        ],
    )


def _takeover(one, first):
    workers = [first, one.pipeline.start().wait_ready()]
    eventually(lambda: all(len(worker.slots()) == 6 for worker in workers))
    owner = next(worker for worker in workers if 0 in worker.slots())
    predictions = one.pipeline.reader("predictions")
    predictions.skip_to_end()
    one.backlog([owner], 2 * PART)
    eventually(lambda: len(predictions.poll(0.01)) > PART // 2, every=0)
    owner.kill()
    killed = time.time()
    eventually(lambda: predictions.poll(0.01)[-1].timestamp()[1] / 1000 > killed, every=0)
    return time.time() - killed


def state(brokers, folder, scale):
    """Millions of waiting events and thousands of models, beside the plain case."""
    size, waiting = int(2_000_000 * scale), int(5_000_000 * scale)

    def warm(one, events):
        worker = one.pipeline.start().wait_ready()
        one.send(events)
        one.wait()
        return worker

    with rig(brokers, folder) as one:
        worker = warm(one, PART)
        plain = one.events_per_cpu_second(worker, size)
        cases = [("Plain", plain, megabytes(worker, "VmHWM"), "")]
    with rig(brokers, folder, labels={"label": "label", "time": "time"}) as one:
        worker = warm(one, waiting)

        def events_and_labels(count):
            chosen = one.random.permutation(waiting)[:count].tolist()
            for start in range(0, count, PART):
                now, part = START + one.sent, chosen[start : start + PART]
                labels = [{"id": i, "time": now, "label": i % 10 == 0} for i in part]
                one.produce(one.pipeline.labels, map(msgspec.json.encode, labels))
                one.send(len(part))

        def all_learned():
            eventually(lambda: one.done("labels") >= size, 1800)
            one.wait()

        speed = one.events_per_cpu_second(worker, size, events_and_labels, all_learned)
        peak = megabytes(worker, "VmHWM")
        what = f"{waiting:,} events wait; for each new one, a label comes for a random old one"
        cases.append((what, speed, peak, verdict("under 1 GB", peak < 1000)))
    with rig(brokers, folder, keys=KEYS) as one:
        worker = warm(one, PART)
        speed = one.events_per_cpu_second(worker, size)
        cases.append((f"{KEYS:,} keys in random order", speed, megabytes(worker, "VmHWM"), ""))
    rows = [
        [
            what,
            rate(speed),
            times(speed / plain),
            verdict("a third", 3 * speed > plain),
            f"{peak:,.0f} MB",
            fits,
        ]
        for what, speed, peak, fits in cases
    ]
    rows[0][3] = ""
    return table(
        ["Case", "Events a CPU-second", "Of plain", "Target", "Peak memory", "Target"], rows
    )


def sharing(brokers, folder, scale):
    """Two workers against one, on 12 partitions and 240 keys. The broker is on the same cores."""
    size, rows = PART * max(1, int(8 * scale)), []
    for count in (1, 2):
        with rig(brokers, folder, 12, keys=240) as one:
            workers = [one.pipeline.start() for _ in range(count)]
            eventually(lambda ws=workers: all(len(w.slots()) * len(ws) == 12 for w in ws), 240)
            one.send(PART)
            one.wait()
            processes = [psutil.Process(worker.process.pid) for worker in workers]
            before = [sum(process.cpu_times()[:2]) for process in processes]
            started = one.backlog(workers, size)
            one.wait()
            spent = [sum(p.cpu_times()[:2]) - b for p, b in zip(processes, before, strict=True)]
            ended = max(report["last_progress"] for report in latest_reports(one.metrics))
        shares = " and ".join(f"{part / sum(spent):.0%}" for part in spent)
        rows.append([count, rate(size / (ended - started)), rate(size / max(spent)), shares])
    header = [
        "Workers",
        "Events a second",
        "Per CPU-second of the busiest",
        "Shares of the CPU time",
    ]
    return table(header, rows)


def main():
    sections = {section.__name__: section for section in (soak, state, sharing, entities)}
    parser = argparse.ArgumentParser("python -m benchmarks.endurance", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument(
        "--scale", type=float, default=1, help="anything but 1 leaves the page alone"
    )
    arguments = parser.parse_args()
    for name in arguments.only:
        with broker() as brokers, tempfile.TemporaryDirectory() as folder:
            content = sections[name](brokers, Path(folder), arguments.scale)
        print(f"## {name}\n\n{content}\n", flush=True)
        if arguments.scale == 1:
            PAGE.write_text(with_section(PAGE.read_text(), name, content))


if __name__ == "__main__":
    main()
