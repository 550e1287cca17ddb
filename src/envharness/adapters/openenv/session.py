"""One client's connection, on which it plays one episode at a time."""

from typing import Any

from pydantic import ValidationError

from envharness.adapters.host import Full, Host
from envharness.adapters.menu import name_of
from envharness.adapters.openenv.messages import Act, Message, Reset, Seen, State
from envharness.core.data import shorten
from envharness.core.errors import InputError
from envharness.core.validating import first_problem
from envharness.policies.protocol import Move
from envharness.policies.visitor import Visit
from envharness.store.episode import StopReason

Reply = dict[str, Any]


class ClientSession:
    def __init__(self, host: Host) -> None:
        self._host, self._state = host, State()
        self._visit: Visit | None = None

    async def answer(self, raw: str | bytes) -> Reply | None:
        """None if the client says goodbye."""
        try:
            message = Message.model_validate_json(raw)
        except ValidationError as error:
            return _error("INVALID_JSON", first_problem(error))
        try:
            match message.type:
                case "reset":
                    return await self._reset(Reset.model_validate(message.data))
                case "step":
                    return await self._step(Act.model_validate(message.data))
                case "state":
                    return {"type": "state", "data": self._current_state().model_dump()}
                case "close":
                    return None
            return _error("UNKNOWN_TYPE", f"A message is reset, step, state or close, not '{message.type}'.")
        except ValidationError as error:
            known = (Reset if message.type == "reset" else Act).model_fields
            return _error("VALIDATION_ERROR", f"{first_problem(error)} `{message.type}` takes: {', '.join(known)}.")
        except InputError as error:
            return _error("VALIDATION_ERROR", str(error))
        except Full as error:
            return _error("CAPACITY_REACHED", str(error))

    async def leave(self) -> None:
        visit, self._visit, self._state = self._visit, None, State()
        if visit:
            await visit.leave()

    async def _reset(self, reset: Reset) -> Reply:
        practice = self._host.menu.choose(reset.index if reset.environment is None else reset.environment, reset.seed)
        await self.leave()
        self._visit = visit = self._host.start(practice, reset.seed)
        self._state = State(episode_id=reset.episode_id or visit.id, environment=name_of(practice))
        await visit.settled()
        return _observation(visit)

    async def _step(self, act: Act) -> Reply:
        if (visit := self._visit) is None:
            return _error("EXECUTION_ERROR", "No episode is under way. Call reset first.")
        if visit.over and visit.episode.scored:
            return _error("EXECUTION_ERROR", f"The episode is over, as a {visit.episode.outcome}. Call reset.")
        await visit.send(Move(act.action()))
        return _observation(visit)

    def _current_state(self) -> State:
        if visit := self._visit:
            self._state.step_count = len(visit.episode.steps)
            self._state.outcome = visit.episode.outcome if visit.over else None
        return self._state


def _observation(visit: Visit) -> Reply:
    episode, view = visit.episode, visit.view
    if visit.over and not episode.scored:  # as an observation, a trainer would take it for a loss
        return _error("EXECUTION_ERROR", f"The episode is unscored ({episode.stop_reason}): {episode.cause}")
    last = episode.steps[-1] if episode.steps else None
    seen = Seen(text=last.observation if last else view.text, goal=str(view.data.get("goal") or episode.goal))
    if last:
        seen.invalid, seen.blocked = last.invalid, last.blocked
    if visit.over:
        seen.truncated = episode.stop_reason != StopReason.TERMINATED
        seen.success, seen.score = episode.won, episode.score
    else:
        seen.admissible, seen.tools, seen.images = view.admissible, view.tools, view.images
    data = {"observation": seen.model_dump(mode="json"), "reward": last.reward if last else None, "done": visit.over}
    return {"type": "observation", "data": data}


def _error(code: str, message: str) -> Reply:
    return {"type": "error", "data": {"message": shorten(message, 2500), "code": code}}
