"""`driftline replay`"""

import json
from typing import Annotated

from typer import Exit, Option, echo

from driftline.cli.options import (
    Brokers,
    DataFile,
    Decimal,
    Encoding,
    KafkaConfig,
    Rate,
    client_settings,
)
from driftline.cli.service import until_signalled


def replay(
    file: DataFile,
    topic: Annotated[str, Option(help="The topic, which is created if missing.")],
    brokers: Brokers = None,
    config: KafkaConfig = None,
    rate: Rate = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Publish a file's rows as JSON events, in order."""
    from driftgen.producer import Sender
    from driftline.events.files.reader import guess_label, open_file
    from driftline.events.files.source import TextOptions
    from driftline.streaming.publishing import publishing

    settings = client_settings(brokers, config)
    with (
        open_file(file, TextOptions(encoding, decimal)) as data,
        publishing(settings, [topic]) as producer,
        until_signalled() as stop,
    ):
        sender, sent = Sender(producer, rate), 0
        bursts = (
            records[start : start + sender.burst]
            for records in data.records()
            for start in range(0, len(records), sender.burst)
        )
        try:
            for burst in bursts:
                if not sender.wait(len(burst), stop):
                    break
                # Kafka keeps the order within a partition only.
                sender.send(topic, burst, partition=0)
                sent += len(burst)
        finally:
            sender.finish()
            echo(f"Published {sent:,} events to {topic}.", err=True)
    for note in data.notes():
        echo(note, err=True)
    if types := {name: kind for name, kind in data.types.items() if name != guess_label(data)}:
        echo(
            "To give the fields the types that the file declares, add this to the config:", err=True
        )
        lines = [f'{json.dumps(name)} = "{kind}"' for name, kind in types.items()]
        echo("\n".join(["[events.types]", *lines]), err=True)
    if stop.is_set():
        raise Exit(130)
