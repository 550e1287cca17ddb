"""The bridge's reset options, and the files that they name."""

from pathlib import Path
from typing import Literal, NamedTuple

from envharness.bridges._common import BridgeOptions
from envharness.core.errors import InputError

GoalKind = Literal["human", "synthetic"]

_GET_DATA = "docs/webshop.md says how to download WebShop's three files."
_PRODUCT_FILES = ("items_shuffle.json", "items_shuffle_1000.json")


class Options(BridgeOptions, frozen=True, coerce_numbers_to_str=True):
    bridge = "webshop"

    data: Path | None = None
    """The folder with WebShop's files, or the file of products in it."""
    goals: GoalKind | None = None
    """Default: the crowd workers' goals if they are enough to fill the published splits."""
    held_out: Literal["test", "eval"] = "test"
    """Which of the published held-out splits is listed."""
    task_id: str | None = None
    """One goal, whatever the seed: its id, or its number in WebShop's own order."""
    click_names: bool = False
    """Offer results as `click[item - NAME]`, for a policy that reads only the actions."""


class Files(NamedTuple):
    products: Path
    attributes: Path
    instructions: Path


def data_files(options: Options) -> Files:
    if options.data is None:
        raise InputError(f"webshop needs the option `data`: the folder with the products. {_GET_DATA}")
    given = options.data.expanduser().absolute()
    places = [given, *(folder / name for folder in (given, given / "data") for name in _PRODUCT_FILES)]
    products = next((path for path in places if path.is_file()), None)
    if products is None:
        problem = f"holds neither {' nor '.join(_PRODUCT_FILES)}" if given.is_dir() else "does not exist"
        raise InputError(f"No WebShop data: {given} {problem}. {_GET_DATA}")
    if not products.name.startswith("items_shuffle"):
        raise InputError(f"The option `data` names {products}. Name its folder, or an items_shuffle file.")
    attributes = products.with_name(products.name.replace("items_shuffle", "items_ins_v2"))
    files = Files(products, attributes, products.with_name("items_human_ins.json"))
    if missing := [path.name for path in files if not path.is_file()]:
        raise InputError(f"{products.parent} lacks {' and '.join(missing)}. {_GET_DATA}")
    return files
