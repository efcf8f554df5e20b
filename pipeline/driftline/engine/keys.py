"""Model keys and event ids as 64-bit numbers, and the shard that each model belongs to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from driftline.events.rows import Positions, Rows
from driftline.events.values import as_text
from driftline.kernels.arrays import I64

NO_ID = 0


def digests(values: list[Any]) -> I64:
    """Equal for values that `as_text` spells alike, and `NO_ID` for None."""
    types = set(map(type, values))
    texts = values if types == {str} else map(str if types == {int} else as_text, values)
    hashed = map(xxh3_64_intdigest, map(str.encode, texts))
    numbers = np.fromiter(hashed, np.uint64, len(values)).view(np.int64)
    if type(None) in types:
        numbers[[value is None for value in values]] = NO_ID
    return numbers


def model_numbers(rows: Rows) -> tuple[I64, dict[int, str]]:
    """Each row's model, and the key of each of those models. Without keys there is model 0."""
    if rows.keys is None:
        return np.zeros(rows.size, np.int64), {}
    keys = [*rows.keys.values, ""]
    numbers = digests(keys)
    return numbers[rows.keys.codes], dict(zip(numbers.tolist(), keys, strict=True))


def shard_of(key: str, shards: int) -> int:
    return int(digests([key])[0] % shards)


def by_shard(rows: Rows, shards: int) -> Iterator[tuple[int, Positions]]:
    """The positions of the rows of each shard that has any."""
    if shards == 1:
        yield 0, slice(None)
        return
    owners = model_numbers(rows)[0] % shards
    for shard in np.unique(owners).tolist():
        yield shard, np.flatnonzero(owners == shard)
