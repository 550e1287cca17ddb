"""What rules may read of the household."""

from dataclasses import dataclass

from envharness.bridges.household.tasks import TASK_TYPES
from envharness.bridges.household.world import World

SCHEMA = f"""\
goal: str, the task in a sentence
task_type: str, one of {", ".join(TASK_TYPES)}
goal_object: str, the kind of object wanted, such as "mug"
goal_destination: str | None, the kind of receptacle it must reach, such as "shelf"; None for look_under_lamp
goal_condition: str | None, "clean", "hot" or "cold", if the object must be so
room: str, such as "kitchen"
location: str | None, the receptacle where the agent stands, such as "shelf 1"; None at the door
holding: str | None, the one object carried, such as "mug 1"
contents: dict[str, list[str]], every receptacle and the objects in it, whether or not the agent has seen them
closed: dict[str, bool], the receptacles that can be opened, and whether each is closed now
conditions: dict[str, list[str]], the objects that have been treated, such as {{"mug 1": ["clean", "hot"]}}
lamp_at: str | None, the receptacle on which "desklamp 1" stands, if the room has one
lamp_on: bool
admissible_commands: list[str], the commands that would be accepted now
step_count: int, the policy's steps so far, refused ones included
won: bool"""


@dataclass
class HouseholdState:
    """A copy: changing it does not change the world. `SCHEMA` describes the fields."""

    goal: str
    task_type: str
    goal_object: str
    goal_destination: str | None
    goal_condition: str | None
    room: str
    location: str | None
    holding: str | None
    contents: dict[str, list[str]]
    closed: dict[str, bool]
    conditions: dict[str, list[str]]
    lamp_at: str | None
    lamp_on: bool
    admissible_commands: list[str]
    step_count: int
    won: bool


def snapshot(world: World, step_count: int) -> HouseholdState:
    chore, goal = world.chore, world.goals[-1]
    return HouseholdState(
        goal=goal.sentence(),
        task_type=chore.task_type,
        goal_object=goal.object_kind,
        goal_destination=goal.destination_kind,
        goal_condition=goal.treatment.condition if goal.treatment else None,
        room=chore.room,
        location=world.location,
        holding=world.holding,
        contents={name: list(held) for name, held in world.contents.items()},
        closed=dict(world.closed),
        conditions={thing: list(conditions) for thing, conditions in world.conditions.items()},
        lamp_at=chore.lamp_at,
        lamp_on=world.lamp_on,
        admissible_commands=world.commands(),
        step_count=step_count,
        won=world.won,
    )
