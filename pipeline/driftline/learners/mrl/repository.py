"""The repository: past concepts, each with its instances, feature weights and rate of change."""

import numpy as np

from driftline.kernels.arrays import F64, I32, I64, F32x2, F32x3, F64x2, I32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmin, copy_into
from driftline.kernels.state import State, scratch
from driftline.learners.mrl.window import MrlWindow, grow_window, new_window, slot_at
from driftline.learners.parts.neighbours import holds
from driftline.learners.parts.tables import extended


class Repository(State):
    """One concept in each entry. A new one replaces the one that has been unused for longest."""

    cells: F32x3
    """Feature by entry by instance, the newest instance first."""
    labels: I32x2
    sizes: I32
    weights: F32x2
    relevance: F64x2
    rates: F64
    numbers: I64
    """The number of each entry's concept, from 1; zero for an empty entry."""
    left_at: I64
    concepts: int
    """How many have been numbered."""
    support: F64
    """While concepts are on trial, the evidence in nats that each is back; else minus infinity."""
    candidate: MrlWindow = scratch()
    """Holds the concept that is being tried."""


def new_repository(entries: int, capacity: int, k: int) -> Repository:
    candidate = new_window(capacity, k)
    candidate.recency = 0
    return Repository(
        labels=np.zeros((entries, capacity), np.int32),
        sizes=np.zeros(entries, np.int32),
        weights=np.zeros((entries, 0)),
        relevance=np.zeros((entries, 0)),
        rates=np.zeros(entries),
        numbers=np.zeros(entries, np.int64),
        left_at=np.zeros(entries, np.int64),
        support=np.full(entries, -np.inf),
        candidate=candidate,
    )


def grow_repository(repository: Repository, width: int, classes: int) -> None:
    grow_window(repository.candidate, width, classes, 1)
    entries, capacity = repository.labels.shape
    if width > len(repository.cells):
        absent = np.nan if repository.concepts else 0
        repository.cells = extended(repository.cells, (width, entries, capacity), absent)
        repository.weights = grown(repository.weights, (entries, width))
        repository.relevance = grown(repository.relevance, (entries, width), 1)


@inlined
def _entry_for(repository: Repository, number: int) -> int:
    for entry in range(len(repository.numbers)):
        if repository.numbers[entry] == number:
            return entry
    return int(argmin(repository.left_at))


@inlined
def store_concept(
    repository: Repository, number: int, window: MrlWindow, before: int, rate: float
) -> int:
    """Store the window's instances from before `before` as a concept, and return its entry."""
    entry, examples, size = _entry_for(repository, number), window.examples, 0
    for age in range(window.capacity):
        slot = slot_at(window, age)
        if holds(examples, slot) and window.arrival[slot] < before:
            for feature in range(len(examples.cells)):
                repository.cells[feature, entry, size] = examples.cells[feature, slot]
            repository.labels[entry, size] = examples.labels[slot]
            size += 1
    copy_into(repository.weights[entry], examples.weights)
    copy_into(repository.relevance[entry], window.relevance)
    repository.sizes[entry], repository.rates[entry] = size, rate
    repository.numbers[entry], repository.left_at[entry] = number, before
    return entry


@kernel
def load_candidate(repository: Repository, entry: int) -> None:
    """Copy a concept into `candidate`."""
    examples, size = repository.candidate.examples, repository.sizes[entry]
    for feature in range(len(examples.cells)):
        copy_into(examples.cells[feature], repository.cells[feature, entry][:size])
    copy_into(examples.labels, repository.labels[entry][:size])
    copy_into(examples.weights, repository.weights[entry])
    for slot in range(len(examples.vacancy)):
        examples.vacancy[slot] = 0 if slot < size else np.inf
    examples.size = examples.end = size
