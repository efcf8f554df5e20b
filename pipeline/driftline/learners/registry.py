"""Learners by the type names that configs and the command line use."""

from collections.abc import Mapping
from typing import Any

from driftline import learners
from driftline.errors import ConfigError, suggest
from driftline.learners.base import Learner


def learner_types() -> dict[str, type[Learner[Any]]]:
    exported = (member for member in vars(learners).values() if isinstance(member, type))
    return {
        learner.type_name: learner
        for learner in exported
        if issubclass(learner, Learner) and learner is not Learner
    }


def create_learner(type_name: str, parameters: Mapping[str, Any]) -> Learner[Any]:
    known = learner_types()
    if type_name not in known:
        raise ConfigError(f"There is no learner type {type_name!r}. {suggest(type_name, known)}")
    return known[type_name].configured(parameters)
