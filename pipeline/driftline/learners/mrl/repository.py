"""The repository: past concepts, each with its instances, feature weights and rate of change."""

import numpy as np

from driftline.kernels.arrays import F64, I32, I64, F32x2, F32x3, F64x2, I32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State
from driftline.learners.mrl.window import Window, grow_window, new_window, slot_at
from driftline.learners.parts.neighbours import holds
from driftline.learners.parts.tables import extended


class Repository(State):
    """Concepts by shelf. The one that has been unused for longest makes way for a new one."""

    cells: F32x3
    """Feature by shelf by instance, the newest instance first."""
    labels: I32x2
    sizes: I32
    weights: F32x2
    relevance: F64x2
    rates: F64
    numbers: I64
    """The number of each shelf's concept, from 1; zero for an empty shelf."""
    left_at: I64
    concepts: int
    """How many have been numbered."""
    support: F64
    """While concepts are on trial, the evidence in nats that each is back; else minus infinity."""
    reader: Window
    """Holds the concept that is being tried."""


def new_repository(shelves: int, capacity: int, k: int) -> Repository:
    reader = new_window(capacity, k)
    reader.recency = 0
    return Repository(
        labels=np.zeros((shelves, capacity), np.int32),
        sizes=np.zeros(shelves, np.int32),
        weights=np.zeros((shelves, 0)),
        relevance=np.zeros((shelves, 0)),
        rates=np.zeros(shelves),
        numbers=np.zeros(shelves, np.int64),
        left_at=np.zeros(shelves, np.int64),
        support=np.full(shelves, -np.inf),
        reader=reader,
    )


def grow_repository(repository: Repository, width: int, classes: int) -> None:
    grow_window(repository.reader, width, classes, 1)
    shelves, capacity = repository.labels.shape
    if width > len(repository.cells):
        absent = np.nan if repository.concepts else 0
        repository.cells = extended(repository.cells, (width, shelves, capacity), absent)
        repository.weights = grown(repository.weights, (shelves, width))
        repository.relevance = grown(repository.relevance, (shelves, width), 1)


@inlined
def _shelf_for(repository: Repository, number: int) -> int:
    stalest = 0
    for shelf in range(len(repository.numbers)):
        if repository.numbers[shelf] == number:
            return shelf
        stalest = shelf if repository.left_at[shelf] < repository.left_at[stalest] else stalest
    return stalest


@inlined
def shelve(repository: Repository, number: int, window: Window, before: int, rate: float) -> int:
    """Store the window's instances from before `before` as a concept, and give its shelf."""
    shelf, examples, size = _shelf_for(repository, number), window.examples, 0
    for age in range(window.capacity):
        slot = slot_at(window, age)
        if holds(examples, slot) and window.born[slot] < before:
            for feature in range(len(examples.cells)):
                repository.cells[feature, shelf, size] = examples.cells[feature, slot]
            repository.labels[shelf, size] = examples.labels[slot]
            size += 1
    copy_into(repository.weights[shelf], examples.weights)
    copy_into(repository.relevance[shelf], window.relevance)
    repository.sizes[shelf], repository.rates[shelf] = size, rate
    repository.numbers[shelf], repository.left_at[shelf] = number, before
    return shelf


@kernel
def open_concept(repository: Repository, shelf: int) -> None:
    """Copy a concept into `reader`."""
    examples, size = repository.reader.examples, repository.sizes[shelf]
    for feature in range(len(examples.cells)):
        copy_into(examples.cells[feature], repository.cells[feature, shelf][:size])
    copy_into(examples.labels, repository.labels[shelf][:size])
    copy_into(examples.weights, repository.weights[shelf])
    for slot in range(len(examples.vacancy)):
        examples.vacancy[slot] = 0 if slot < size else np.inf
    examples.size = examples.end = size
