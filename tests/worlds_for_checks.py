"""Small bridges as users write them: the seven methods, and little else. Also agents to play them, and rule source."""

import itertools
import textwrap
from dataclasses import asdict, dataclass, field

from envharness import Action, ActionableEnv, EnvResetResponse, EnvResponse, EvaluationResult, Observation, Tool

_ARGUMENTS = {"before": "action", "after": "action, raw_response", "show": "obs"}
_HOOKS = {"before": "filter_action", "after": "modify_transition", "show": "filter_observation"}


def source(top="", init="", **bodies):
    """`class _Rules` with the bodies `before`, `after` and `show`. Each ends by returning what it was given."""
    lines = [textwrap.dedent(top), "class _Rules(Rules):", "    def __init__(self):", "        self.n = 0"]
    lines.append(textwrap.indent(textwrap.dedent(init), " " * 8))
    for hook, body in bodies.items():
        lines.append(f"    def {_HOOKS[hook]}(self, {_ARGUMENTS[hook]}, env_state):")
        lines.append(textwrap.indent(f"{textwrap.dedent(body)}\nreturn {_ARGUMENTS[hook].split()[-1]}", " " * 8))
    return "\n".join(lines)


def do(text):
    return Action("do", {"text": text})


@dataclass
class State:
    seed: int
    text: str
    done: list[str] = field(default_factory=list)
    won: bool = False
    over: bool = False


class Toy(ActionableEnv):
    def reset(self, seed=None, options=None):
        self.state = State(seed or 0, self.question)
        return EnvResetResponse(self.observe())

    def step(self, action):
        self.state.text = self.answer(action.name, **action.kwargs)
        return EnvResponse(self.observe(), float(self.state.won), self.state.won or self.state.over)

    def observe(self):
        return Observation(self.state.text)

    def evaluate(self):
        return EvaluationResult(self.state.won, float(self.state.won))

    def get_env_state(self):
        return {"done": self.state.done, "won": self.state.won}  # not even a copy

    def save_state(self):
        return asdict(self.state)

    @classmethod
    def from_state(cls, state):
        env = cls()
        env.state = State(**state)
        return env


class Do(Tool):
    name = "do"

    @classmethod
    def invoke(cls, env_state, text: str): ...


class Vault(Toy):
    """One tool; no admissible list, no gold solution, and no flag on what it refuses."""

    tool_registry = [Do]  # noqa: RUF012
    question = "Get the gem out of the vault."
    PLAN = ("take key", "unlock door", "open door", "take gem")
    flips = itertools.count()

    def answer(self, tool, text):
        done = self.state.done
        if text == "look":
            return f"You see a door. Steps done: {len(done)}."
        if text == "flip coin":
            return f"It shows {'tails' if next(self.flips) % 4 == 3 else 'heads'}."
        if text == "smash door":
            self.state.over = True
            return "The alarm rings."
        if text != self.PLAN[len(done) % 4]:
            return "You cannot reach that." if text in self.PLAN else "Nothing happens."
        done.append(text)
        self.state.won = len(done) == 4
        return f"Done ({len(done)})."


class ListedVault(Vault):
    def admissible_actions(self):
        return ["look", "wave", "sing", "jump", "kick door", "knock", "shout", "sit", self.PLAN[len(self.state.done)]]


class Search(Tool):
    name = "search"

    @classmethod
    def invoke(cls, env_state, query: str): ...


class Note(Tool):
    name = "note"

    @classmethod
    def invoke(cls, env_state, words: str): ...


class Submit(Tool):
    name = "submit"

    @classmethod
    def invoke(cls, env_state, answer: str): ...


class Quiz(Toy):
    """Several tools, and one chance to answer."""

    tool_registry = [Search, Note, Submit]  # noqa: RUF012
    question, truth = "How many moons has the planet Orbis?", "12"

    def answer(self, tool, query="", words="", answer=""):
        if tool == "note":
            self.state.seed += len(words)
            return f"Noted: {words}"
        if tool == "search":
            self.state.done.append(query)
            return "Orbis has 5 inner and 7 outer moons." if "orbis" in query.lower() else "No results."
        self.state.won, self.state.over = answer == self.truth, True
        return "Submitted."


class GoldQuiz(Quiz):
    def gold_solution(self):
        return [Action("submit", {"answer": self.truth})]


class Choice(GoldQuiz):
    question, truth = "Which is the capital of Orbis: Lunden, Marsk or Tolva?", "Marsk"


class Scripted:
    script = ()

    def __init__(self):
        self.moves = itertools.cycle(self.script)

    def act(self, observation):
        return next(self.moves)


class VaultWinner(Scripted):
    script = ("look", "open door", *Vault.PLAN)


class VaultLoser(Scripted):
    script = ("look", "take key", "open door", "take gem")


class QuizWinner(Scripted):
    script = (Action("search", {"query": "Orbis"}), Action("submit", {"answer": "12"}))


class QuizLoser(Scripted):
    script = (Action("search", {"query": "moons"}), Action("submit", {"answer": "7"}))
