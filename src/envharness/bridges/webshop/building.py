"""Turning WebShop's files into a database of products and goals, and a search index, in one pass."""

import contextlib
import random
import sqlite3
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envharness.bridges.webshop import goals
from envharness.bridges.webshop.options import Files
from envharness.bridges.webshop.products import Product, is_for_sale, product_from
from envharness.bridges.webshop.records import by_asin, reading, records
from envharness.bridges.webshop.reward import full_marks
from envharness.bridges.webshop.search import indexing

DATABASE, INDEX = "shop.sqlite", "search"
MOST_GOALS = 20_000
"""Of each kind. There are 12,087 human goals; the full catalogue makes millions of synthetic ones."""
_SHUFFLE_SEED = 233
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE products (row INTEGER PRIMARY KEY, asin TEXT UNIQUE, product TEXT);
CREATE TABLE goals (kind TEXT, number INTEGER, department TEXT, winnable INTEGER, asin TEXT, instruction TEXT,
                    goal TEXT, PRIMARY KEY (kind, number));
"""


def build(files: Files, folder: Path) -> None:
    mined, written = by_asin(files.attributes), by_asin(files.instructions)
    starts = {"human": array("q", [0]), "synthetic": array("q", [0])}
    with contextlib.closing(sqlite3.connect(folder / DATABASE)) as database, database:
        database.executescript(_SCHEMA)
        with indexing(folder / INDEX) as add_to_index:
            for row, product in enumerate(_products(files, mined)):
                database.execute(
                    "INSERT INTO products VALUES (?, ?, ?)", (row, product.asin, product.model_dump_json())
                )
                add_to_index(row, product.searchable_text())
                with reading(files.instructions):
                    humans = len(goals.usable_instructions(written.get(product.asin, [])))
                synthetics = goals.count_synthetic(product, mined.get(product.asin, {}))
                starts["human"].append(starts["human"][-1] + humans)
                starts["synthetic"].append(starts["synthetic"][-1] + synthetics)
        for kind, make_goal, source, path in (
            ("human", goals.human_goal, written, files.instructions),
            ("synthetic", goals.synthetic_goal, mined, files.attributes),
        ):
            for number, (row, position) in enumerate(_in_published_order(starts[kind])):
                (stored,) = database.execute("SELECT product FROM products WHERE row = ?", (row,)).fetchone()
                product = Product.model_validate_json(stored)
                with reading(path):
                    goal = make_goal(product, source[product.asin], position)
                facts = (product.department, full_marks(goal, product) is not None, goal.asin, goal.instruction)
                database.execute(
                    "INSERT INTO goals VALUES (?, ?, ?, ?, ?, ?, ?)", (kind, number, *facts, goal.model_dump_json())
                )


def _products(files: Files, mined: dict[str, Any]) -> Iterator[Product]:
    seen: set[str] = set()
    for number, record in enumerate(records(files.products), start=1):
        with reading(f"Product {number} of {files.products}"):
            if not is_for_sale(record) or record["asin"] in seen:
                continue
            with reading(files.attributes):
                attributes = list(mined.get(record["asin"], {}).get("attributes", []))
            product = product_from(record, attributes)
        seen.add(product.asin)
        yield product


def _in_published_order(starts: "array[int]") -> Iterator[tuple[int, int]]:
    """Each goal's product, and its place among that product's goals. Shuffling numbers spares making every goal."""
    order = array("q", range(starts[-1]))
    random.Random(_SHUFFLE_SEED).shuffle(order)
    for goal in order[:MOST_GOALS]:
        row = bisect_right(starts, goal) - 1
        yield row, goal - starts[row]
