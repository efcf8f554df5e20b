"""Online classifiers. Importing a learner here registers its type."""

from driftline.learners.baselines import Majority, NoChange
from driftline.learners.fuzzy.learner import FuzzyPatternTree
from driftline.learners.trees.hoeffding import AdaptiveTree, HoeffdingTree

__all__ = ["AdaptiveTree", "FuzzyPatternTree", "HoeffdingTree", "Majority", "NoChange"]
