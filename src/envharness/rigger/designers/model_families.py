"""A language model's diagnosis across tasks, and its families."""

import json
import re

from envharness.core.data import shorten
from envharness.core.errors import InputError
from envharness.core.templates import render
from envharness.core.tools import sole_argument
from envharness.core.validating import validated
from envharness.models.protocol import ContextOverflow
from envharness.policies.builders import builder_of
from envharness.rigger.designers import Unreadable, Withdrawal
from envharness.rigger.designers.replies import json_in, tagged, unfenced
from envharness.rigger.family import Family
from envharness.rigger.records import TaskResult
from envharness.rigger.transcripts import transcripts
from envharness.rigger.weaknesses import Survey, Weakness
from envharness.sandbox.hooks import LIMITS
from envharness.sandbox.source import DIALECT

_MOST_WEAKNESSES = 4
_TASKS_LISTED, _TASKS_SHOWN, _TASKS_SHOWN_FOR_A_FAMILY = 100, 6, 2
_TYPES_SHOWN = 8
CHARS_PER_TOKEN = 3
LEAST_TRANSCRIPT_CHARS = 1000


async def find_weaknesses(survey: Survey) -> list[Weakness]:
    by_rate = sorted(survey.results, key=lambda result: result.observed.wins / result.observed.scored)
    shown = by_rate[:: max(len(by_rate) // _TASKS_SHOWN, 1)][:_TASKS_SHOWN]
    reply = await _ask(survey, "survey", shown, results=survey.results[:_TASKS_LISTED], most=_MOST_WEAKNESSES)
    found: dict[str, Weakness] = {}
    for block in reply.split("</weakness>")[:-1]:
        name = "-".join(re.findall(r"\w+", (tagged("name", block) or "").lower()))[:60]
        numbers = set(re.findall(r"\d{1,6}", tagged("tasks", block) or ""))
        tasks = [result.task.id for number, result in enumerate(survey.results, 1) if str(number) in numbers]
        if name and (sentence := " ".join((tagged("what", block) or "").split())):
            found.setdefault(name, Weakness(name=name, sentence=shorten(sentence, 600), tasks=tasks))
    return list(found.values())[:_MOST_WEAKNESSES]


async def write_family(survey: Survey, weakness: Weakness, layers: list[str]) -> Family | Withdrawal | Unreadable:
    shown = sorted(survey.results, key=lambda result: result.task.id not in weakness.tasks)[:_TASKS_SHOWN_FOR_A_FAMILY]
    more = {"weakness": weakness, "attempts": survey.attempts(weakness), "ready_layers": layers}
    types = sorted({result.task.type for result in survey.results})
    reply = await _ask(survey, "family", shown, **more, types=types, other_goals=_other_goals(survey, shown))
    if (body := tagged("family", reply)) is None:
        reason = tagged("withdraw", reply)
        unread = Unreadable("The reply held no complete <family>…</family>. Follow the reply format exactly.")
        return unread if reason is None else Withdrawal(shorten(reason.strip(), 400))
    try:
        written = {
            "name": weakness.name,
            "change": shorten(" ".join((tagged("change", body) or "").split()), 400),
            "task_types": re.findall(r"[^\s,]+", tagged("types", body) or ""),
            "setup_code": unfenced(tagged("setup", body) or ""),
            "narrate": (tagged("narrate", body) or "").strip().lower() in ("yes", "true"),
            "rules_code": unfenced(tagged("rules", body) or ""),
            "ready_layers": json_in("layers", body) or {},
            "chain": json_in("chain", body),
        }
        return validated(Family, written, "")
    except InputError as error:
        return Unreadable(f"The family is malformed. {shorten(str(error).strip(), 300)}")


def _other_goals(survey: Survey, shown: list[TaskResult]) -> dict[str, str]:
    """For each type without a transcript, one goal. Designers otherwise keep a family to the types that they saw."""
    seen = {result.task.type for result in shown}
    others = {result.task.type: result for result in survey.results if result.task.type not in seen}
    played = {name: survey.observed(result)[0] for name, result in list(others.items())[:_TYPES_SHOWN]}
    return {name: shorten(" ".join((one.goal or one.start).split()), 200) for name, one in played.items()}


def _as_written(family: Family | None) -> str:
    parts = {} if family is None else {"change": family.change, "setup": family.setup_code, "rules": family.rules_code}
    parts["layers"] = json.dumps(family.ready_layers) if family and family.ready_layers else ""
    return "\n".join(f"<{name}>\n{shorten(text, 3000)}\n</{name}>" for name, text in parts.items() if text)


async def _ask(survey: Survey, step: str, shown: list[TaskResult], **more: object) -> str:
    context, so_far = survey.context, survey.so_far
    brief, settings = await context.brief(shown[0].task), context.study.designer
    variables = {
        "brief": brief,
        "argument": sole_argument(brief.tools),
        "policy_reads": builder_of(context.study.policy).reads,
        "instructions": settings.instructions.strip(),
        "chains": settings.chains,
        "objective": context.objective.describe(),
        "harm_checks": settings.harm_checks != "none",
        "max_steps": context.max_steps,
        "sandbox": f"{DIALECT} {LIMITS}",
        "as_written": _as_written,
        **more,
    }
    system = render(__package__, f"{step}_system", **variables)
    frame = render(__package__, step, **variables, observed=[], latest="")
    room = max(settings.context_tokens * CHARS_PER_TOKEN - len(system) - len(frame), LEAST_TRANSCRIPT_CHARS)
    while True:
        each = min(room // (len(shown) + bool(survey.latest)), 6000)
        observed = [(result, transcripts(survey.observed(result), each)) for result in shown]
        prompt = render(__package__, step, **variables, observed=observed, latest=transcripts(survey.latest, each))
        try:
            return await context.ask("designer", prompt, so_far.spend, system=system, sample=so_far.label)
        except ContextOverflow:
            if room <= LEAST_TRANSCRIPT_CHARS:
                raise
            room = min(room, each * len(shown)) // 2
