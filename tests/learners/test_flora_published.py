"""FLORA's set moves, counters, window and contexts, worked out by hand from the paper."""

import pytest

from driftline.kernels.numerics import wilson
from driftline.learners import Flora, Flora2, Flora3, Flora4
from driftline.learners.flora.heuristic import assess, how_many_to_forget
from driftline.learners.flora.sets import exceeds


def teach(learner, *examples):
    for example in examples:
        size, color, label = example.split()
        learner.learn_one({"size": size, "color": color}, label)


def sets(learner):
    """Each set's items, with their counts of positive and negative examples."""
    size, found = learner.state.window.size, {}
    for name, rules in learner.description_sets().items():
        for rule in rules:
            matches = round(rule.coverage * size)
            own = round(rule.accuracy * matches)
            counts = (own, matches - own) if rule.label == "yes" else (matches - own, own)
            found[name, rule.condition] = counts
    return found


BIG, SMALL, RED = "size = big", "size = small", "color = red"
WORKED_EXAMPLE = [
    # An example that nothing covers becomes an item.
    ("big blue no", {("ndes", "color = blue and size = big"): (0, 1)}),
    (
        "small red yes",
        {
            ("ndes", "color = blue and size = big"): (0, 1),
            ("ades", "color = red and size = small"): (1, 0),
        },
    ),
    # Dropping the colour covers both negatives and no positive.
    ("big green no", {("ndes", BIG): (0, 2), ("ades", "color = red and size = small"): (1, 0)}),
    # A positive contradicts the NDES item, which keeps its count in PDES.
    ("big red yes", {("pdes", BIG): (1, 2), ("ades", RED): (2, 0)}),
    # The window is full, so example 1 is forgotten.
    (
        "small blue no",
        {
            ("pdes", BIG): (1, 1),
            ("ades", RED): (2, 0),
            ("ndes", "color = blue and size = small"): (0, 1),
        },
    ),
    (
        "big red yes",
        {
            ("pdes", BIG): (2, 1),
            ("ades", RED): (2, 0),
            ("ndes", "color = blue and size = small"): (0, 1),
        },
    ),
    # Example 3 was the PDES item's last negative: it moves to ADES.
    ("small green no", {("ades", BIG): (2, 0), ("ades", RED): (2, 0), ("ndes", SMALL): (0, 2)}),
    ("small blue no", {("ades", BIG): (1, 0), ("ades", RED): (1, 0), ("ndes", SMALL): (0, 3)}),
    ("small blue no", {("ades", BIG): (1, 0), ("ades", RED): (1, 0), ("ndes", SMALL): (0, 3)}),
    # An item whose counter reaches zero is deleted.
    ("small blue no", {("ndes", SMALL): (0, 4)}),
]


def test_items_move_between_the_sets_as_examples_come_and_go():
    learner = Flora(preset="paper", window=4)
    for number, (example, expected) in enumerate(WORKED_EXAMPLE, 1):
        teach(learner, example)
        assert sets(learner) == expected, f"after example {number}"


def test_a_generalisation_that_would_cover_a_negative_is_not_made():
    learner = Flora(preset="paper")
    teach(learner, *["small green no"] * 3, "small red yes", "small blue yes")
    assert {key for key in sets(learner) if key[0] == "ades"} == {
        ("ades", "color = red and size = small"),
        ("ades", "color = blue and size = small"),
    }


def test_a_number_generalises_to_the_least_interval():
    learner = Flora(preset="paper")
    learner.learn_many({"x": [9.5, 9.5, 9.5, 1.5, 3.5]}, ["no", "no", "no", "yes", "yes"])
    answers = learner.predict_many({"x": [1.4, 1.5, 2.5, 3.5, 3.6]})
    assert answers == ["no", "yes", "yes", "yes", "no"]


def test_one_wrong_label_costs_flora_its_rule_but_not_flora4():
    examples = ["big blue no", "small blue no", "small red yes", "big red yes", "big green no"] * 3
    strict, tolerant = Flora(preset="paper"), Flora4(preset="paper", high_coverage=99)
    for learner in (strict, tolerant):
        teach(learner, *examples, "big red no")
    assert sets(strict)["pdes", RED] == (6, 1)
    # 6 of 7 lies in 0.62 to 0.96, wholly above the 0.24 to 0.53 of 6 positives in 16.
    assert sets(tolerant)["ades", RED] == (6, 1)


def test_flora4_doubts_an_item_and_then_rejects_it():
    learner = Flora4(preset="paper", low_coverage=0, high_coverage=99, acceptable_accuracy=0)
    teach(learner, *["big blue no"] * 6, *["small red yes"] * 3)
    item = "color = red and size = small"
    assert sets(learner)["ades", item] == (3, 0)
    teach(learner, *["small red no"] * 3)
    # 3 of 6 lies in 0.27 to 0.73, which overlaps the 0.13 to 0.43 of 3 in 12.
    assert any(r.label == "yes" for r in learner.description_sets()["pdes"])
    assert not learner.description_sets()["ades"]
    teach(learner, *["big green yes"] * 12, *["small red no"] * 10)
    # 3 of 16 reaches up to 0.339, and 15 in 34 down to 0.337. One more negative parts them.
    assert (item, "yes") in [(r.condition, r.label) for r in learner.description_sets()["pdes"]]
    teach(learner, "small red no")
    rules = [rule for rules in learner.description_sets().values() for rule in rules]
    assert (item, "yes") not in [(rule.condition, rule.label) for rule in rules]


def test_the_interval_test_agrees_with_wilsons_lower_bound():
    for trials in range(1, 30):
        for hits in range(trials + 1):
            for rate in (0.05, 0.33, 0.5, 0.9):
                assert exceeds(hits, trials, rate, 1.282) == (wilson(hits, trials, 1.282)[0] > rate)


@pytest.mark.parametrize(
    ("coverage", "outcomes", "forgotten"),
    [
        (1.1, "00000 00000 00000", 6),  # low coverage: a fifth of 30
        (5.0, "00000 00000 11011", 6),  # 60% and falling
        (5.0, "11111 11011 00000", 0),  # 60% but rising
        (3.0, "00000 00000 00000", 0),  # more examples are needed
        (5.0, "00000 00000 00001", 1),  # stable
        (8.5, "00000 00000 00001", 2),  # very stable
    ],
)
def test_the_window_heuristic_takes_each_of_the_papers_branches(coverage, outcomes, forgotten):
    model = Flora2(preset="paper").state
    model.coverage, model.window.size = coverage, 30
    model.heuristic.outcomes, model.heuristic.scored = int(outcomes.replace(" ", ""), 2), 15
    assert how_many_to_forget(assess(model), model.window.size) == forgotten


def test_flora3_stores_each_stable_concept_once():
    objects = [
        (size, color) for size in ("big", "mid", "small") for color in ("blue", "red", "tan")
    ]
    red = [f"{size} {color} {'yes' if color == 'red' else 'no'}" for size, color in objects]
    small = [f"{size} {color} {'yes' if size == 'small' else 'no'}" for size, color in objects]
    learner = Flora3(preset="paper")
    teach(learner, *red * 6, *small * 6, *red * 6)
    assert learner.explain().sections["Stored contexts"] == [
        "context 1 (latest): yes if color = red",
        "context 2: yes if size = small",
    ]
