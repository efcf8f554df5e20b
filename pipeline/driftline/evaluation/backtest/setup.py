"""The config of a backtest, from a config file and the options."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from driftline.config import (
    RECORD_KEY,
    Config,
    LearnerSpec,
    check_features,
    parse_config,
    read_document,
)
from driftline.errors import ConfigError
from driftline.events.files.base import DataFile
from driftline.events.files.reader import features_with_file_names, guess_label, with_file_names


def configure(
    file: DataFile, path: Path | None, label: str | None, learners: Sequence[str], joins: bool
) -> Config:
    """`label` and `learners` override the config at `path`. `joins` says there is a labels file."""
    document = {"name": "backtest", "events": {}} | (
        read_document(path, secrets=False) if path else {}
    )
    if joins and "labels" not in document:
        raise ConfigError(
            "--labels needs a --config with a [labels] section, which says how to join them."
        )
    for section in ("events", "labels"):
        if isinstance(table := document.get(section), dict):
            table.setdefault("topic", section)
    if isinstance(events := document["events"], dict):
        label = label or events.get("label")
        if label is None and not joins:
            if "labels" in document:
                raise ConfigError(
                    "The config joins late labels. Give their file with --labels, "
                    "or name a column of this one with --label."
                )
            if path is None or learners or document.get("learners"):
                label = guess_label(file)
        events["label"] = label
        if events.get("id") == RECORD_KEY and not joins:
            del events["id"]  # a file has no record keys, and only a join needs the id
    if not joins:
        document.pop("labels", None)
    config = parse_config(document)
    if joins and config.events.time is None:
        raise ConfigError("events.time is missing. Labels from a file are replayed by time.")
    config = replace(
        config,
        events=with_file_names(file, config.events),
        features=features_with_file_names(file, config.features),
        learners=[_spec(name, config) for name in dict.fromkeys(learners)] or config.learners,
    )
    check_features(config.features, config.events)  # under the file's own names
    return config


def _spec(name: str, config: Config) -> LearnerSpec:
    """The configured learner of that name, with its parameters, or else that type's defaults."""
    configured = (spec for spec in config.learners if spec.name == name)
    return next(configured, LearnerSpec(type=name, name=name))
