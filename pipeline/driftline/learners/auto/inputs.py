"""A row as the linear models and the network read it: standardised numbers, and tokens."""

import math
from typing import NamedTuple

import numpy as np

from driftline.events.schema import MAX_CODES
from driftline.kernels.arrays import F32, F64, I16, I32, I64, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.simd import whole_lanes
from driftline.kernels.state import State, scratch
from driftline.learners.auto.quantiles import QuantileTransform, is_sentinel, normal_score
from driftline.learners.parts.scaling import Scaler, standard

_TOKENS = 1200
"""For one categorical field. The total grows as the root of their number, since most are small."""
_MAX_TOKENS = 8192


class KeptInputs(NamedTuple):
    """What becomes of the inputs when features are dropped, by their former positions."""

    numbers: I64
    tokens: I64
    constant_tokens: I64
    """The tokens for a dropped feature being missing. It now always is, so they join the bias."""


class Inputs(State):
    """A row as the linear models and the network see it. A token is a category or a gap."""

    quantiles: QuantileTransform
    token_of: I16
    """One more than the token; zero for a value that has not been learned."""
    assigned: int
    """How many tokens are in use."""
    capacity: int = scratch()
    """How many tokens there can be. Values that come after that share them."""
    offsets: I32 = scratch()
    """Where each feature starts in `token_of`: first its missing value, then its categories."""
    numbers: F32 = scratch()
    """A one, and then each numeric feature; padded with zeros to whole SIMD vectors."""
    used: int = scratch()
    """How many of `numbers` are not padding."""
    tokens: I32 = scratch()
    count: int = scratch()
    """How many of `tokens` the row has."""
    has_new_value: bool = scratch()
    """Whether the row has a value without a token."""

    def grow(self, categorical: Flags) -> None:
        self.quantiles.grow(len(categorical))
        cells = np.where(categorical, MAX_CODES + 1, 1)
        self.used = 1 + len(categorical) - int(categorical.sum())
        self.numbers = np.zeros(whole_lanes(self.used), np.float32)
        self.numbers[0] = 1
        self.tokens = np.zeros(len(categorical), np.int32)
        self.offsets = cells.cumsum() - cells
        self.token_of = grown(self.token_of, int(cells.sum()))
        self.capacity = _token_capacity(categorical)

    def sharing_tokens(self) -> "Inputs":
        """A second row in the same layout. It holds until this one grows."""
        own = {"numbers": self.numbers.copy(), "tokens": self.tokens.copy()}
        return Inputs(token_of=self.token_of, offsets=self.offsets, used=self.used, **own)

    def keep_features(self, categorical: Flags, kept: I64) -> KeptInputs:
        """`categorical` describes the features before. Tokens that no longer fit are forgotten."""
        stays = np.isin(np.arange(len(categorical)), kept)
        constant = self.token_of[self.offsets[~stays]].astype(np.int64)
        token_of = self.token_of[stays.repeat(np.diff(self.offsets, append=len(self.token_of)))]
        tokens = np.unique(token_of[token_of > 0])[: _token_capacity(categorical[kept])]
        self.token_of = np.where(np.isin(token_of, tokens), tokens.searchsorted(token_of) + 1, 0)
        self.assigned = len(tokens)
        self.quantiles.keep_features(kept)
        self.grow(categorical[kept])
        numbers = np.flatnonzero(np.append(True, stays[~categorical]))
        return KeptInputs(numbers, tokens.astype(np.int64) - 1, constant[constant > 0] - 1)


def _token_capacity(categorical: Flags) -> int:
    return min(_MAX_TOKENS, len(categorical) + int(_TOKENS * math.sqrt(categorical.sum())))


@kernel
def encode(inputs: Inputs, scaler: Scaler, x: F64, learning: np.bool_) -> None:
    """Fill `numbers` and `tokens`. A new value gets its token only when `learning`."""
    quantiles, position, inputs.count, inputs.has_new_value = inputs.quantiles, 1, 0, False
    for j in range(len(x)):
        missing = math.isnan(x[j])
        if not scaler.categorical[j]:
            if quantiles.fits[j]:
                missing = missing or is_sentinel(quantiles, j, x[j])
                inputs.numbers[position] = 0.0 if missing else normal_score(quantiles, j, x[j])
            else:
                inputs.numbers[position] = standard(scaler, j, x[j])
            position += 1
            if not missing:
                continue
        cell = inputs.offsets[j] + (0 if missing else 1 + int(x[j]))
        if learning and not inputs.token_of[cell]:
            if inputs.assigned < inputs.capacity:
                inputs.assigned += 1
                inputs.token_of[cell] = inputs.assigned
            else:
                inputs.token_of[cell] = inputs.capacity - mix(cell) % (inputs.capacity // 2)
        add_token(inputs, cell)


@inlined
def add_token(inputs: Inputs, cell: int) -> None:
    if inputs.token_of[cell]:
        inputs.tokens[inputs.count] = inputs.token_of[cell] - 1
        inputs.count += 1
    else:
        inputs.has_new_value = True
