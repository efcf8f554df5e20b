"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftline.config import ClientSettings, load_config
from driftline.errors import ConfigError

DataFile = Annotated[
    Path, Argument(metavar="FILE", help="CSV, JSON Lines, Parquet or ARFF, compressed or not.")
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The file's text encoding, such as cp1252 or utf-16.")
]
Decimal = Annotated[
    str | None,
    Option(metavar="MARK", help="A CSV file's decimal mark, . or , where it is ambiguous."),
]
Brokers = Annotated[str | None, Option(metavar="HOST:PORT", help="The Kafka cluster.")]
Rate = Annotated[
    float | None, Option(min=0.001, help="Events a second. Without it, as fast as possible.")
]
KafkaConfig = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="A config whose [kafka] settings to use, as for TLS."),
]


def client_settings(brokers: str | None, config: Path | None) -> ClientSettings:
    settings = dict(load_config(config).kafka) if config else {}
    if brokers:
        settings["bootstrap.servers"] = brokers
    if not settings:
        raise ConfigError("Name the cluster with --brokers HOST:PORT.")
    return settings
