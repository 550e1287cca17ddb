"""A short way to win a task, for one who knows where everything is."""

import itertools

from envharness.bridges.household.catalog import LAMP, kind_of
from envharness.bridges.household.tasks import Chore
from envharness.bridges.household.world import World


def solve(chore: Chore) -> list[str]:
    """The shortest of the plans that fetch each choice of the wanted objects."""
    goal = chore.goal
    wanted = [(thing, place) for place, held in chore.contents for thing in held if kind_of(thing) == goal.object_kind]
    return min((_plan(chore, chosen) for chosen in itertools.combinations(wanted, goal.count)), key=len)


def _plan(chore: Chore, chosen: tuple[tuple[str, str], ...]) -> list[str]:
    # Each command is tried on a real world, which refuses the needless ones, such as opening a shelf.
    world, goal = World(chore), chore.goal
    destination = next((name for name in world.contents if kind_of(name) == goal.destination_kind), None)
    for thing, place in chosen:
        commands = [f"go to {place}", f"open {place}", f"take {thing} from {place}"]
        if treatment := goal.treatment:
            commands += [f"go to {treatment.appliance}", f"{treatment.verb} {thing} with {treatment.appliance}"]
        if destination:
            commands += [f"go to {destination}", f"open {destination}", f"move {thing} to {destination}"]
        else:
            commands += [f"go to {chore.lamp_at}", f"use {LAMP}"]
        for command in commands:
            world.do(command)
    return world.history
