"""Is the model healthy, is anything drifting, and what changed?"""

from grafana.panels import COUNT, SHARE, board, figure, lines, ranking, rate, ratio, series, table


def accuracy(**labels):
    return ratio(*(rate(name, "learner", **labels) for name in ("correct_total", "scored_total")))


def by_class(bottom, by="class", **labels):
    return ratio(rate("class_correct_total", by, **labels), rate(bottom, by, **labels))


def share_of(parts, whole):
    return f"{parts} / on () group_left () ({whole} > 0)"


def class_mix(name):
    return share_of(rate(name, "class", role="serving"), rate(name, role="serving"))


def health():
    serving = f"max({series('recent_accuracy', role='serving')})"
    baseline = f"max({series('recent_accuracy', role='baseline')})"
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
        figure("Accuracy", "Of the serving learner, over about 1,000 labels.", SHARE, serving),
        figure(
            "Lead over baselines",
            "That accuracy, less the better of repeating the last label and the commonest.",
            SHARE,
            f"{serving} - {baseline}",
            ("red", (-0.02, "orange"), (0.0, "green")),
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
    rows = {"Health": health(), "Accuracy and drift": changes(), "Classes and inputs": classes()}
    return board("overview", __doc__, rows)
