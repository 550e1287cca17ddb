"""From one environment's episodes to a few skills."""

import re
from collections.abc import Sequence

from envharness.core.data import shorten
from envharness.core.templates import render
from envharness.learn.skill_bank import Skill
from envharness.models.protocol import ContextOverflow, Message, Model, Request, RequestRefused
from envharness.rigger.designers.replies import tagged
from envharness.rigger.records import Spend
from envharness.rigger.transcripts import transcript
from envharness.store.episode import Episode

_TRANSCRIPT_CHARS = (20_000, 6000, 1500)
_PHRASE_WORDS = 5


def contrast(episodes: Sequence[Episode]) -> list[Episode]:
    """The shortest win and the longest loss, where there is one."""
    wins = [episode for episode in episodes if episode.won]
    losses = [episode for episode in episodes if episode.outcome == "failure"]
    return sorted(wins, key=lambda e: len(e.steps))[:1] + sorted(losses, key=lambda e: -len(e.steps))[:1]


async def distil(
    model: Model, episodes: Sequence[Episode], change: str, most: int, sample: str, spend: Spend
) -> list[Skill]:
    pair = contrast(episodes)
    system = Message("system", render(__package__, "distil_system", most=most))
    for chars in _TRANSCRIPT_CHARS if pair else ():
        texts = [
            transcript(episode, chars, with_start=n == 0 or episode.start != pair[0].start)
            for n, episode in enumerate(pair)
        ]
        prompt = render(__package__, "distil", transcripts=texts, change=change)
        try:
            reply = await model.complete(Request([system, Message("user", prompt)], (), sample))
        except ContextOverflow:
            continue
        except RequestRefused:
            break
        spend.tokens += reply.usage.input + reply.usage.output
        spend.cost += reply.usage.cost or 0.0
        return [skill for skill in _read(reply.message.content, pair) if not _quotes_the_layer(skill, pair)][:most]
    return []


def _read(reply: str, sources: Sequence[Episode]) -> list[Skill]:
    skills = []
    for block in reply.split("</skill>")[:-1]:
        body = block.rpartition("<skill>")[2]
        title, when, do, scope = (
            " ".join((tagged(name, body) or "").split()) for name in ("title", "when", "do", "scope")
        )
        if title and when and do and not scope.lower().startswith("layer"):
            origin = {"episodes": [episode.id for episode in sources], "tasks": [sources[0].task]}
            skills.append(Skill(title=shorten(title, 120), when=shorten(when, 500), do=shorten(do, 1500), **origin))
    return skills


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[n : n + _PHRASE_WORDS]) for n in range(len(words) - _PHRASE_WORDS + 1)}


def _quotes_the_layer(skill: Skill, episodes: Sequence[Episode]) -> bool:
    """A skill that waits for words which only the layer says would never apply to an untouched task."""
    if not any(episode.touched for episode in episodes):
        return False
    steps = [step for episode in episodes for step in episode.steps]
    base = "\n".join(given.observation for step in steps for given in step.base)
    # Below its first line, a refusal only repeats the observation before it.
    shown = [
        step.observation.partition("\n")[0] if step.blocked else step.observation for step in steps if step.touched
    ]
    added = set().union(*map(_phrases, shown)) - _phrases(base)
    return "[blocked]" in skill.text().lower() or bool(added & _phrases(skill.when))
