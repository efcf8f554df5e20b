"""`driftline generate`"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from driftline.cli.options import Brokers, KafkaConfig, Rate, client_settings
from driftline.cli.service import until_signalled
from driftline.errors import ConfigError, InputError

if TYPE_CHECKING:
    from driftgen import Stream

FILE_EVENTS = 100_000
_LISTED = 10
_WITH_ID_AND_TIME = ("payments", "card-payments")


def generate(
    scenario: Annotated[
        str, Argument(help="stagger, sea, hyperplane, agrawal, payments or card-payments.")
    ],
    events: Annotated[
        int | None, Option(min=1, help="How many. By default 100,000, or no end on a topic.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same events.")] = 0,
    noise: Annotated[float, Option(min=0, max=1, help="The share of labels to flip.")] = 0.0,
    drift: Annotated[
        str | None, Option(help="abrupt, linear, sigmoid, recurring, rotating or none.")
    ] = None,
    period: Annotated[int | None, Option(min=1, help="Events between two changes.")] = None,
    transition: Annotated[
        int | None, Option(min=1, help="Events that a linear or sigmoid change takes.")
    ] = None,
    width: Annotated[int | None, Option(help="The hyperplane's number of features.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv, .jsonl or .parquet file; text may be .gz."),
    ] = None,
    brokers: Brokers = None,
    config: KafkaConfig = None,
    topic: Annotated[str | None, Option(help="The topic, which is created if missing.")] = None,
    partitions: Annotated[int, Option(min=1, help="For a topic that is created.")] = 1,
    rate: Rate = None,
    labels_topic: Annotated[str | None, Option(help="Send the labels here, late.")] = None,
    labels_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the labels here, late.")
    ] = None,
    label_delay: Annotated[int, Option(min=0, help="How late, in events.")] = 1000,
    chargebacks: Annotated[
        bool, Option("--chargebacks", help="Report only fraud in the late labels.")
    ] = False,
) -> None:
    """Write a synthetic stream that drifts, to a file or a topic."""
    import time

    from driftgen import stream
    from driftgen.streams import NO_LATE_LABELS

    if (out is None) == (topic is None) or (labels_topic if out else labels_out):
        raise ConfigError(
            "Write either to files (--out FILE, --labels-out) or to Kafka "
            "(--brokers HOST:PORT --topic NAME, --labels-topic)."
        )
    if width is not None and scenario != "hyperplane":
        raise ConfigError("--width is for the hyperplane. The other scenarios have fixed fields.")
    if (labels_topic or labels_out) and scenario not in _WITH_ID_AND_TIME:
        raise ConfigError(NO_LATE_LABELS)
    if chargebacks and not (labels_topic or labels_out):
        raise ConfigError("--chargebacks are late labels. Add --labels-topic or --labels-out.")
    options: dict[str, Any] = {} if width is None else {"width": width}
    if timed := scenario in _WITH_ID_AND_TIME and rate is not None:
        options = {"rate": rate} | ({} if out else {"start_ms": time.time_ns() // 1_000_000})
    options |= {"drift": drift, "period": period, "transition": transition}

    def start() -> "Stream":
        return stream(scenario, seed=seed, noise=noise, **options)

    try:
        if out is not None:
            sent = events or FILE_EVENTS
            _write(start, sent, out, labels_out, label_delay, chargebacks)
        else:
            from driftgen.producer import LateLabels, publish
            from driftline.streaming.publishing import publishing

            assert topic is not None
            late = LateLabels(labels_topic, label_delay, chargebacks) if labels_topic else None
            source, topics = start(), [topic, labels_topic] if labels_topic else [topic]
            settings = client_settings(brokers, config)
            with publishing(settings, topics, partitions) as producer, until_signalled() as stop:
                sent = publish(source, producer, topic, events, rate, stop, late, live=timed)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    echo(f"Wrote {sent:,} events to {out or topic}.", err=True)
    points = start().change_points(sent)
    for point in points[:_LISTED]:
        echo(f"  {point.kind} change at {point.row:,}: {point.summary}", err=True)
    if len(points) > _LISTED:
        echo(f"  and {len(points) - _LISTED:,} more", err=True)


def _write(
    start: Callable[[], "Stream"],
    events: int,
    out: Path,
    labels_out: Path | None,
    delay: int,
    chargebacks: bool,
) -> None:
    from driftgen.files import write
    from driftgen.labels import late_labels

    try:
        if labels_out is None:
            write(out, (batch.table() for batch in start().batches(events)))
            return
        write(out, (batch.columns for batch in start().batches(events)))
        source = start()
        labels = (late_labels(source, b, delay, chargebacks) for b in source.batches(events))
        write(labels_out, labels)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or out}: {error.strerror}.") from None
