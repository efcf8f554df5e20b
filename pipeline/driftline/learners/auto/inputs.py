"""A row as the linear models and the network read it: standardised numbers, and tokens."""

import math

import numpy as np

from driftline.events.schema import MAX_CODES
from driftline.kernels.arrays import F32, F64, I16, I32, Flags, grown
from driftline.kernels.compiler import kernel
from driftline.kernels.numerics import mix
from driftline.kernels.simd import whole_lanes
from driftline.kernels.state import State
from driftline.learners.auto.taming import Taming, is_sentinel, rank_score
from driftline.learners.parts.scaling import Scaler, standard

_TOKENS = 1200
"""For one categorical field. Room grows as the root of their number, since most are small."""
_MOST_TOKENS = 8192


class Inputs(State):
    """A token stands for a category, or for a feature that is missing."""

    taming: Taming
    numbers: F32
    """A one, and then each numeric feature; padded with zeros to whole lanes."""
    used: int
    """How many of `numbers` are not padding."""
    tokens: I32
    count: int
    """How many of `tokens` the row has."""
    offsets: I32
    """Where each feature starts in `token_of`: first its missing value, then its categories."""
    token_of: I16
    """One more than the token; zero for a value that has not been learned."""
    novel: bool
    """Whether the row has a value without a token."""
    issued: int
    room: int
    """How many tokens there can be. Values that come after that share them."""

    def grow(self, categorical: Flags) -> None:
        self.taming.grow(len(categorical))
        cells = np.where(categorical, MAX_CODES + 1, 1)
        fields = int(categorical.sum())
        self.used = 1 + len(categorical) - fields
        self.numbers = np.zeros(whole_lanes(self.used), np.float32)
        self.numbers[0] = 1
        self.tokens = np.zeros(len(categorical), np.int32)
        self.offsets = cells.cumsum() - cells
        self.token_of = grown(self.token_of, int(cells.sum()))
        for_categories = int(_TOKENS * math.sqrt(fields))
        self.room = min(_MOST_TOKENS, len(categorical) + for_categories)


@kernel
def encode(inputs: Inputs, scaler: Scaler, x: F64, learning: np.bool_) -> None:
    """Fill `numbers` and `tokens`. A new value gets its token only when `learning`."""
    taming, position, count, inputs.novel = inputs.taming, 1, 0, False
    for j in range(len(x)):
        missing = math.isnan(x[j])
        if not scaler.categorical[j]:
            if taming.reviews[j]:
                missing = missing or is_sentinel(taming, j, x[j])
                inputs.numbers[position] = 0.0 if missing else rank_score(taming, j, x[j])
            else:
                inputs.numbers[position] = standard(scaler, j, x[j])
            position += 1
            if not missing:
                continue
        cell = inputs.offsets[j] + (0 if missing else 1 + int(x[j]))
        if learning and not inputs.token_of[cell]:
            if inputs.issued < inputs.room:
                inputs.issued += 1
                inputs.token_of[cell] = inputs.issued
            else:
                inputs.token_of[cell] = inputs.room - mix(cell) % (inputs.room // 2)
        if inputs.token_of[cell]:
            inputs.tokens[count] = inputs.token_of[cell] - 1
            count += 1
        else:
            inputs.novel = True
    inputs.count = count
