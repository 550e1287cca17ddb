"""The room during an episode: which commands apply, what they do, and whether the goal holds."""

from collections.abc import Callable

from envharness.bridges.household.catalog import CLOSABLE, COOL, HEAT, LAMP, TREATMENT_AT, kind_of, preposition
from envharness.bridges.household.tasks import Chore, Goal

_OPPOSITE = {HEAT.condition: COOL.condition, COOL.condition: HEAT.condition}

_Effect = tuple[Callable[..., str], tuple[str, ...]]
"""A method of `World`, and its arguments."""


class World:
    def __init__(self, chore: Chore) -> None:
        self.chore = chore
        self.goals = [chore.goal]
        """All must hold at once. The last is the one that was posed last."""
        self.contents = {name: list(held) for name, held in chore.contents}
        self.closed = {name: True for name in self.contents if kind_of(name) in CLOSABLE}
        self.conditions: dict[str, list[str]] = {}
        self.location: str | None = None
        self.holding: str | None = None
        self.lamp_on = False
        self.won = False
        self.history: list[str] = []
        self._walks: dict[str, _Effect] = {f"go to {name}": (World._go, (name,)) for name in self.contents}
        self._effects = self._possible_effects()

    def commands(self) -> list[str]:
        return list(self._effects)

    def do(self, text: str) -> str | None:
        """Carry out a command and say what happened. None if it is refused, which changes nothing."""
        command = " ".join(text.lower().split())
        if command not in self._effects:
            return None
        effect, arguments = self._effects[command]
        outcome = effect(self, *arguments)
        self.history.append(command)
        self._judge()
        return f"{outcome} The task is done." if self.won else outcome

    def pose(self, goal: Goal) -> None:
        self.goals.append(goal)
        self.history.append(goal.sentence())
        self._judge()

    def _judge(self) -> None:
        self.won = all(map(self._holds, self.goals))
        self._effects = {} if self.won else self._possible_effects()

    def briefing(self) -> str:
        """Everything that a newcomer needs."""
        return (
            f"You are in a {self.chore.room}. It has: {', '.join(self.contents)}.\n"
            f"{self._look()} {self._inventory()}\n"
            + "".join(f"This must still hold: {goal.sentence()}\n" for goal in self.goals[:-1])
            + f"Your task: {self.goals[-1].sentence()}"
        )

    def _possible_effects(self) -> dict[str, _Effect]:
        """The one table behind both `commands` and `do`, so that they cannot disagree."""
        effects = dict(self._walks)
        here, held = self.location, self.holding
        if here:
            del effects[f"go to {here}"]
            if self.closed.get(here):
                effects[f"open {here}"] = (World._open, (here,))
            elif held:
                effects[f"move {held} to {here}"] = (World._move, (held, here))
            else:
                for thing in self.contents[here]:
                    effects[f"take {thing} from {here}"] = (World._take, (thing, here))
            if self.closed.get(here) is False:
                effects[f"close {here}"] = (World._close, (here,))
            if held and here in TREATMENT_AT:
                effects[f"{TREATMENT_AT[here].verb} {held} with {here}"] = (World._treat, (held, here))
            if here == self.chore.lamp_at and not self.lamp_on:
                effects[f"use {LAMP}"] = (World._light, ())
        effects["look"] = (World._look, ())
        effects["inventory"] = (World._inventory, ())
        return effects

    def _holds(self, goal: Goal) -> bool:
        if goal.destination_kind is None:
            in_the_light = self.lamp_on and self.location == self.chore.lamp_at
            return in_the_light and self.holding is not None and self._is_wanted(self.holding, goal)
        places = [held for name, held in self.contents.items() if held and kind_of(name) == goal.destination_kind]
        return sum(self._is_wanted(thing, goal) for held in places for thing in held) >= goal.count

    def _is_wanted(self, thing: str, goal: Goal) -> bool:
        if kind_of(thing) != goal.object_kind:
            return False
        return goal.treatment is None or goal.treatment.condition in self.conditions.get(thing, ())

    def _go(self, receptacle: str) -> str:
        self.location = receptacle
        return f"{self._look()} {self._inventory()}" if self.holding else self._look()

    def _open(self, receptacle: str) -> str:
        self.closed[receptacle] = False
        return f"You open {receptacle}. {self._view(receptacle)}"

    def _close(self, receptacle: str) -> str:
        self.closed[receptacle] = True
        return f"You close {receptacle}."

    def _take(self, thing: str, receptacle: str) -> str:
        self.contents[receptacle].remove(thing)
        self.holding = thing
        return f"You take {self._named(thing)} from {receptacle}."

    def _move(self, thing: str, receptacle: str) -> str:
        self.contents[receptacle].append(thing)
        self.holding = None
        return f"You leave {self._named(thing)} {preposition(receptacle)} {receptacle}."

    def _treat(self, thing: str, appliance: str) -> str:
        treatment = TREATMENT_AT[appliance]
        conditions = {*self.conditions.get(thing, ()), treatment.condition}
        self.conditions[thing] = sorted(conditions - {_OPPOSITE.get(treatment.condition)})
        return f"You {treatment.verb} {thing} with {appliance}. {self._inventory()}"

    def _light(self) -> str:
        self.lamp_on = True
        return f"You switch on {LAMP}."

    def _look(self) -> str:
        if self.location is None:
            return "You stand by the door."
        return f"You stand at {self.location}. {self._view(self.location)}"

    def _inventory(self) -> str:
        return f"You hold {self._named(self.holding)}." if self.holding else "Your hands are empty."

    def _view(self, receptacle: str) -> str:
        if self.closed.get(receptacle):
            return "It is closed."
        things = [self._named(thing) for thing in self.contents[receptacle]]
        if receptacle == self.chore.lamp_at:
            things.append(f"{LAMP} (lit)" if self.lamp_on else LAMP)
        return f"{preposition(receptacle).capitalize()} it: {', '.join(things) or 'nothing'}."

    def _named(self, thing: str) -> str:
        return f"{thing} ({', '.join(self.conditions[thing])})" if thing in self.conditions else thing
