"""`driftline`, with hooks through which a test makes a worker fail at a chosen moment.

    python rigged.py [SABOTAGE...] run CONFIG

The worker reads slowly, and snapshots often and in many pieces, so that every moment comes round.
Writing `MOMENT SIGNAL` to the file `trap-PID` makes it send itself that signal at that moment.
A sabotage breaks a guarantee on purpose, to show that the checks notice.
"""

import faulthandler
import os
import signal
import sys
import time
from pathlib import Path

from confluent_kafka import Producer

from driftline.cli.main import main
from driftline.engine.join.index import HELD
from driftline.engine.join.waiting import WaitingEvents
from driftline.engine.models import Models
from driftline.streaming import inputs, intake, session, slot, stored
from driftline.streaming.transactions import Transactions

TRAP = Path(f"trap-{os.getpid()}")
RECORDS_PER_CYCLE = 250


def reach(moment, before=lambda: None):
    words = TRAP.read_text().split() if TRAP.exists() else []
    if words[:1] == [moment]:
        before()
        TRAP.unlink()
        os.kill(os.getpid(), signal.Signals[words[1]])


def wrap(owner, name):
    original = getattr(owner, name)
    return lambda new: setattr(owner, name, lambda *given: new(original, *given))


@wrap(Transactions, "_retry")
def around_the_commit(persist, out, call, *given):
    if call.__name__ == "send_offsets_to_transaction":
        reach("before-offsets")
    if call.__name__ == "commit_transaction":
        reach("before-commit")
    persist(out, call, *given)
    if call.__name__ == "commit_transaction":
        reach("after-commit")


@wrap(Transactions, "send_many")
def while_producing(send, out, role, values, keys, number):
    send(out, role, values, keys, number)
    if role == "predictions":
        reach("predicting", out._flush)
    elif role == "state" and keys[0].endswith("#1"):
        reach("snapshot", out._flush)


@wrap(session.Session, "_read_state")
def while_restoring(read, *given):
    for record in read(*given):
        reach("restore")
        yield record


@wrap(intake.Intake, "read")
def slowly(read, *given):
    time.sleep(0.1)
    read(*given)


def outside_the_transaction(wanted):
    """Send the wanted records at once, with a plain producer."""
    producers = []

    @wrap(Transactions, "send_many")
    def leak(send, out, role, values, keys, number):
        if not wanted(role, keys):
            return send(out, role, values, keys, number)
        producers[:] = producers or [Producer(out._config.kafka | {"log_level": 0})]
        for value, key in zip(values, keys, strict=True):
            producers[0].produce(
                out._config.topic(role), value, key, number % out._partitions[role]
            )
        out.counts.produced[role] += len(values)
        return producers[0].flush()


def commit_offsets_apart():
    outside_the_transaction(lambda _, keys: keys == ["progress"])
    # A restore would see that the progress does not fit the snapshot, and refuse to lose anything.
    slot.Slot.snapshot_due = lambda *_: False


def forget_models():
    @wrap(Models, "_read")
    def lose(read, *given):
        if stored := read(*given):
            stored.learners = []
        return stored


def forget_waiting_labels():
    @wrap(WaitingEvents, "_restore")
    def lose(restore, waiting, task, old):
        restore(waiting, task, old)
        held = waiting._index.statuses == HELD
        waiting._index.labels[held] = task.label(False)


def forget_counts():
    @wrap(slot, "open_progress")
    def lose(read, *given):
        progress = read(*given)
        progress.totals.skipped.clear()
        return progress


SABOTAGE = {
    "offsets-outside": commit_offsets_apart,
    "predictions-outside": lambda: outside_the_transaction(lambda role, _: role == "predictions"),
    "forget-models": forget_models,
    "forget-waiting-labels": forget_waiting_labels,
    "forget-counts": forget_counts,
}

if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    intake._PASS_RECORDS, inputs.READ_RECORDS = RECORDS_PER_CYCLE, 4 * RECORDS_PER_CYCLE
    stored.RECORD_BYTES = 4096
    while sys.argv[1] in SABOTAGE:
        SABOTAGE[sys.argv.pop(1)]()
    main()
