"""Experiments by name. A module of this package offers its own in a dict, `EXPERIMENTS`."""

import importlib
import pkgutil
from collections.abc import Callable

from driftline.evaluation import experiments
from driftline.evaluation.experiments.result import Result

Experiment = Callable[..., Result]
"""It takes `runs` and `seed`, both with defaults. Its docstring's first line describes it."""


def catalogue() -> dict[str, Experiment]:
    found: dict[str, Experiment] = {}
    for module in pkgutil.iter_modules(experiments.__path__, f"{experiments.__name__}."):
        found |= getattr(importlib.import_module(module.name), "EXPERIMENTS", {})
    return found
