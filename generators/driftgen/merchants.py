"""The kinds of merchant in `card-payments`, and the text and items on their payments."""

from typing import NamedTuple

import numpy as np


class Category(NamedTuple):
    amount: float
    """The median payment."""
    online: float
    """The share of its merchants that sell on the web."""
    trade: tuple[float, float, float, float]
    """How busy it is beside the others at night, in the morning, the afternoon and the evening."""
    goods: str


CATEGORIES = {
    "grocery": Category(32, 0.1, (1, 6, 6, 5), "bread milk fruit cheese wine soap rice eggs"),
    "cafe": Category(5, 0.0, (0.5, 7, 3, 1), "coffee tea croissant juice sandwich cake"),
    "dining": Category(28, 0.25, (2, 0.5, 4, 7), "pizza salad noodles burger dessert beer"),
    "transit": Category(3, 0.5, (2, 5, 3, 3), "single return day-pass parking bike-hire"),
    "fuel": Category(48, 0.0, (2, 3, 2, 2), "petrol diesel charging car-wash snacks"),
    "fashion": Category(60, 0.5, (1, 1, 3, 3), "shirt jeans shoes coat bag scarf"),
    "electronics": Category(120, 0.7, (1, 1, 1, 2), "phone cable headphones laptop gift-card"),
    "travel": Category(190, 0.9, (1, 0.5, 0.5, 1), "flight hotel luggage insurance car-hire"),
    "digital": Category(6, 1.0, (5, 1, 1, 4), "game music film e-book storage gift-card"),
}
_NAMES = "ALDER BRIGHT CORNER DELTA EAST GOLDEN HARBOUR LUNA MAPLE METRO NOVA OAK RIVER STAR UNION"
_TOWNS = "LEEDS LYON PORTO GHENT TURIN BREMEN MALMO CORK GRAZ BILBAO"
_PROCESSORS = "PAY* WEB* ONLINE* CHECKOUT*"
_MOST_ITEMS = 4


def descriptor(category: str, online: bool, random: np.random.Generator) -> str:
    """A merchant's line on a card statement."""
    name = f"{random.choice(_NAMES.split())} {category.upper()}"
    if online:
        return f"{random.choice(_PROCESSORS.split())} {name}"
    return f"{name} {random.integers(1, 100):03} {random.choice(_TOWNS.split())}"


def basket(category: str, random: np.random.Generator) -> tuple[str, ...]:
    size = min(random.geometric(0.5), _MOST_ITEMS)
    return tuple(random.permutation(CATEGORIES[category].goods.split())[:size].tolist())
