"""Misplace: the things that a task needs, moved to other places by legal actions."""

import random
from collections.abc import Generator, Iterator

from pydantic import Field

from envharness.core.errors import SetupError
from envharness.core.registry import register_harness
from envharness.layers._generated_setup import GeneratedSetup, SetupSettings
from envharness.layers._places import finds, kind_of, names_in, ways_to_places


class MisplaceSettings(SetupSettings):
    share: float = Field(default=1.0, ge=0, le=1, description="the chance that each thing is moved")


@register_harness("misplace")
class Misplace(GeneratedSetup[MisplaceSettings]):
    """Fetches each thing that the gold solution fetches, leaves it at a random place, and walks away.

    It knows no verb: the action that leaves a thing is one that taking it makes possible, with another place in it.
    """

    settings_type, reads_gold = MisplaceSettings, True

    def choose(self, chance: random.Random) -> Iterator[str]:
        ways, solution = ways_to_places(self.offered()), self.solution()
        moved = [found for found in finds(solution, list(ways.values())) if chance.random() < self.chosen.share]
        # A thing that lies where the solution ends would leave little of the task to do.
        last = {kind_of(name) for action in solution[-1:] for name in names_in(action)}
        others = sorted(place for place in ways if kind_of(place) not in last) or sorted(ways)
        for taking, thing, place in moved:
            before = yield from self._reach(ways[place], taking, place)
            leaving = chance.choice(
                [one for one in self.offered() if one not in before and names_in(one) == [thing, place]] or [""]
            )
            yield from self._tidy(place, before)
            other = chance.choice(others)
            before = yield from self._reach(ways[other], leaving.replace(place, other), other)
            if taking.replace(place, other) not in self.offered():
                raise SetupError(f"'{leaving}' did something else than leave {thing}.")
            yield from self._tidy(other, before)
        if away := [action for action in self.offered() if moved and action in ways.values()]:
            yield chance.choice(away)

    def _reach(self, way: str, wanted: str, place: str) -> Generator[str, None, list[str]]:
        """Goes there, acts on the place until `wanted` is possible, and does that. Gives what was on offer at first."""
        if way in self.offered():
            yield way
        on_arriving = self.offered()
        for action in reversed([one for one in on_arriving if names_in(one) == [place] and one != way]):
            if wanted not in self.offered() and action in self.offered():
                yield action
        if wanted not in self.offered():
            raise SetupError(f"Nothing at {place} makes '{wanted}' possible.")
        yield wanted
        return on_arriving

    def _tidy(self, place: str, on_arriving: list[str]) -> Iterator[str]:
        """Undoes what was done to the place itself, such as opening it."""
        yield from [one for one in self.offered() if names_in(one) == [place] and one not in on_arriving][:1]
