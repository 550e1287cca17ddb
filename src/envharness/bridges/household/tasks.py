"""From a seed to a task: a furnished room, the things in it, and a goal."""

import functools
import random
import zlib
from collections import Counter
from dataclasses import dataclass

from envharness.bridges.household.catalog import CLEAN, COOL, HEAT, ROOMS, Room, Treatment, kind_of, preposition

TRAIN_TASKS = 600
TEST_TASKS = 240
TASK_TYPES = (
    "pick_and_place",
    "look_under_lamp",
    "clean_and_place",
    "heat_and_place",
    "cool_and_place",
    "pick_two_and_place",
)

_TREATMENTS = {"clean_and_place": CLEAN, "heat_and_place": HEAT, "cool_and_place": COOL}
_FEWEST_RECEPTACLES, _MOST_RECEPTACLES = 5, 10
_ONE_LAYOUT_HELD_OUT_IN = 4
_MISPLACED_SHARE = 0.1
_SPARE_COPY_SHARE = 0.3


@dataclass(frozen=True)
class Goal:
    object_kind: str
    destination_kind: str | None
    """None if the object is to be looked at under the lamp."""
    treatment: Treatment | None
    count: int

    def sentence(self) -> str:
        if self.destination_kind is None:
            return f"Look at {_with_article(self.object_kind)} under the desklamp."
        # The kind is never made plural, so that it matches the word in the commands.
        what = f"{self.treatment.condition} {self.object_kind}" if self.treatment else self.object_kind
        what = _with_article(what) if self.count == 1 else f"two {what} items"
        return f"Put {what} {preposition(self.destination_kind)} {_with_article(self.destination_kind)}."


@dataclass(frozen=True)
class Chore:
    """One task, as it starts."""

    seed: int
    task_type: str
    room: str
    goal: Goal
    contents: tuple[tuple[str, tuple[str, ...]], ...]
    """Each receptacle, with the objects that it holds."""
    lamp_at: str | None


def split_of(seed: int) -> str:
    return "test" if TRAIN_TASKS <= seed < TRAIN_TASKS + TEST_TASKS else "train"


@functools.lru_cache(maxsize=4096)
def chore_for(seed: int) -> Chore:
    rng = random.Random(seed)
    task_type = TASK_TYPES[seed % len(TASK_TYPES)]
    treatment, needs_lamp = _TREATMENTS.get(task_type), task_type == "look_under_lamp"
    rooms = [room for room in ROOMS if not treatment or treatment in room.treatable]
    room = rng.choice([room for room in rooms if room.lamp_stands or not needs_lamp])
    receptacles = _layout(rng, room, split_of(seed))

    wanted = rng.choice(room.treatable[treatment] if treatment else list(room.homes))
    destination = None if needs_lamp else _destination(rng, room.homes[wanted], receptacles)
    goal = Goal(wanted, destination, treatment, count=2 if task_type == "pick_two_and_place" else 1)

    contents = _scatter(rng, room, receptacles, goal)
    stands = [name for name in receptacles if kind_of(name) in room.lamp_stands]
    lamp_at = rng.choice(stands) if stands else None
    return Chore(seed, task_type, room.name, goal, contents, lamp_at)


def further_goals(chore: Chore) -> dict[str, Goal]:
    """By their sentences: each other kind of thing, to each kind of place that holds none of it at the start."""
    present = {(kind_of(thing), kind_of(place)) for place, held in chore.contents for thing in held}
    things = sorted({thing for thing, _ in present} - {chore.goal.object_kind})
    places = sorted({kind_of(place) for place, _ in chore.contents})
    goals = [Goal(thing, place, None, 1) for thing in things for place in places if (thing, place) not in present]
    return {goal.sentence(): goal for goal in goals}


def _layout(rng: random.Random, room: Room, split: str) -> list[str]:
    """A layout's own checksum assigns it to a split, so no seed, however large, trains on a held-out one."""
    while True:
        extra = rng.randint(_FEWEST_RECEPTACLES, _MOST_RECEPTACLES) - len(room.fixtures)
        kinds = sorted([*room.fixtures, *rng.sample(room.furniture, extra)])
        held_out = zlib.crc32(" ".join(kinds).encode()) % _ONE_LAYOUT_HELD_OUT_IN == 0
        if held_out == (split == "test"):
            return _numbered(kinds)


def _destination(rng: random.Random, homes: tuple[str, ...], receptacles: list[str]) -> str:
    present = sorted({kind_of(name) for name in receptacles})
    fitting = [kind for kind in homes if kind in present]
    # With one fitting place, that one is left for the object to start in.
    return rng.choice(fitting if len(fitting) > 1 else [kind for kind in present if kind not in fitting])


def _scatter(
    rng: random.Random, room: Room, receptacles: list[str], goal: Goal
) -> tuple[tuple[str, tuple[str, ...]], ...]:
    others = [kind for kind in room.homes if kind != goal.object_kind]
    objects = [goal.object_kind] * (goal.count + (rng.random() < _SPARE_COPY_SHARE))
    objects += rng.choices(others, k=rng.randint(2, len(receptacles) + 2))
    rng.shuffle(objects)

    by_kind: dict[str, list[str]] = {}
    for name in receptacles:
        by_kind.setdefault(kind_of(name), []).append(name)
    contents: dict[str, list[str]] = {name: [] for name in receptacles}
    for kind, name in zip(objects, _numbered(objects), strict=True):
        barred = goal.destination_kind if kind == goal.object_kind else None  # no task starts solved, even in part
        place = _place(rng, room.homes[kind], [place for place in by_kind if place != barred])
        contents[rng.choice(by_kind[place])].append(name)
    return tuple((name, tuple(sorted(held))) for name, held in contents.items())


def _place(rng: random.Random, homes: tuple[str, ...], allowed: list[str]) -> str:
    """Each home is twice as likely as the next, and now and then a thing is left anywhere."""
    fitting = [kind for kind in homes if kind in allowed]
    if not fitting or rng.random() < _MISPLACED_SHARE:
        return rng.choice(allowed)
    return rng.choices(fitting, weights=[0.5**rank for rank in range(len(fitting))])[0]


def _numbered(kinds: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for kind in kinds:
        seen[kind] += 1
        names.append(f"{kind} {seen[kind]}")
    return names


def _with_article(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"
