"""`driftline exporter`"""

from typing import TYPE_CHECKING, Any

from typer import echo

from driftline.cli.service import (
    ConfigPath,
    Host,
    Port,
    chosen_port,
    log_to_stderr,
    until_signalled,
)

if TYPE_CHECKING:
    from confluent_kafka import Consumer


def exporter(config: ConfigPath, host: Host = None, port: Port = None) -> None:
    """Serve a pipeline's metrics to Prometheus."""
    from driftline.config import load_config
    from driftline.monitoring.collector import PipelineCollector
    from driftline.monitoring.exporter import follow, serving
    from driftline.streaming import clients
    from driftline.streaming.probe import connect

    log_to_stderr()
    settings = load_config(config)
    host = host or settings.exporter.host
    port = chosen_port(port, settings.exporter.port)
    connect(settings.kafka)
    group = {"group.id": settings.topic("exporter")}  # never joined, but brokers authorise it

    def consumer(own: dict[str, Any]) -> "Consumer":
        return clients.consumer(settings.kafka, own | group)

    collector = PipelineCollector(settings.name)
    with until_signalled() as stop, serving(collector, host, port) as bound:
        echo(f"Serving {settings.name} on http://{host}:{bound}/metrics", err=True)
        follow(collector, consumer, settings.topic("metrics"), stop)
