"""Reading format version 1, which stored arrays as bare bytes. `format1.json` has their dtypes."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from driftline.storage.versions import Fields


@cache
def _layouts() -> dict[str, Any]:
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=dict)


def state(packed: dict[str, Any], layout: str) -> Fields:
    """`layout` is a state's name in `format1.json`, or a learner's type."""
    types = _layouts()[layout]
    fields = Fields(packed)
    for name, kind in (_layouts()[types] if isinstance(types, str) else types).items():
        if kind in _layouts():
            fields[name] = state(packed[name], kind)
        else:
            shape, data = packed[name]
            fields[name] = np.frombuffer(data, kind).reshape(shape).copy()
    return fields
