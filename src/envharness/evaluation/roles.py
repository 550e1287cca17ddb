"""Opening what a study names: its policy, designer and learner."""

import contextlib
from pathlib import Path

from pydantic import TypeAdapter

from envharness.core.concurrency import gather
from envharness.core.errors import InputError
from envharness.evaluation.fingerprint import hold_to
from envharness.evaluation.settings import Study, is_agent
from envharness.evaluation.splits import Splits
from envharness.learn.grpo import GrpoLearner
from envharness.learn.practice import Learner
from envharness.learn.retrieval import MeteredEmbedder
from envharness.learn.skill_bank import SkillBank
from envharness.learn.skills import SkillLearner, with_skills
from envharness.models.embedding import embedder_name, open_embedder
from envharness.models.inbox import InboxModel
from envharness.models.metering import Meter, MeteredModel
from envharness.models.protocol import Model
from envharness.models.providers import open_model
from envharness.models.settings import ModelSettings
from envharness.policies.agent import AgentPolicy, load_agent
from envharness.policies.language_model import LanguageModelPolicy
from envharness.policies.linear import LinearPolicy, imitate
from envharness.policies.protocol import Policy
from envharness.policies.settings import PolicySettings
from envharness.policies.visitor import Lobby, VisitorPolicy
from envharness.rigger.designers import Designer
from envharness.rigger.designers.brief import brief_of
from envharness.rigger.designers.from_file import FileDesigner, read_candidates
from envharness.rigger.objectives import Objective
from envharness.rollout.engine import Engine
from envharness.rollout.scripted import demonstration
from envharness.rollout.session import Fault
from envharness.store.episode import Episode

_DEMONSTRATION = TypeAdapter[Episode | None](Episode | None)


class Roles:
    def __init__(self, study: Study, splits: Splits, engine: Engine, closing: contextlib.AsyncExitStack) -> None:
        self._study, self._splits, self._engine, self._closing = study, splits, engine, closing
        self.meter = Meter(engine.store, study.limits.max_tokens, study.limits.max_cost)
        self.notes: list[str] = []
        self.lobby: Lobby | None = None
        """Where the episodes of the policy `mcp` wait, while `serve` is there to hand them out."""
        self._embedder: MeteredEmbedder | None = None

    def model(self, settings: ModelSettings, role: str) -> Model:
        if settings.model == "inbox":
            return MeteredModel(InboxModel(self._engine.store, role), role, self.meter)
        provider = open_model(settings)
        self._closing.push_async_callback(provider.aclose)
        return MeteredModel(provider, role, self.meter)

    def embedder(self) -> MeteredEmbedder:
        if self._embedder is None:
            name = embedder_name(self._study.learner)
            hold_to(self._engine.store, "embedder", {"the embedder": name})
            embedder = open_embedder(name, self._study.learner)
            self._closing.push_async_callback(embedder.aclose)
            self._embedder = MeteredEmbedder(embedder, self.meter)
        return self._embedder

    async def policy(self, settings: PolicySettings, name: str = "policy") -> Policy:
        assert settings.model
        if settings.model == "linear":
            return await self._linear(settings, name)
        if settings.model == "mcp":
            return VisitorPolicy(name, self.lobby)
        policy: Policy
        if is_agent(settings.model):
            policy = AgentPolicy(name, load_agent(settings.model), settings.timeout)
        else:
            policy = LanguageModelPolicy(name, self.model(settings, name), settings)
        if settings.skills:
            bank = SkillBank.load(settings.skills)
            policy = await with_skills(policy, bank, self.embedder(), self._study.learner.skills, name)
        return policy

    async def _linear(self, settings: PolicySettings, name: str) -> LinearPolicy:
        temperature = 1.0 if settings.temperature is None else settings.temperature
        engine, train = self._engine, self._splits.train
        try:
            if (await brief_of(engine, (train or self._splits.test)[0])).admissible is None:
                raise InputError(
                    f"The `linear` policy chooses among admissible actions, and {self._study.env.name} lists none. "
                    "Set policy.model or $MODEL, or give the bridge admissible_actions()."
                )
            if settings.weights:
                return LinearPolicy(name, LinearPolicy.load(settings.weights).weights, temperature)
            found = await gather(
                lambda task: engine.remembered(_DEMONSTRATION, task.id, demonstration, task),
                train[: settings.warm_start],
            )
        except Fault as fault:
            raise InputError(f"{self._study.env.name} failed before any episode: {fault.cause}") from None
        examples = [episode for episode in found if episode]
        if settings.warm_start and not examples:
            self.notes.append("No training task has a gold solution to imitate, so `linear` starts out at random.")
        return imitate(name, examples, temperature)

    def designer(self, objective: Objective) -> Designer:
        settings = self._study.designer
        if settings.candidates:
            return FileDesigner(read_candidates(Path(settings.candidates)), self._engine, self._splits.train)
        if settings.model == "search":
            from envharness.rigger.designers.search import SearchDesigner

            return SearchDesigner(self._engine, settings.chains)
        from envharness.rigger.designers.language_model import ModelDesigner  # loads the sandbox

        reads = self._study.policy.model != "linear"
        return ModelDesigner(self.model(settings, "designer"), settings, objective, self._engine, policy_reads=reads)

    def learner(self) -> Learner:
        study = self._study
        if study.policy.model == "linear":
            return GrpoLearner(self._engine, study.learner.grpo)
        return SkillLearner(
            self._engine,
            self.model(study.learner, "learner"),
            self.embedder(),
            study.learner.skills,
            self._splits.validation,
            study.rollouts.evaluate,
            counts_tokens=study.policy.model != "inbox" and not is_agent(study.policy.model),
        )
