import pytest

from benchmarks import ours, streams
from benchmarks.__main__ import SECTIONS
from benchmarks.page import PAGE, with_section
from benchmarks.timing import one_by_one
from driftline.learners import AdaptiveTree


@pytest.mark.parametrize("name", SECTIONS)
def test_a_section_rewrites_its_own_part_of_the_page_and_no_other(name):
    page = with_section(PAGE.read_text(), name, "old table")
    assert with_section(page, name, r"new \1") == page.replace("old table", r"new \1")


@pytest.mark.parametrize("delay", [0, 100])
def test_the_timed_loop_scores_as_the_loop_that_river_gets(delay):
    stream = streams.shaped(3000, numeric=3, categorical=2, classes=4)
    expected = one_by_one(AdaptiveTree(), *stream.dicts(), delay).accuracy
    assert ours.Trial("adaptive-tree").feed(stream, delay).accuracy == expected > 0.5
