"""Learners by the type names that configs and the command line use."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from driftline import learners
from driftline.errors import ConfigError, suggest
from driftline.learners.base import Learner


def learner_types() -> dict[str, type[Learner[Any]]]:
    modules = pkgutil.walk_packages(learners.__path__, "driftline.learners.")
    members = [m for module in modules for m in vars(importlib.import_module(module.name)).values()]
    return {
        member.type_name: member
        for member in members
        if isinstance(member, type) and issubclass(member, Learner) and hasattr(member, "type_name")
    }


def create_learner(type_name: str, parameters: Mapping[str, Any]) -> Learner[Any]:
    known = learner_types()
    if type_name not in known:
        raise ConfigError(f"There is no learner type {type_name!r}. {suggest(type_name, known)}")
    return known[type_name].configured(parameters)
