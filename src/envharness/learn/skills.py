"""Learning by skills: practise, distil, merge, and put the nearest into the policy's prompt."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from envharness.core.binding import Task
from envharness.core.concurrency import gather
from envharness.core.errors import Incomplete
from envharness.learn.distillation import distil
from envharness.learn.practice import Material, Progress
from envharness.learn.retrieval import MeteredEmbedder, SkillAdviser, without_near_duplicates
from envharness.learn.settings import SkillSettings
from envharness.learn.skill_bank import Skill, SkillBank
from envharness.models.protocol import Model
from envharness.policies.agent import AgentPolicy
from envharness.policies.language_model import LanguageModelPolicy
from envharness.policies.protocol import Policy
from envharness.rigger.records import Spend
from envharness.rollout.engine import Engine
from envharness.store.episode import Episode, StopReason


def bank_of(policy: Policy) -> SkillBank:
    adviser = getattr(policy, "adviser", None)
    return adviser.bank if isinstance(adviser, SkillAdviser) else SkillBank()


async def with_skills(
    policy: Policy, bank: SkillBank, embedder: MeteredEmbedder, settings: SkillSettings, name: str
) -> Policy:
    assert isinstance(policy, LanguageModelPolicy | AgentPolicy)
    return replace(policy, id=name, adviser=SkillAdviser(bank, await embedder.vectors(bank.skills), embedder, settings))


def require_replies(episodes: Sequence[Episode]) -> None:
    """What is learned must not depend on which episodes an outage happened to spare."""
    for episode in episodes:
        if episode.stop_reason == StopReason.MODEL_FAULT:
            raise Incomplete(f"An episode that learning needs got no reply: {episode.cause}")


@dataclass(frozen=True)
class SkillLearner:
    engine: Engine
    model: Model
    embedder: MeteredEmbedder
    settings: SkillSettings
    validation: Sequence[Task]
    validation_rollouts: int
    counts_tokens: bool
    """False for a policy whose tokens nobody counts. Its budget is in steps."""

    def used(self, spend: Spend) -> int:
        return spend.tokens if self.counts_tokens else spend.steps

    async def learn(self, progress: Progress, material: Material, budget: int, arm: str, label: str) -> None:
        groups = await self._practise(progress, material, budget, arm, label)
        sources = [(practice.change, group) for practice, group in zip(material.environments, groups, strict=True)]
        sources += [("", list(group)) for group in material.imported]

        async def skills_from(position: int) -> list[Skill]:
            change, group = sources[position]
            sample = f"{arm}/{label}/{position}"
            return await distil(self.model, group, change, self.settings.per_environment, sample, progress.spend)

        found = [
            skill
            for skills in await gather(skills_from, range(len(sources)), self.engine.limits.concurrency)
            for skill in skills
        ]
        bank = bank_of(progress.policy).merge(SkillBank(skills=found))
        bank = await without_near_duplicates(bank, self.embedder, self.settings.merge_above)
        learned = await with_skills(progress.policy, bank, self.embedder, self.settings, f"{arm}/{label}")
        if self.settings.keep_helpful:
            bank = await self._helpful(progress, learned, f"{arm}/{label}")
            learned = await with_skills(progress.policy, bank, self.embedder, self.settings, f"{arm}/{label}/helpful")
        progress.policy = learned

    async def _practise(
        self, progress: Progress, material: Material, budget: int, arm: str, label: str
    ) -> list[list[Episode]]:
        """Goes round the environments until the budget is spent, and plays in each at least once."""
        environments, policy, store = material.environments, progress.policy, self.engine.store
        groups = [
            [episode for name in practice.episodes if (episode := store.episode(name))] for practice in environments
        ]
        turn, own = 0, Spend()

        async def play(position: int) -> Episode:
            practice, sample = environments[position], len(groups[position])
            plan = self.engine.plan(policy, practice.task, practice.layers, "train", f"{arm}/{label}", sample)
            groups[position].append(episode := await self.engine.play(plan, policy))
            return episode

        wave = [position for position, group in enumerate(groups) if not group]
        while environments and (wave or self.used(progress.spend) < budget):
            if not wave:
                each = self.used(own) / own.rollouts if own.rollouts else 0
                affordable = math.ceil((budget - self.used(progress.spend)) / each) if each else len(environments)
                wave = [(turn + n) % len(environments) for n in range(min(affordable, len(environments)))]
                turn += len(wave)
            played, wave = await gather(play, wave), []
            require_replies(played)
            own.add_episodes(played)
            progress.spend.add_episodes(played)
            if not any(episode.scored and (episode.tokens or not self.counts_tokens) for episode in played):
                break  # nothing is being spent, so the budget would never run out
        return groups

    async def _helpful(self, progress: Progress, learned: Policy, label: str) -> SkillBank:
        """Each skill is credited with the gain on the validation tasks for which it was retrieved."""
        adviser = getattr(learned, "adviser", None)
        assert isinstance(adviser, SkillAdviser)
        gains: dict[int, list[float]] = {}

        async def measure(task: Task) -> None:
            samples = range(self.validation_rollouts)
            played = await gather(
                lambda policy: self.engine.rollouts(policy, task, (), "validate", label, samples),
                [progress.policy, learned],
            )
            for episodes in played:
                require_replies(episodes)
                progress.spend.add_episodes(episodes)
            before, after = ([episode for episode in episodes if episode.scored] for episodes in played)
            if before and after:
                gain = statistics.fmean(e.won for e in after) - statistics.fmean(e.won for e in before)
                for position in await adviser.positions(after[0].goal or after[0].start):
                    gains.setdefault(position, []).append(gain)

        await gather(measure, self.validation)
        earlier = {skill.text() for skill in bank_of(progress.policy).skills}
        skills = enumerate(adviser.bank.skills)
        return SkillBank(skills=[s for n, s in skills if s.text() in earlier or math.fsum(gains.get(n, [])) > 1e-9])

    def keep(self, policy: Policy, arm: str, repeat: int) -> None:
        self.engine.store.put_record(
            "skills", f"{arm}/{repeat}", {"arm": arm, "repeat": repeat, "bank": bank_of(policy)}
        )
