"""A page as BrowserGym reads it: its elements get ids, and its accessibility tree becomes text."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from envharness.bridges._browser.elements import Element, find_elements

if TYPE_CHECKING:
    from playwright.sync_api import Page

_LAYOUT = ["LineBreak", "InlineTextBox"]  # newer browsers repeat all text, line by line
_TOO_LONG = "\n[The page is too long, so this is only what is in view. Scroll for more.]"


@dataclass
class Reading:
    tree: str
    elements: dict[str, Element]


def read_page(page: "Page", max_chars: int) -> Reading:
    from browsergym.core import observation
    from browsergym.utils.obs import flatten_axtree_to_str

    try:
        observation._pre_extract(page, lenient=True)
        properties = observation.extract_dom_extra_properties(observation.extract_dom_snapshot(page), scale_factor=1)
        tree = observation.extract_merged_axtree(page)
    finally:
        observation._post_extract(page)
    for node in tree["nodes"]:
        # BrowserGym leaves out a plain span or div even if a script makes it a link, and with it the id to click.
        if node["role"]["value"] == "generic" and properties.get(node.get("browsergym_id"), {}).get("clickable"):
            node["role"]["value"] = "element"
    flatten = functools.partial(flatten_axtree_to_str, tree, properties, with_clickable=True, ignored_roles=_LAYOUT)
    text = flatten()
    if len(text) > max_chars:
        text = flatten(filter_visible_only=True)
        text = text[: max_chars - len(_TOO_LONG)] + _TOO_LONG
    return Reading(text, find_elements(tree["nodes"], properties))
