"""STAGGER, SEA and the rotating hyperplane."""

from itertools import product
from typing import ClassVar

import numpy as np

from driftgen.schedule import Schedule
from driftgen.streams import Columns, Draws, Indices, Scenario, Truth

MAX_WIDTH = 1024


def _rounded(numbers: Draws) -> Draws:
    """To four places, which keeps files small. In place, it is faster than `np.round`."""
    scaled = numbers * 1e4
    np.rint(scaled, out=scaled)
    scaled /= 1e4
    return scaled


class Stagger(Scenario):
    """Three attributes of three values each (Schlimmer and Granger, 1986)."""

    period = 1_000
    concepts = (
        "size = small and color = red",
        "color = green or shape = circle",
        "size = medium or size = large",
    )
    draws = 3
    values: ClassVar = {
        "size": ("small", "medium", "large"),
        "color": ("red", "green", "blue"),
        "shape": ("circle", "square", "triangle"),
    }

    def __init__(self) -> None:
        objects = np.array(list(product(*self.values.values())), object)
        self._objects = dict(zip(self.values, objects.T.copy(), strict=True))
        rows = np.arange(len(objects))
        self._truths = np.array([self.truth(c, self._objects, rows) for c in range(3)])

    def draw(self, draws: Draws, rows: Indices, concepts: Indices) -> tuple[Columns, Truth]:
        """By table, since there are only 27 objects and comparing text is slow."""
        numbers = self._object_numbers(draws)
        return self._fields(numbers), self._truths.take(27 * concepts + numbers)

    def fields(self, draws: Draws, rows: Indices) -> Columns:
        return self._fields(self._object_numbers(draws))

    def _fields(self, numbers: Indices) -> Columns:
        return {name: column.take(numbers) for name, column in self._objects.items()}

    def _object_numbers(self, draws: Draws) -> Indices:
        size, color, shape = ((3 * draw).astype(np.int8) for draw in draws)
        return np.asarray(9 * size + 3 * color + shape, np.int64)

    def truth(self, concept: int, columns: Columns, rows: Indices) -> Truth:
        size, color, shape = columns["size"], columns["color"], columns["shape"]
        if concept == 0:
            return np.asarray((size == "small") & (color == "red"))
        if concept == 1:
            return np.asarray((color == "green") | (shape == "circle"))
        return np.asarray(size != "small")


class Sea(Scenario):
    """A moving threshold on the sum of two numbers out of three (Street and Kim, 2001)."""

    thresholds = (8.0, 9.0, 7.0, 9.5)
    concepts = tuple(f"x0 + x1 <= {threshold:g}" for threshold in thresholds)
    draws = 3

    def fields(self, draws: Draws, rows: Indices) -> Columns:
        return {f"x{j}": _rounded(10 * draw) for j, draw in enumerate(draws)}

    def truth(self, concept: int, columns: Columns, rows: Indices) -> Truth:
        return np.asarray(columns["x0"] + columns["x1"] <= self.thresholds[concept])


class Hyperplane(Scenario):
    """A plane through the middle of the unit cube (Hulten, Spencer and Domingos, 2001).

    Each concept is a plane with a random normal. Under `rotating` drift the plane turns a little
    with every row, and reaches the next concept's after one period.
    """

    drift = "rotating"
    concepts = tuple(f"plane {number}" for number in range(16))

    def __init__(self, width: int = 10) -> None:
        if not 2 <= width <= MAX_WIDTH:
            raise ValueError(f"The width must be between 2 and {MAX_WIDTH}, not {width}.")
        self.draws = width

    def prepare(self, schedule: Schedule, random: np.random.Generator) -> None:
        super().prepare(schedule, random)
        normals = random.standard_normal((len(self.concepts), self.draws))
        self.normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def fields(self, draws: Draws, rows: Indices) -> Columns:
        return {f"x{j}": _rounded(draw) for j, draw in enumerate(draws)}

    def truth(self, concept: int, columns: Columns, rows: Indices) -> Truth:
        height = self._height(concept, columns)
        if self.schedule.kind == "rotating":
            stages = rows // self.schedule.period
            following = self.schedule.concept_of(stages + 1)
            turned = (rows - stages * self.schedule.period) / self.schedule.period
            height *= 1 - turned
            for target in np.flatnonzero(np.bincount(following)).tolist():
                height += (following == target) * turned * self._height(target, columns)
        return height > 0

    def _height(self, concept: int, columns: Columns) -> Draws:
        # Summed column by column: a matrix product may round differently for another batch size.
        normal = self.normals[concept]
        height = np.full(len(columns["x0"]), -normal.sum() / 2)
        for weight, column in zip(normal, columns.values(), strict=True):
            height += weight * column
        return height
