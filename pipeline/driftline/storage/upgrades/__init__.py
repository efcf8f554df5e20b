"""Changes of layout, one file for each family of states. A line here registers a file."""

from driftline.storage.upgrades import aodcs as aodcs
from driftline.storage.upgrades import auto as auto
from driftline.storage.upgrades import drift as drift
from driftline.storage.upgrades import engine as engine
from driftline.storage.upgrades import flora as flora
from driftline.storage.upgrades import fuzzy as fuzzy
from driftline.storage.upgrades import instances as instances
from driftline.storage.upgrades import trees as trees
