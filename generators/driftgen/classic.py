"""STAGGER, SEA and the rotating hyperplane."""

import numpy as np

from driftgen.schedule import Schedule
from driftgen.streams import Columns, Draws, Indices, Scenario, Truth, pick

MAX_WIDTH = 1024


class Stagger(Scenario):
    """Three attributes of three values each (Schlimmer and Granger, 1986)."""

    period = 1_000
    concepts = (
        "size = small and color = red",
        "color = green or shape = circle",
        "size = medium or size = large",
    )
    draws = 3

    def fields(self, draws: Draws, rows: Indices) -> Columns:
        return {
            "size": pick(draws[0], {"small": 1, "medium": 1, "large": 1}),
            "color": pick(draws[1], {"red": 1, "green": 1, "blue": 1}),
            "shape": pick(draws[2], {"circle": 1, "square": 1, "triangle": 1}),
        }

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
        return {f"x{j}": np.round(10 * draw, 4) for j, draw in enumerate(draws)}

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
        return {f"x{j}": column for j, column in enumerate(np.round(draws, 4).copy(order="C"))}

    def truth(self, concept: int, columns: Columns, rows: Indices) -> Truth:
        height = self._height(concept, columns)
        if self.schedule.kind == "rotating":
            stages, elapsed = np.divmod(rows, self.schedule.period)
            following = self.schedule.concept_of(stages + 1)
            turned = elapsed / self.schedule.period
            height *= 1 - turned
            for target in np.unique(following[self.schedule.concept_of(stages) == concept]):
                height += (following == target) * turned * self._height(target, columns)
        return height > 0

    def _height(self, concept: int, columns: Columns) -> Draws:
        # Summed column by column: a matrix product may round differently for another batch size.
        normal = self.normals[concept]
        height = np.full(len(columns["x0"]), -normal.sum() / 2)
        for weight, column in zip(normal, columns.values(), strict=True):
            height += weight * column
        return height
