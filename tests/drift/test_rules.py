"""Rules as data: compared, stored, and read from what 0.1.0 wrote."""

import msgspec
import pytest

from driftline.drift.concept import Snapshot, new_concept_monitor
from driftline.drift.explanation import Explanation, Rule, RuleSummary
from driftline.drift.model_changes import describe_model_change, same_rule
from driftline.drift.predicates import Average, Categories, Interval, Presence, Ramp
from driftline.storage.states import StoredState, opened, pack, restore

FRENCH = Categories("country", ("FR",))
RULES = {
    "always": (),
    "amount >= -1.5e-05": (Interval("amount", -1.5e-5, includes_low=True),),
    "1 <= a and b < 2 and c <= 3": (Interval("a and b", 1, 2, True, False), Interval("c", None, 3)),
    "code = 7 and note is missing": (Interval("code", 7, 7, True), Presence("note", True)),
    "genre != rock and roll and x > 2": (
        Categories("genre", ("rock and roll",), excluded=True),
        Interval("x", 2),
    ),
    "x in {a, b, c, d, e, +2 more}": (Categories("x", tuple("abcdefg")),),
    "mix(60% nearly all(x is low [1, 2], country = FR), 40% 0.5)": (
        Average(Average(Ramp("x", 1, 2, False), FRENCH, 0.2, True), 0.5, 0.6, False),
    ),
}


def rule(*conditions):
    return Rule(conditions, True, 0.1, 0.9)


def written_by_the_first_release(text, features):
    return {
        "condition": text,
        "label": True,
        "coverage": 0.1,
        "accuracy": 0.9,
        "features": features,
    }


def upgraded(text, features):
    fields = opened(pack(new_concept_monitor()))
    fields.version = 1
    fields.rename(memories="snapshots", next_memory="next_snapshot", wobble="overdispersion")
    rules = [written_by_the_first_release(text, list(features))]
    fields["memories"] = [{"labels": 256, "explanation": {"rules": rules}}]
    return restore(new_concept_monitor(), fields).snapshots[0].explanation.rules[0]


@pytest.mark.parametrize("name", ["order amount", "a and b", "size > 5", "größe (cm)"])
def test_a_bound_that_moves_a_little_leaves_the_same_rule_whatever_the_name(name):
    before = rule(Interval(name, 100, 500), FRENCH)
    for old in before, upgraded(before.condition, before.features):
        near, far = (Explanation([rule(Interval(name, low, 500), FRENCH)]) for low in (101, 200))
        assert describe_model_change(Explanation([old]), near)[1] == {}
        assert describe_model_change(Explanation([old]), far)[1] == {
            "rules_lost": [f"100 < {name} <= 500 and country = FR → true"],
            "rules_gained": [f"200 < {name} <= 500 and country = FR → true"],
        }


def test_a_number_in_a_name_or_a_category_is_not_a_bound():
    assert not same_rule(rule(Interval("age > 60", 1)), rule(Interval("age > 61", 1)))
    assert not same_rule(rule(Categories("x", ("> 60",))), rule(Categories("x", ("> 61",))))


@pytest.mark.parametrize("text", RULES)
def test_a_rule_survives_storage(text):
    monitor = new_concept_monitor()
    monitor.snapshots = [Snapshot(256, Explanation([rule(*RULES[text])]))]
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(pack(monitor)), type=StoredState)
    assert restore(new_concept_monitor(), stored).snapshots == monitor.snapshots


@pytest.mark.parametrize("text", RULES)
def test_a_rule_that_was_stored_as_text_is_still_the_same_rule(text):
    new = rule(*RULES[text])
    old = upgraded(text, new.features)
    assert old.summary() == new.summary()
    assert len(old.conditions) == len(new.conditions)
    assert same_rule(old, new)


def test_the_metrics_topic_carries_rules_as_the_first_release_did():
    summary = rule(Interval("amount", 250), FRENCH).summary()
    record = written_by_the_first_release("amount > 250 and country = FR", ["amount", "country"])
    assert msgspec.json.encode(summary) == msgspec.json.encode(record)
    assert msgspec.json.decode(msgspec.json.encode(record), type=RuleSummary) == summary
