"""Playing each planned episode once, however often the run is stopped and whatever fails on the way."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from pydantic import TypeAdapter

from envharness.core.binding import Layers, Task
from envharness.core.concurrency import gather
from envharness.core.data import content_id, plain
from envharness.core.episode import Episode, Phase, Spend, StopReason
from envharness.core.errors import Displaced, Incomplete
from envharness.models.protocol import Model, PassingFault
from envharness.policies.protocol import Policy
from envharness.rollout.asking import AskingExecutor
from envharness.rollout.loop import play, play_here
from envharness.rollout.plan import Plan
from envharness.rollout.pools import Pool, SharingExecutor
from envharness.rollout.recorder import counting_steps
from envharness.rollout.session import Fault
from envharness.rollout.settings import Limits
from envharness.store.keyed_lock import KeyedLock
from envharness.store.run_store import RunStore

Result = TypeVar("Result")
_WORKER_FAULTS = (StopReason.WORKER_LOST, StopReason.ENV_TIMEOUT)
_PASSING_FAULTS = (StopReason.MODEL_FAULT, *_WORKER_FAULTS)
_MENDABLE_FAULTS = (StopReason.ENV_ERROR, StopReason.AGENT_ERROR, *_WORKER_FAULTS)
_MOST_MOVES = 3
_OUTAGE_EPISODES = 32

_replays: ContextVar[dict[str, int | None] | None] = ContextVar("replays", default=None)


@contextlib.contextmanager
def counting_replays(spend: Spend) -> Iterator[None]:
    """Notes in `spend` the environment steps behind all that is `remembered` meanwhile, once each."""
    steps: dict[str, int | None] = {}
    token = _replays.set(steps)
    try:
        yield
    finally:
        _replays.reset(token)
        for count in steps.values():
            spend.add_uncharged(count)


class Engine:
    def __init__(self, store: RunStore, pools: tuple[Pool, Pool], limits: Limits, max_steps: int, seed: int) -> None:
        self.store, self.limits, self.max_steps, self.seed = store, limits, max_steps, seed
        self._stepwise, self._bulk = pools
        self._slots = asyncio.Semaphore(limits.concurrency)
        self._making = KeyedLock()
        self._policies: list[str] = store.record("policies") or []
        """The first two that played in this folder. A second one may have learned from the first one's episodes."""
        self._given_up: set[str] = set()
        self._model_faults_in_a_row = 0
        self.env_model: Model | None = None
        """What answers `ask_model`."""
        self.outcomes: Counter[str] = Counter()
        """Of the episodes that this command has used so far, stored ones included."""
        self.replayable = 0
        """How many of them a model fault left unscored. Resuming plays those again."""
        self.steps = self.unusable_steps = 0
        """In those episodes: all the policy's steps, and those in which it gave no usable action."""
        self.playing: dict[str, Episode] = {}
        """The episodes in progress, by id."""

    def plan(self, policy: Policy, task: Task, layers: Layers, phase: Phase, label: str, sample: int) -> Plan:
        return Plan(
            task, layers, phase, sample, label, policy.id, self.max_steps, self.seed, self.store.as_stored(layers)
        )

    async def rollouts(
        self, policy: Policy, task: Task, layers: Layers, phase: Phase, label: str, samples: Iterable[int]
    ) -> list[Episode]:
        """In sample order."""
        return await gather(lambda n: self.play(self.plan(policy, task, layers, phase, label, n), policy), samples)

    async def play(self, plan: Plan, policy: Policy) -> Episode:
        if len(self._policies) < 2 and policy.id not in self._policies:
            self._policies.append(policy.id)
            self.store.put_record("policies", "", self._policies)
        async with self._making.holding(plan.id):
            episode = self.store.episode(plan.id)
            if episode is None or self._deserves_replay(episode):
                async with self._slots:
                    episode = await self._play_through_faults(plan, policy)
                self.store.put_episode(episode)
                if episode.stop_reason in _MENDABLE_FAULTS:
                    self._given_up.add(plan.id)
                self._stop_in_an_outage(episode)
        await asyncio.sleep(0)  # stored and inline episodes never wait, and would keep Ctrl-C out
        self.outcomes[episode.outcome] += 1
        self.steps += len(episode.steps)
        self.unusable_steps += episode.unusable_steps
        self.replayable += episode.stop_reason == StopReason.MODEL_FAULT
        return episode

    async def compute(self, function: Callable[..., Result], *args: Any) -> Result:
        """Work on environments that needs no model, run where they run. Raises `Fault`."""
        async with self._slots:
            for _ in range(self.limits.replays):
                try:
                    return await self._in_pool(self._bulk, lambda executor: executor.call(function, *args))
                except Fault as fault:
                    if fault.reason not in _WORKER_FAULTS:
                        raise
            return await self._in_pool(self._bulk, lambda executor: executor.call(function, *args))

    async def remembered(
        self, shape: TypeAdapter[Result], key: Any, function: Callable[..., Result], *args: Any
    ) -> Result:
        """`compute`, done once in the life of the run folder for each `key`."""
        name = content_id(function.__name__, self.store.as_stored(plain(key)))
        async with self._making.holding(name):
            if (stored := self.store.record("computed", name)) is None:
                result, steps = await self.compute(counting_steps, function, *args)
                self.store.put_record("computed", name, {"value": shape.dump_python(result), "steps": steps})
                stored = self.store.record("computed", name)  # so that a resumed run sees the very same
        if (replays := _replays.get()) is not None:
            replays[name] = stored.get("steps")
        return shape.validate_python(stored["value"])

    def _deserves_replay(self, stored: Episode) -> bool:
        """Nothing is decided on a model fault. Other faults stand once a policy may have learned without them."""
        if stored.stop_reason in _MENDABLE_FAULTS and stored.id not in self._given_up:
            return stored.phase in ("test", "audit") or len(self._policies) < 2
        return stored.stop_reason == StopReason.MODEL_FAULT

    async def _play_through_faults(self, plan: Plan, policy: Policy) -> Episode:
        async def play_at(executor: SharingExecutor) -> Episode:
            if policy.portable:
                episode = await executor.call(play_here, plan, executor.shared(policy.id, policy))
            else:
                episode = self.playing[plan.id] = plan.blank_episode()
                try:
                    await play(plan, policy, executor, episode)
                finally:
                    del self.playing[plan.id]
            if isinstance(executor, AskingExecutor):
                episode.tokens += executor.tokens
                episode.cost += executor.cost
            return episode

        for _ in range(self.limits.replays + 1):
            try:
                episode = await self._in_pool(self._bulk if policy.portable else self._stepwise, play_at, plan.id)
            except (Fault, PassingFault) as error:
                fault = error if isinstance(error, Fault) else Fault(StopReason.MODEL_FAULT, str(error))
                episode = plan.blank_episode()
                episode.stop_reason, episode.cause = fault.reason, fault.cause
            if episode.stop_reason not in _PASSING_FAULTS:
                break
        return episode

    async def _in_pool(
        self, pool: Pool, work: Callable[[SharingExecutor], Awaitable[Result]], sample: str = ""
    ) -> Result:
        """Starts over when displaced, which costs no model call where the environment replays exactly."""
        for moves in range(100 * self.limits.concurrency):
            try:
                with pool.executor(movable=moves < _MOST_MOVES) as executor:
                    return await work(AskingExecutor(executor, self.env_model, sample) if self.env_model else executor)
            except Displaced:
                continue
        raise Incomplete("Worker after worker was lost.")

    def _stop_in_an_outage(self, episode: Episode) -> None:
        if episode.stop_reason != StopReason.MODEL_FAULT:
            self._model_faults_in_a_row = 0
            return
        self._model_faults_in_a_row += 1
        if self._model_faults_in_a_row >= max(_OUTAGE_EPISODES, self.limits.concurrency):
            raise Incomplete(f"{self._model_faults_in_a_row} episodes in a row got no reply: {episode.cause}")
