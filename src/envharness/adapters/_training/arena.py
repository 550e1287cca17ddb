"""The engine and a run folder, opened for a policy that a trainer holds."""

import contextlib
import functools
import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace

from envharness.adapters._training.transcript import ChatFormat, Room, Sampler, Tokens, Transcript
from envharness.adapters.curriculum import Curriculum, Group, Result
from envharness.evaluation.preflight import Prepared, prepare
from envharness.evaluation.results import Folder
from envharness.evaluation.settings import Study
from envharness.evaluation.workbench import Workbench, open_workbench
from envharness.policies.language_model import Conversation, LanguageModelPolicy
from envharness.policies.protocol import Move, View
from envharness.policies.settings import PolicySettings
from envharness.rigger.settings import DesignerSettings
from envharness.rollout.plan import Plan
from envharness.store.episode import Episode, Phase

Turnstile = Callable[[], contextlib.AbstractContextManager[Sampler]]
"""Gives one episode its sampler, for as long as it plays."""

_PHASES: dict[str, Phase] = {"train": "train", "validation": "validate", "test": "test"}


@dataclass(frozen=True)
class Played:
    episode: Episode
    tokens: Tokens

    @property
    def result(self) -> Result:
        return Result(self.episode.won if self.episode.scored else None, len(self.episode.steps))


@dataclass(frozen=True)
class _Member(Plan):
    group_seed: int = 0

    @functools.cached_property
    def seed(self) -> int:
        return self.group_seed


@dataclass
class _Trainee:
    id: str
    settings: PolicySettings
    chat: ChatFormat
    room: Room
    turnstile: Turnstile
    tokens: Tokens = field(default_factory=Tokens)
    """Of the episode that started last. The engine starts one again when its worker is lost."""
    portable = False

    def player(self, episode_id: str, seed: int) -> "_Player":
        leaving = contextlib.ExitStack()
        transcript = Transcript(episode_id, self.chat, self.room, leaving.enter_context(self.turnstile()))
        self.tokens = transcript.tokens
        return _Player(LanguageModelPolicy(self.id, transcript, self.settings).player(episode_id, seed), leaving)


@dataclass(frozen=True)
class _Player:
    conversation: Conversation
    leaving: contextlib.ExitStack

    async def act(self, view: View) -> Move:
        return await self.conversation.act(view)

    def close(self) -> None:
        self.leaving.close()


class Arena:
    def __init__(self, bench: Workbench, chat: ChatFormat, room: Room) -> None:
        self._bench, self._chat, self._settings = bench, chat, bench.prepared.study.policy
        self._room = replace(room, reply=self._settings.max_output_tokens)

    async def play(self, group: Group, member: int, step: int, turnstile: Turnstile) -> Played:
        policy, label = self._trainee(step, turnstile), f"{group.split} group {group.number}"
        where = group.task, group.layers, _PHASES[group.split]
        plan = _Member(*where, member, label, policy.id, group.max_steps, group_seed=group.seed)
        episode = await self._bench.engine.play(plan, policy)
        return Played(episode, policy.tokens)

    async def rig(self, curriculum: Curriculum, step: int, turnstile: Turnstile) -> None:
        await curriculum.rig_on(self._bench, self._trainee(step, turnstile))

    def _trainee(self, step: int, turnstile: Turnstile) -> _Trainee:
        # A step that is repeated after a crash may have other weights, so no stored episode may stand in for it.
        return _Trainee(f"step {step} ({secrets.token_hex(4)})", self._settings, self._chat, self._room, turnstile)


@contextlib.asynccontextmanager
async def open_arena(
    study: Study, folder: Folder, chat: ChatFormat, room: Room, *, rigs: bool = False
) -> AsyncIterator[Arena]:
    async with open_workbench(_prepared(study, rigs), folder) as bench:
        yield Arena(bench, chat, room)
        bench.engine.store.put_record("progress", "", {"command": "rig", "complete": True})


def _prepared(study: Study, rigs: bool) -> Prepared:
    """Asks for no key of a model that will not be called."""
    named = study.with_models()
    designer = named.designer if rigs else DesignerSettings(model="search")
    keyless = named.model_copy(update={"policy": PolicySettings(model="linear"), "designer": designer})
    prepared = prepare(keyless, "rig", only_checking=True)
    as_tokens = {"model": "trainer", "action_format": "text", "images": False, "context": None}
    update = {
        "policy": named.policy.model_copy(update=as_tokens),
        "rollouts": named.rollouts.model_copy(update={"audit": 0}),  # training measures the environments anyway
        "limits": prepared.study.limits,
    }
    return replace(
        prepared, study=named.model_copy(update=update), max_steps=named.policy.max_steps or prepared.max_steps
    )
