"""Online classifiers. Importing a learner here registers its type."""

from driftline.learners.baselines import Majority, NoChange

__all__ = ["Majority", "NoChange"]
