"""Is the pipeline keeping up, and is its state safe?"""

from grafana.panels import BYTES, COUNT, PER_SECOND, SECONDS, board, lines, rate, ratio, series


def distribution(name):
    """The exact mean, and quantiles as far as the buckets reach.

    Beyond the last bound, Prometheus would give that bound as the quantile.
    """
    buckets, count = rate(f"{name}_bucket", "le"), rate(f"{name}_count")
    covered = ratio(f"max({rate(f'{name}_bucket', 'le', le='[0-9].*')})", count)
    return {"mean": ratio(rate(f"{name}_sum"), count)} | {
        legend: f"histogram_quantile({q}, {buckets}) and ({covered} >= {q})"
        for legend, q in {"median": 0.5, "99th percentile": 0.99}.items()
    }


def level(name):
    return f"max({series(name)})"


def flow():
    return [
        lines(
            "Throughput",
            "Events predicted and labels learned.",
            PER_SECOND,
            {"events": rate("events_total"), "labels": rate("labels_total")},
        ),
        lines(
            "Lag",
            "Offsets still to pass, in the input topics and in the internal log.",
            COUNT,
            {"{{stage}}": f"sum by (stage) ({series('lag')})"},
        ),
        lines(
            "Latency",
            "From an event's Kafka timestamp to its prediction.",
            SECONDS,
            distribution("latency_seconds"),
        ),
        lines(
            "Dead letters and skipped records",
            "Records that could not be read, and tombstones, deletes and aged-out offsets.",
            PER_SECOND,
            {
                "dead letters": rate("dead_letters_total"),
                "dead: {{reason}}": f"{rate('dead_letters_total', 'reason')} > 0",
                "skipped: {{reason}}": rate("skipped_total", "reason"),
            },
        ),
    ]


def late_labels():
    return [
        lines(
            "Join outcomes",
            "What became of labels, and of events that got none.",
            PER_SECOND,
            {"{{outcome}}": rate("join_total", "outcome")},
            span=8,
        ),
        lines(
            "Label delay",
            "From an event to its label, in event time.",
            SECONDS,
            distribution("label_delay_seconds"),
            span=8,
        ),
        lines(
            "Waiting",
            "Events that wait for a label, and labels that came before their event.",
            COUNT,
            {"events": level("waiting_events"), "labels": level("early_labels")},
            span=8,
        ),
    ]


def state():
    return [
        lines(
            "State size",
            "Memory that the models take, and what the latest snapshots wrote.",
            BYTES,
            {"in memory": level("state_bytes"), "snapshot": level("snapshot_bytes")},
            span=8,
        ),
        lines(
            "Models",
            "Model keys seen, and those held in memory.",
            COUNT,
            {"seen": level("models"), "in memory": level("models_in_memory")},
            span=8,
        ),
        lines(
            "Restores and snapshots",
            "Totals; a slot is restored whenever a worker takes it over.",
            COUNT,
            {"restores": level("restores_total"), "snapshots": level("snapshots_total")},
            span=8,
        ),
        lines(
            "Restore time",
            "The slowest of the slots' latest restores.",
            SECONDS,
            {"slowest": level("restore_seconds")},
            span=8,
        ).no_value("No restore yet"),
        lines(
            "Workers",
            "Workers that report, and slots that none reports on.",
            COUNT,
            {"workers": level("workers"), "silent slots": level("silent_slots")},
            span=8,
        ),
        lines(
            "Worker memory",
            "Resident memory of the largest worker process, of any pipeline.",
            BYTES,
            {"largest": 'max(process_resident_memory_bytes{job="driftline-worker"})'},
            span=8,
        ),
    ]


def operations():
    rows = {"Flow": flow(), "Late labels": late_labels(), "State": state()}
    return board("operations", __doc__, rows)
