"""The shopping goals of a product, numbered as WebShop generates them."""

import math
import random
from typing import Any

from pydantic import BaseModel

from envharness.bridges.webshop.products import Product

_PRICE_STEPS = [10.0 * step for step in range(1, 100)]
_NO_LIMIT = 1_000_000.0


class Goal(BaseModel, frozen=True):
    asin: str
    instruction: str
    attributes: list[str]
    options: dict[str, str] | list[str]
    """Synthetic goals name each option; crowd workers gave only values. The reward treats the two differently."""
    price_limit: float


def usable_instructions(written: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [entry for entry in written if entry["instruction_attributes"]]


def human_goal(product: Product, written: list[dict[str, Any]], position: int) -> Goal:
    entry = usable_instructions(written)[position]
    limit, clause = _price_limit(product, f"{product.asin} human {position}")
    return Goal(
        asin=product.asin,
        instruction=entry["instruction"].strip(".") + clause,
        attributes=entry["instruction_attributes"],
        options=entry["instruction_options"],
        price_limit=limit,
    )


def count_synthetic(product: Product, mined: dict[str, Any]) -> int:
    """One for each combination of options."""
    return 0 if mined.get("instruction") is None else math.prod(map(len, product.options.values()))


def synthetic_goal(product: Product, mined: dict[str, Any], position: int) -> Goal:
    chosen = {}
    for name in sorted(product.options, reverse=True):  # the last option varies fastest
        position, choice = divmod(position, len(product.options[name]))
        chosen[name] = product.options[name][choice]
    options = dict(sorted(chosen.items()))
    wishes = ", and ".join(f"{name}: {value}" for name, value in options.items())
    limit, clause = _price_limit(product, f"{product.asin} synthetic")
    return Goal(
        asin=product.asin,
        instruction=mined["instruction"] + (f" with {wishes}" if wishes else "") + clause,
        attributes=mined["instruction_attributes"],
        options=options,
        price_limit=limit,
    )


def _price_limit(product: Product, seed: str) -> tuple[float, str]:
    """WebShop's draw, which it leaves unseeded: the greater of two of the next four tens."""
    above = [step for step in _PRICE_STEPS if step > product.price][:4]
    if len(above) < 2:
        return _NO_LIMIT, ""
    limit = max(random.Random(seed).sample(above, 2))
    return limit, f", and price lower than {limit:.2f} dollars"
