"""Format version 1, as version 2 would have stored it.

Version 1 stored arrays as bare bytes, so `format1.json` has their dtypes. All the models of a slot
shared one schema, and each learner's model was a part of its own.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from driftline.storage.envelope import deserialize, serialize
from driftline.storage.model_file import ModelFile, StoredLearner
from driftline.storage.states import StoredState

MONITORS, LEARNERS = "monitor/", "learner/"
_PAYLOAD = np.dtype([("model", "<i4", 2), ("predicted", "<i2", 24)])
_WAITING_FEATURES = -1


class Slot(msgspec.Struct):
    """What a slot keeps of its old metadata, since parts are converted when they are first used."""

    schema: dict[str, Any]
    labels: list[Any]
    """The labels that waiting events have, by code."""
    joined_at: dict[int, int]
    """For each learner's number, the first event that it predicted."""


@cache
def _layouts() -> dict[str, Any]:
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=dict)


def state(packed: dict[str, Any], layout: str) -> StoredState:
    """`layout` is a state's name in `format1.json`, or a learner's type."""
    types = _layouts()[layout]
    stored = StoredState(values=dict(packed))
    for name, kind in (_layouts()[types] if isinstance(types, str) else types).items():
        value = stored.values.pop(name)
        if kind in _layouts():
            stored.states[name] = state(value, kind)
        else:
            stored.arrays[name] = kind, tuple(value[0]), memoryview(value[1])
    return stored


def _array(values: Any) -> tuple[str, tuple[int, ...], memoryview]:
    array = np.array(values, "<i8")
    return "<i8", array.shape, memoryview(array.tobytes())


def _serials(schema: dict[str, Any], width: int) -> list[int]:
    return [2 * at + f["categorical"] for at, f in enumerate(schema["features"][:width])]


def _model(schema: dict[str, Any], width: int, classes: int) -> ModelFile:
    features = []
    for feature in schema["features"][:width]:
        name, suffix = feature["name"], " (text)" if feature["categorical"] else " (number)"
        is_second = schema["evidence"].get(name.removesuffix(suffix), {}).get("mixed")
        own = {key: feature[key] for key in ("name", "categorical", "categories")}
        features.append(own | {"field": name.removesuffix(suffix) if is_second else name})
    counts = dict.fromkeys(("events", "reviewed_at", "field_count"), 0)
    encoder = StoredState(
        values=counts | {"features": features, "next_serial": width, "empty_cells": 0.0},
        arrays={"serials": _array(_serials(schema, width)), "fields": _array(np.zeros((32, 11)))},
    )
    target = StoredState(
        values={"outputs": classes, "values": schema["classes"][:classes]},
        arrays={"counts": _array(np.ones(classes))},
    )
    return ModelFile("classification", encoder, target, [])


def saved_model(serialized: bytes, what: str) -> ModelFile:
    saved = deserialize(serialized, what)
    schema, kind = saved["schema"], saved["type"]
    width, classes = len(schema["features"]), len(schema["classes"])
    model, stored = _model(schema, width, classes), state(saved["state"], kind)
    model.learners = [
        StoredLearner(kind, kind, saved["parameters"], _serials(schema, width), classes, stored)
    ]
    return model


def part_names(number: int, learners: Iterable[str]) -> list[str]:
    return [f"{MONITORS}{number}", *(f"{LEARNERS}{name}/{number}" for name in learners)]


def keyed_model(
    slot: Slot, number: int, types: Mapping[str, str], read: Callable[[str], bytes | None]
) -> ModelFile | None:
    """`types` has each learner's, by name. `read` gives a part."""
    monitors, *parts = map(read, part_names(number, types))
    if monitors is None:
        return None
    key, (width, classes), (packed,) = deserialize(monitors, f"The stored model {number}")
    model = _model(slot.schema, width, classes)
    model.key, model.monitors = key, state(packed, "engine.Monitors")
    model.target.states["monitor"] = model.monitors.states.pop("labels")
    for (name, kind), part in zip(types.items(), parts, strict=True):
        if part is not None:
            _, (width, classes), (progress, packed) = deserialize(part, f"A model of {name}")
            if kind == "majority" and classes == model.target.values["outputs"]:
                model.target.arrays["counts"] = _array(np.frombuffer(packed["counts"][1], "<f8"))
            states = state(packed, kind), state(progress, "engine.Progress")
            serials = _serials(slot.schema, width)
            model.learners.append(StoredLearner(name, kind, {}, serials, classes, *states))
    return model


def metadata(serialized: bytes, models: int) -> bytes:
    head = deserialize(serialized, "The snapshot")
    schema, join, events = head.pop("schema"), head.pop("join"), head["events"]
    features = {
        feature["name"]: {
            "field": own["field"],
            "categorical": feature["categorical"],
            "models": models,
            "present": events - missing,
            "words": feature["unreadable"],
        }
        for feature, own, missing in zip(
            schema["features"],
            _model(schema, len(schema["features"]), 0).encoder.values["features"],
            head.pop("missing"),
            strict=True,
        )
    }
    learners = {name: lane | {"number": lane["column"]} for name, lane in head["lanes"].items()}
    tally = join["tally"] and state(join["tally"], "engine.Tally")
    return serialize(
        head
        | {"learners": learners, "next_learner": 24}
        | {"fields": {"features": features}, "parts": head["blobs"]}
        | {"join": {"counters": tally, "largest_payload": 12 * len(features)}}
        | {"format1": Slot(schema, join["spellings"]["classes"], join["joined_at"])}
    )


def waiting_events(
    slot: Slot, packed: Any, payloads: list[bytes]
) -> tuple[StoredState, list[bytes]]:
    numbers = np.frombuffer(packed["with_payload"][1], "<i8").tolist()
    converted = [_payload(slot, *pair) for pair in zip(numbers, payloads, strict=True)]
    return state(packed, "engine.Events"), converted


def _payload(slot: Slot, number: int, old: bytes) -> bytes:
    """A waiting event. It kept a class for each learner, without probabilities or a memo."""
    head, x = np.frombuffer(old, _PAYLOAD, 1)[0], np.frombuffer(old, "<f8", -1, _PAYLOAD.itemsize)
    cells = np.zeros(len(x), [("serial", "<i4"), ("value", "<f8")])
    cells["serial"], cells["value"] = _serials(slot.schema, len(x)), x
    cells, predictions = cells[~np.isnan(x)], []
    for learner, first in slot.joined_at.items():
        if number >= first and (code := head["predicted"][learner]) >= 0:
            predictions.append(np.array([learner, 3, 0, 0, 0], "<i4"))
            predictions[-1].view("<f4")[2:4] = code
    start = np.array([*head["model"], _WAITING_FEATURES, 3 * len(cells)], "<i4")
    return b"".join(part.tobytes() for part in (start, cells, *predictions))
