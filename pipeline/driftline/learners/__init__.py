"""Online classifiers. A line here registers a learner's type."""

from driftline.learners.aodcs.learner import AoDcs as AoDcs
from driftline.learners.auto.learner import Auto as Auto
from driftline.learners.base import Learner as Learner
from driftline.learners.baselines import Majority as Majority
from driftline.learners.baselines import NoChange as NoChange
from driftline.learners.flora.learner import Flora as Flora
from driftline.learners.flora.learner import Flora2 as Flora2
from driftline.learners.flora.learner import Flora3 as Flora3
from driftline.learners.flora.learner import Flora4 as Flora4
from driftline.learners.fuzzy.learner import FuzzyPatternTree as FuzzyPatternTree
from driftline.learners.hoeffding.learner import AdaptiveTree as AdaptiveTree
from driftline.learners.hoeffding.learner import HoeffdingTree as HoeffdingTree
from driftline.learners.instances.ib3 import Ib3 as Ib3
from driftline.learners.instances.iblstreams import IblStreams as IblStreams
from driftline.learners.mrl.learner import Mrl as Mrl
