"""Reading things and places out of actions, in worlds that name them by a word and a number."""

import re

_NAME = re.compile(r"\w+ \d+")


def names_in(action: str) -> list[str]:
    """A name is a word and its number."""
    return _NAME.findall(action)


def kind_of(name: str) -> str:
    return name.partition(" ")[0]


def ways_to_places(offered: list[str]) -> dict[str, str]:
    """For each name that an action holds alone, the first such action."""
    return {names[0]: action for action in reversed(offered) if len(names := names_in(action)) == 1}


def finds(solution: list[str], at_start: list[str]) -> list[tuple[str, str, str]]:
    """Each action that first uses a thing which no action at the start names, with that thing and its place."""
    places = {name for action in at_start for name in names_in(action)}
    found: dict[str, tuple[str, str, str]] = {}
    for action in solution:
        match names_in(action):
            case [thing, place] if thing not in places and place in places:
                found.setdefault(thing, (action, thing, place))
    return list(found.values())
