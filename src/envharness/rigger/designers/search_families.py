"""The weaknesses that code can find across tasks, and the family that `search` writes for each."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envharness.core.concurrency import gather
from envharness.core.episode import Episode
from envharness.core.tools import action_text
from envharness.layers._places import finds, kind_of
from envharness.rigger.designers.search_words import Vocabulary, words_in
from envharness.rigger.diagnosis import Counts
from envharness.rigger.family import ChainPlan, Family
from envharness.rigger.records import TaskResult
from envharness.rigger.signs import SIGNS, sightings
from envharness.rigger.weaknesses import Survey, Weakness

_FEWEST_TASKS = 2
_SPARE_STEPS = 2


@dataclass(frozen=True)
class _Observed:
    result: TaskResult
    episodes: list[Episode]
    solution: list[str]
    at_start: list[str]

    @property
    def fetched(self) -> list[str]:
        """The things that the solution has to find."""
        return [kind_of(thing) for _, thing, _ in finds(self.solution, self.at_start)]

    @functools.cached_property
    def signs_in_calls(self) -> set[str]:
        lost = (seen for played, seen in sightings(self.episodes) if not played.episode.won)
        return {kind for seen in lost for kind, sighting in seen.items() if sighting.call.arguments is not None}

    def found(self, episode: Episode) -> bool:
        used = {word for step in episode.steps for word in words_in(step.text)}
        return used.issuperset(self.fetched)


def _by_heart(task: _Observed) -> bool:
    counts = Counts.of(task.episodes)
    return not counts.losses or any(len(win.steps) <= len(task.solution) + _SPARE_STEPS for win in counts.wins)


def _never_finds(task: _Observed) -> bool:
    return any(not episode.won and not task.found(episode) for episode in task.episodes)


def _fails_late(task: _Observed) -> bool:
    return len(task.solution) > 1 and any(not episode.won and task.found(episode) for episode in task.episodes)


def _misuses(task: _Observed) -> bool:
    right = [words_in(action) for action in task.solution]
    fetching = {words_in(action)[0] for action, _, _ in finds(task.solution, task.at_start)}
    done = (words_in(step.text) for episode in task.episodes if not episode.won for step in episode.steps)
    fetched = set(task.fetched)
    return any(fetched.intersection(words) and words[0] not in fetching and words not in right for words in done)


def _repeats_refusals(task: _Observed) -> bool:
    return any(times > 2 * len(task.episodes) for times in Counts.of(task.episodes).invalid.values())


_SIGNS: dict[str, tuple[Callable[[_Observed], bool], str]] = {
    "by-heart": (_by_heart, "Wins without looking, so it may know these tasks by their names and not by what it sees."),
    "searching": (_never_finds, "Loses without ever finding the thing that the task needs."),
    "finishing": (_fails_late, "Makes a start, and then loses in the steps that follow."),
    "recovering": (_misuses, "Does the wrong thing with what it has fetched, and does not put that right."),
    "refusals": (_repeats_refusals, "Sends an action again and again although it is refused."),
    "stopping": (lambda task: Counts.of(task.episodes).stops_early, "Ends the episode with the task not done."),
}
_FOR_TOOL_CALLS: dict[str, dict[str, Any]] = {
    "ignored-error": {
        "ready_layers": {"timeouts": {"chance": {"from": 0.2, "to": 0.6}}},
        "change": "Some calls time out, and must be sent again.",
    },
    "repeated-write": {
        "ready_layers": {"lost_replies": {"chance": {"from": 0.4, "to": 1.0}}},
        "change": "Some calls take effect, but their reply is lost.",
    },
    "giving-up": {
        "ready_layers": {"rate_limit": {"chance": {"from": 0.15, "to": 0.6}}},
        "change": "A rate limit refuses some calls, and then lifts.",
    },
}
"""From a sign to its family. Where actions are plain text, these are not looked for."""


async def _observed(survey: Survey) -> list[_Observed]:
    async def one(result: TaskResult) -> _Observed:
        brief, gold = await survey.context.brief(result.task), await survey.context.gold(result.task)
        return _Observed(
            result, survey.observed(result), [action_text(one, brief.tools) for one in gold], brief.admissible or []
        )

    return await gather(one, survey.results)


async def find_weaknesses(survey: Survey) -> list[Weakness]:
    tasks = await _observed(survey)
    found = [
        Weakness(name=name, sentence=sentence, tasks=[task.result.task.id for task in tasks if shows(task)])
        for name, (shows, sentence) in _SIGNS.items()
    ]
    for kind in _FOR_TOOL_CALLS if survey.context.study.diagnoses_by_signs else ():
        showing = [task.result.task.id for task in tasks if kind in task.signs_in_calls]
        found.append(Weakness(name=kind, sentence=f"{SIGNS[kind].name}.", tasks=showing))
    return sorted(
        (one for one in found if len(one.tasks) >= min(_FEWEST_TASKS, len(tasks))), key=lambda one: -len(one.tasks)
    )


async def write_family(survey: Survey, weakness: Weakness) -> Family | None:
    """The first of its ideas for this weakness that has not been tried."""
    tasks = await _observed(survey)
    goals = [task.episodes[0].goal for task in tasks]
    words = Vocabulary(goals, [task.solution for task in tasks], [task.at_start for task in tasks])
    lists, small, linked = words.interchangeable(), words.small_words(), words.verbs_with_their_objects()
    kept, fetches = sorted(words.needed_by_verbs()), any(task.fetched for task in tasks)
    renamed = {"rename": {"shuffle": lists}} if lists else {}
    types = sorted({task.result.task.type for task in tasks if task.result.task.id in weakness.tasks})

    def drill(change: str, spare: int, names: list[list[str]], start: dict[str, Any], **more: Any) -> list[Any]:
        """Short episodes tell which step mattered, and a cap keeps them from being won by trying everything."""
        layers: dict[str, Any] = {"fewer_places": {"spare": spare, "keep": kept}, **start}
        if names or small or linked:
            layers["rename"] = {"shuffle": [*names, *small], "linked": linked, "asked_as": words.asked_as()}
        return [{"ready_layers": layers, "paced": True, "change": change, **more}] if fetches else []

    moved: dict[str, Any] = {"misplace": {}}
    elsewhere = {"ready_layers": moved, "change": "What the task needs is moved to a random place."}
    mishaps = {
        "ready_layers": {"mishaps": {"fail": {"from": 0.1, "to": 0.5}}},
        "change": "Some actions fail, and say so.",
    }
    chained = {"chain": ChainPlan(), "change": "Another task follows, within the same steps."}
    head_start = {"head_start": {"narrate": True, "most": {"from": 1.0, "to": 0.5}}, **renamed}
    by_weakness: dict[str, list[Any]] = {
        "by-heart": [
            *drill("In a smaller world, things are moved, and places trade names.", 1, lists, moved),
            *[{"ready_layers": renamed, "change": "Things of the same kind trade names."}] * bool(renamed),
            elsewhere,
            mishaps,
        ],
        "searching": [*drill("In a smaller world, what the task needs is moved.", 1, [], moved), elsewhere],
        "finishing": [
            *drill("Only the places that the task needs are open.", 0, lists, moved, task_types=types),
            {"ready_layers": head_start, "task_types": types, "change": "The first steps are already done."},
        ],
        "recovering": drill("A mistake has just been made.", 0, lists, {"false_start": {"narrate": True}}),
        "refusals": [mishaps],
        "stopping": [chained] * bool(survey.context.study.designer.chains),
        **{kind: [family] for kind, family in _FOR_TOOL_CALLS.items()},
    }
    ideas = by_weakness[weakness.name][len(survey.attempts(weakness)) :]
    return Family.model_validate({"name": weakness.name, **ideas[0]}) if ideas else None
