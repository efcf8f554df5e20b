"""Is the model healthy, is anything drifting, and what changed?"""

from functools import partial

from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from grafana.panels import (
    COUNT,
    SHARE,
    bars,
    board,
    figure,
    lines,
    ranking,
    rate,
    ratio,
    series,
    table,
)


def accuracy(**labels):
    return ratio(*(rate(name, "learner", **labels) for name in ("correct_total", "scored_total")))


def by_class(bottom, by="class", **labels):
    return ratio(rate("class_correct_total", by, **labels), rate(bottom, by, **labels))


def share_of(parts, whole):
    return f"{parts} / on () group_left () ({whole} > 0)"


def class_mix(name):
    return share_of(rate(name, "class", role="serving"), rate(name, role="serving"))


def recent(name, **labels):
    return series(name, period="recent", **labels)


def leading(expression):
    """Of average precision with a rare class, and else of accuracy, named in the label `measure`.

    `expression` is made from the selector of each role.
    """

    def named(selector, name):
        serving, baseline = (f"max({selector(role=role)})" for role in ("serving", "baseline"))
        return f'label_replace({expression(serving, baseline)}, "measure", "{name}", "", "")'

    rare = named(partial(recent, "average_precision"), "Average precision")
    usual = named(partial(series, "recent_accuracy"), "Accuracy")
    return f"({rare} and on () {series('rare_labels')}) or on () {usual}"


def health():
    drifts = f"increase({series('drifts_total', phase='detected')}[5m])"
    return [
        figure(
            "Pipeline",
            "Whether any worker has reported in the last 30 seconds.",
            "none",
            f"max({series('up')})",
            ("red", (1, "green")),
            {0: "Stopped", 1: "Running"},
        ),
        figure(
            "Model",
            "Whether the serving learner has drifted and not yet recovered, for any key.",
            "none",
            f"max({series('drifting_models', role='serving')} > bool 0)",
            ("green", (1, "red")),
            {0: "Steady", 1: "Drifting"},
        ),
        figure(
            "Serving learner",
            "Its recent average precision if a class is rare, and else its recent accuracy.",
            SHARE,
            leading(lambda serving, _: serving),
            legend="{{measure}}",
        ),
        figure(
            "Lead over baselines",
            "That measure, less the better of repeating the last label and the commonest.",
            SHARE,
            leading(lambda serving, baseline: f"{serving} - {baseline}"),
            ("red", (-0.02, "orange"), (0.0, "green")),
            legend="{{measure}}",
        ),
        figure(
            "Largest feature drift",
            "The largest effect size of any feature; sampling alone gives about 0.05.",
            "none",
            f"max({series('feature_drift')})",
            ("green", (0.1, "orange"), (0.25, "red")),
        ).decimals(2),
        figure(
            "Drifts in 5 minutes",
            "Concept, feature and label drifts detected.",
            COUNT,
            f"round(sum({drifts}))",
            ("green", (1, "orange")),
        ),
    ]


def probabilities():
    measures = {
        "Average precision": "How well the positive class is ranked; chance gives its share.",
        "ROC AUC": "How often a positive outscores a negative; chance gives 0.5.",
        "Log loss": "Of the probabilities given at the time; lower is better.",
        "Brier": "The mean squared error of those probabilities; lower is better.",
    }
    panels = []
    for title, description in measures.items():
        name = title.lower().replace(" ", "_")
        total = series(name, period="total", role="serving")
        queries = {"{{learner}}": recent(name), "{{learner}} since the start": total}
        queries = {legend: f"max by (learner) ({query})" for legend, query in queries.items()}
        panels.append(lines(title, description, "none", queries, span=6))
    return panels


def thresholds():
    columns = {
        "Threshold": "score",
        "Flags": "flagged",
        "Precision": "precision",
        "Recall": "recall",
    }
    plain = [DynamicConfigValue("unit", "none"), DynamicConfigValue("decimals", 7)]
    return [
        table(
            "Thresholds",
            "What the serving learner would have flagged and caught of late, for each top share.",
            SHARE,
            {title: series(f"threshold_{name}") for title, name in columns.items()},
            ["top"],
            span=10,
        ).override_by_name("Threshold", plain),
        bars(
            "Calibration",
            "The serving learner's recent scores, beside the share that proved positive.",
            SHARE,
            {
                "Mean score": series("calibration_predicted"),
                "Observed": series("calibration_observed"),
            },
            "scores",
            span=8,
        ),
        lines(
            "Threshold in force",
            "The score from which the positive class is predicted; a flag rate moves it.",
            "none",
            {"{{learner}}": f"max by (learner) ({series('decision_threshold')})"},
            span=6,
        ).height(9),
    ]


def changes():
    return [
        lines(
            "Accuracy",
            "Every learner beside the no-change and majority baselines.",
            SHARE,
            {"{{learner}}": accuracy()},
        ),
        lines(
            "Balanced accuracy",
            "The mean recall over classes, which a rare class cannot hide in.",
            SHARE,
            {
                "{{learner}}": "avg by (learner) "
                f"({by_class('class_actual_total', 'learner, class')})"
            },
        ),
        table(
            "What changed",
            "The latest drifts and recoveries, by event time.",
            "dateTimeFromNow",
            {"When": f"{series('drift_timestamp_seconds')} * 1000"},
            ["kind", "phase", "key", "summary"],
            span=24,
        ),
        ranking(
            "Features by drift",
            "Distance from each feature's reference, from 0 to 1; a reported shift fades slowly.",
            "none",
            "{{feature}}",
            f"topk(10, max by (feature) ({series('feature_drift')}))",
            ("green", (0.1, "orange"), (0.25, "red")),
            span=9,
        )
        .decimals(2)
        .height(9),
        table(
            "Top rules",
            "What the learners that have rules believe now.",
            SHARE,
            {"Coverage": series("rule_coverage"), "Accuracy": series("rule_accuracy")},
            ["learner", "rule"],
            span=15,
        ),
    ]


def classes():
    missing = share_of(rate("feature_missing_total", "feature"), rate("events_total"))
    return [
        lines(
            "Precision by class",
            "Of the serving learner's predictions of a class, the share that were right.",
            SHARE,
            {"{{class}}": by_class("class_predicted_total", role="serving")},
        ),
        lines(
            "Recall by class",
            "Of the labels of a class, the share that the serving learner predicted.",
            SHARE,
            {"{{class}}": by_class("class_actual_total", role="serving")},
        ),
        lines(
            "Class mix",
            "The share of each class among the labels.",
            SHARE,
            {"{{class}}": class_mix("class_actual_total")},
            span=8,
            stacked=True,
        ),
        lines(
            "Predicted class mix",
            "The share of each class among served predictions; it moves before labels come.",
            SHARE,
            {"{{class}}": class_mix("class_served_total")},
            span=8,
            stacked=True,
        ),
        lines(
            "Missing values",
            "The share of events that lack a usable value, for the worst ten features.",
            SHARE,
            {"{{feature}}": f"topk(10, {missing})"},
            span=8,
        ),
    ]


def overview():
    rows = {
        "Health": health(),
        "Probabilities": probabilities(),
        "Accuracy and drift": changes(),
        "Thresholds and calibration": thresholds(),
        "Classes and inputs": classes(),
    }
    return board("overview", __doc__, rows)
