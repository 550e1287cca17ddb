"""From a study's `policy` section to a policy. Each kind says here what the rest of a run must know about it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from envharness.core.concurrency import gather
from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import agents
from envharness.policies.agent import AgentPolicy, checked_agent, takes_skills
from envharness.policies.language_model import OPENING, LanguageModelPolicy
from envharness.policies.linear import LinearPolicy, imitate
from envharness.policies.protocol import Policy
from envharness.policies.remote import RemotePolicy
from envharness.policies.settings import PolicySettings

if TYPE_CHECKING:
    from envharness.rollout.context import Context


class PolicyBuilder(ABC):
    learner = "skills"
    """The study's learner, unless it names another."""
    counts_tokens = False
    reads = True
    """It understands prose."""
    needs_admissible = False
    metered = True
    """All its model calls, if it makes any, go through the run's meter."""
    unused: tuple[str, ...] = ("weights", "options")
    """Keys of the section that it ignores."""

    def __init__(self, settings: PolicySettings) -> None:
        self.settings = settings

    def preflight(self) -> None:  # noqa: B027
        """Raises `InputError` if it cannot be built."""

    def require_skills(self) -> None:
        """Raises `InputError` unless it can be given skills."""
        raise InputError(f"The policy `{self.settings.model}` cannot be given skills.")

    def first_prompt(self) -> str | None:
        """The text that `system_prompt` stands for, also when it is unset. None if that key has no effect."""
        return None

    def require_playable(self, bridge: type[ActionableEnv], name: str, lists_actions: bool = True) -> None:
        if self.needs_admissible and (
            bridge.admissible_actions is ActionableEnv.admissible_actions or not lists_actions
        ):
            raise InputError(
                f"The `{self.settings.model}` policy chooses among admissible actions, and {name} lists none. "
                "Set policy.model or $MODEL, or give the bridge admissible_actions()."
            )

    @abstractmethod
    async def build(self, context: "Context", name: str) -> Policy: ...


class LanguageModel(PolicyBuilder):
    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self.counts_tokens = settings.model != "inbox"

    def require_skills(self) -> None:
        pass

    def first_prompt(self) -> str:
        return self.settings.system_prompt or OPENING

    async def build(self, context: "Context", name: str) -> Policy:
        return LanguageModelPolicy(name, context.model(name, self.settings), self.settings, store=context.engine.store)


class OwnAgent(PolicyBuilder):
    metered, unused = False, ("weights",)

    def __init__(self, settings: PolicySettings, agent: Any) -> None:
        super().__init__(settings)
        self.agent = checked_agent(agent, settings.name, settings.options)

    def require_skills(self) -> None:
        if not takes_skills(self.agent):
            raise InputError(
                f"{self.settings.name} cannot be given skills. "
                "Add a method reset(self, skills), which gets them as text."
            )

    async def build(self, context: "Context", name: str) -> Policy:
        return AgentPolicy(name, self.agent, self.settings.timeout, options=self.settings.options)


class OwnLoop(PolicyBuilder):
    """A function `solve`, or else the section's `command`. Its modules load late, since they bring a web server."""

    def __init__(self, settings: PolicySettings, solve: Callable[..., Any] | None = None) -> None:
        super().__init__(settings)
        self.solve, self.counts_tokens = solve, settings.proxied
        self.unused = ("weights", "temperature", "reasoning_effort", "max_output_tokens", "context", "stream")
        if not settings.proxied:
            self.unused += ("system_prompt", "base_url")

    def preflight(self) -> None:
        from envharness.models.proxy.upstream import require_proxiable
        from envharness.policies.own_loop.agents import require_runnable

        require_runnable(self.settings, self.solve)
        if self.settings.proxied:
            require_proxiable(self.settings.model or "")

    def require_skills(self) -> None:
        if not self.settings.proxied:
            raise InputError(
                f"{self.settings.name} gets skills through the proxy, which has no model. "
                "Write policy: {agent: …, model: PROVIDER/NAME}, and have the agent call task.base_url."
            )

    def first_prompt(self) -> str | None:
        return (self.settings.system_prompt or "") if self.settings.proxied else None

    async def build(self, context: "Context", name: str) -> Policy:
        from envharness.models.proxy.upstream import Upstream
        from envharness.policies.own_loop.agents import runner_of
        from envharness.policies.own_loop.player import OwnLoopPolicy
        from envharness.policies.own_loop.server import AgentServer

        settings, study, server = self.settings, context.study, AgentServer()
        upstream = None
        if settings.proxied:
            upstream = Upstream(settings, context.meter.account(name, settings), context.note_of_server)
            context.closing.push_async_callback(upstream.aclose)
        await server.start()
        context.closing.push_async_callback(server.aclose)
        roles = study.policy, study.designer, study.learner, study.env.model, study.comparison.tested
        run = await runner_of(settings, self.solve, roles, context.closing)
        return OwnLoopPolicy(name, run, settings, context.max_steps, server, context.engine.store, upstream)


class Linear(PolicyBuilder):
    learner, reads, needs_admissible = "grpo", False, True
    unused = ("base_url", "system_prompt", "skills", "options")

    def preflight(self) -> None:
        if self.settings.weights:
            LinearPolicy.load(self.settings.weights)

    async def build(self, context: "Context", name: str) -> Policy:
        settings = self.settings
        temperature = 1.0 if settings.temperature is None else settings.temperature
        if settings.weights:
            return replace(LinearPolicy.load(settings.weights, temperature), id=name)
        found = await gather(context.demonstration, context.train[: settings.warm_start])
        if settings.warm_start and not any(found):
            context.notes.append("No training task has a gold solution to imitate, so `linear` starts out at random.")
        return imitate(name, [episode for episode in found if episode], temperature, settings.features)


class McpClient(PolicyBuilder):
    metered = False

    def require_skills(self) -> None:
        raise InputError("An `mcp` agent cannot be given skills. It can play for `diagnose`, `rig` and `eval`.")

    async def build(self, context: "Context", name: str) -> Policy:
        return RemotePolicy(name, context.queue)


class TrainersModel(PolicyBuilder):
    """The model that TRL or verl is training. Their adapters hand it to the engine themselves."""

    unused = ("weights", "skills")

    async def build(self, context: "Context", name: str) -> Policy:
        raise InputError("The policy `trainer` is the model that TRL or verl holds, so only they can play it.")


def builder_of(settings: PolicySettings) -> PolicyBuilder:
    if settings.part is None:
        return OwnLoop(settings) if settings.command else LanguageModel(settings)
    found = agents.find(settings.part)
    if isinstance(found, type):
        return found(settings) if issubclass(found, PolicyBuilder) else OwnAgent(settings, found)
    return OwnLoop(settings, found) if callable(found) and not hasattr(found, "act") else OwnAgent(settings, found)
