"""The user's own agent as the policy."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from envharness.core.concurrency import OwnThread
from envharness.core.errors import InputError, describe
from envharness.core.registry import import_object
from envharness.core.types import Action, Observation
from envharness.policies.protocol import Adviser, AgentError, Move, View, goal_of


@dataclass(frozen=True)
class AgentPolicy:
    """A class that is built with no arguments for each episode, and has `act(observation)`."""

    id: str
    agent_class: type
    timeout: float
    adviser: Adviser | None = None
    portable = False

    def player(self, episode_id: str, seed: int) -> "AgentPlayer":
        return AgentPlayer(self, seed)


def load_agent(reference: str) -> type:
    found = import_object(reference)
    if not (isinstance(found, type) and callable(getattr(found, "act", None))):
        raise InputError(f"{reference} must be a class with a method act(observation) that returns an action.")
    return found


def takes_skills(agent_class: type) -> bool:
    reset = getattr(agent_class, "reset", None)
    return reset is not None and "skills" in inspect.signature(reset).parameters


class AgentPlayer:
    def __init__(self, policy: AgentPolicy, seed: int) -> None:
        self._policy, self._seed = policy, seed
        self._thread = OwnThread()  # an agent usually blocks on a model of its own
        self._agent: Any = None

    async def act(self, view: View) -> Move:
        data = view.data if view.admissible is None else {**view.data, "admissible": view.admissible}
        adviser = self._policy.adviser if self._agent is None else None
        skills = await adviser(goal_of(view)) if adviser else ""
        try:
            if self._agent is None:
                self._agent = await self._call(self._policy.agent_class)
                if hasattr(self._agent, "reset"):
                    await self._call(self._agent.reset, seed=self._seed, tools=view.tools, skills=skills)
            observation = Observation(text=view.text, data=data)
            action = await self._call(self._agent.act, observation, tools=view.tools, admissible=view.admissible)
        except TimeoutError:
            raise AgentError(f"The agent gave no action within policy.timeout ({self._policy.timeout:g} s).") from None
        except Exception as error:
            raise AgentError(describe(error)) from error
        return _as_move(action)

    async def _call(self, method: Callable[..., Any], *args: Any, **offered: Any) -> Any:
        """Passes only those keyword arguments that the method names."""
        named = inspect.signature(method).parameters if offered else {}
        kwargs = {name: value for name, value in offered.items() if name in named}
        async with asyncio.timeout(self._policy.timeout):
            result = await asyncio.wrap_future(self._thread.submit(lambda: method(*args, **kwargs)))
            return await result if inspect.isawaitable(result) else result

    def close(self) -> None:
        if hasattr(self._agent, "close"):
            self._thread.submit(self._agent.close)
        self._thread.close()


def _as_move(action: Any) -> Move:
    try:
        action = Action.model_validate(action) if isinstance(action, Mapping) else action
    except ValidationError:
        action = None
    if isinstance(action, Action | str):
        return Move(action)
    return Move(None, "act() must return an Action, a dict with name and kwargs, or the action as text.")
