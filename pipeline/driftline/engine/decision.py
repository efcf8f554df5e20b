"""Which class is the positive one, and how likely it must be to be predicted."""

from driftline.config import Config
from driftline.events.schema import MAX_CLASSES, Schema
from driftline.events.values import class_name

_USUAL_POSITIVE = {"true": "true", "false": "true", "1": "1", "0": "1", "yes": "yes", "no": "yes"}


class Decider:
    def __init__(self, config: Config) -> None:
        positive = config.decision.positive
        if positive is None and config.labels is not None:
            positive = config.labels.value
        self._positive = None if positive is None else class_name(positive)
        self._threshold = config.decision.threshold or 0.0

    def rule(self, schema: Schema, classes: int) -> tuple[int, float]:
        """The positive class while `classes` are known, and its threshold or else zero.

        The class is -1 if there is none, and `classes` or more if it has not been seen yet.
        """
        positive = self._positive
        if positive is None and 0 < classes <= 2:
            positive = _USUAL_POSITIVE.get(next(iter(schema.class_codes)))
        if positive is None:
            return -1, 0.0
        return schema.class_codes.get(positive, MAX_CLASSES), self._threshold
