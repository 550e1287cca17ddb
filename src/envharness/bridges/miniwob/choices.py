"""The obvious actions on a page, for a policy that can only choose from a list."""

import re
from collections.abc import Iterator

from envharness.bridges._browser.elements import Element

_CONTROLS = {"button", "checkbox", "link", "menuitem", "radio", "switch", "tab", "treeitem"}
_FIELDS = {"textbox", "searchbox", "spinbutton"}


def obvious_actions(goal: str, elements: dict[str, Element]) -> Iterator[str]:
    """A comment gives the element's name, since an id alone says nothing about what a click does."""
    quoted = dict.fromkeys(re.findall(r'"([^"]+)"', goal))
    for bid, element in elements.items():
        comment = f"  # {element.name}" if element.name else ""
        yield from (f"select_option({bid!r}, {choice!r})" for choice in dict.fromkeys(element.choices))
        if element.role in _FIELDS:
            yield from (f"fill({bid!r}, {text!r}){comment}" for text in quoted)
        if element.role in _CONTROLS | _FIELDS or (element.clickable and not element.choices):
            yield f"click({bid!r}){comment}"
    yield "noop(0)"
