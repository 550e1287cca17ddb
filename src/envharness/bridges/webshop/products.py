"""A product, as WebShop reads it from a scraped record."""

import random
import re
from typing import Any

from pydantic import BaseModel

_PRICE_IF_UNKNOWN = 100.0


class Product(BaseModel, frozen=True):
    asin: str
    name: str
    description: str
    features: list[str]
    options: dict[str, list[str]]
    price_tag: str
    price: float
    """What the reward compares. Where the tag gives a range, it is a hidden point in that range."""
    attributes: list[str]
    department: str
    query: str
    """The search under which the product was scraped."""
    categories: list[str]

    def searchable_text(self) -> str:
        options = (f"{name} {' '.join(values)}" for name, values in self.options.items())
        return " ".join([self.name, self.description, *self.features[:1], *options])

    def option_buttons(self) -> dict[str, str]:
        """Each value with the option that a click on it sets. As in WebShop, the last one listed takes the click."""
        return {value.strip(): name for name, values in self.options.items() for value in values if value.strip()}


def is_for_sale(record: dict[str, Any]) -> bool:
    return bool(record["asin"] != "nan" and len(record["asin"]) <= 10)


def product_from(record: dict[str, Any], attributes: list[str]) -> Product:
    features = record["small_description"]
    prices = [float(re.sub(r"[^\d.]", "", part)) for part in (record.get("pricing") or "").split("$")[1:3]]
    prices = prices or [_PRICE_IF_UNKNOWN]
    options = {
        encodable(name).lower(): [encodable(choice["value"]).strip().replace("/", " | ").lower() for choice in choices]
        for name, choices in (record["customization_options"] or {}).items()
        if choices is not None
    }
    return Product(
        asin=record["asin"],
        name=encodable(record["name"]),
        description=encodable(record["full_description"]),
        features=[encodable(feature) for feature in (features if isinstance(features, list) else [features])],
        options=options,
        price_tag=" to ".join(f"${price}" for price in prices),
        price=random.Random(record["asin"]).uniform(*prices) if len(prices) > 1 else prices[0],
        attributes=attributes,
        department=record["category"],
        query=encodable(record["query"]).lower().strip(),
        categories=[part.strip() for part in encodable(record["product_category"]).split("\u203a")],
    )


def encodable(text: str | None) -> str:
    """Scraping or a model can leave half of an emoji, which no UTF-8 file can hold."""
    return (text or "").encode(errors="replace").decode()
