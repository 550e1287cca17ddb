"""What a designer proposes for one task, and the layers that it stands for."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from envharness.core.binding import Layers, Task
from envharness.core.checkpoint import pinned_checkpoint
from envharness.core.data import content_id
from envharness.core.episode import BaseStep
from envharness.core.types import Action
from envharness.layers._ready import CHAIN_POSITION, DEFAULT_POSITION, RULES_POSITION, SETUP_POSITION, ready_layers
from envharness.layers.link import Mode
from envharness.layers.setup import setup_state

Review = Literal["passed", "rejected", "not_reviewed", "not_needed"]
"""What became of the review of a layer's own text. It is `not_needed` if there is no such text."""


class Chain(BaseModel):
    """The candidate's own task is part 1, and the partners follow as they are."""

    mode: Mode = "serial"
    partners: list[Task]
    condition: str = ""

    def layer(self) -> dict[str, Any]:
        state = {"parts": [pinned_checkpoint(task) for task in self.partners], "mode": self.mode}
        return {"type": "link", "state": {**state, **({"condition": self.condition} if self.condition else {})}}


class Candidate(BaseModel):
    """What a designer writes for one task: any of Rules, a Setup, ready-made layers and a chain."""

    rules_code: str = ""
    """Source that defines `class _Rules(Rules)`. It runs in the sandbox."""
    in_env_actions: list[Action] = Field(default_factory=list)
    """The Setup's actions."""
    narrate: bool = False
    """The policy is told of the Setup's actions, as if it had taken them."""
    targets: list[str | None] = Field(default_factory=list)
    """What those actions were aimed at when first played."""
    ready_layers: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The settings of each, by its name."""
    chain: Chain | None = None
    change: str = ""
    """In a sentence, by the designer."""
    family: str = ""
    """The name of the family that made it, if one did."""
    review: Review | None = None
    """EnvRigger sets it, whatever the designer gave. None if the candidate never came so far."""

    @property
    def is_chained(self) -> bool:
        return self.chain is not None or "sequel" in self.ready_layers

    @property
    def identity(self) -> str:
        """The same before and after EnvRigger adds what it records."""
        ready = {name: {**settings, "round": 0} for name, settings in self.ready_layers.items()}
        return content_id(self.model_copy(update={"targets": [], "ready_layers": ready}).layers())

    def setup_layers(self) -> Layers:
        if not self.in_env_actions:
            return ()
        actions = [action.model_dump(mode="json") for action in self.in_env_actions]
        return ({"type": "setup", "state": setup_state(actions, self.narrate, self.targets)},)

    def ready(self, name: str) -> Layers:
        return ({"type": name, "state": self.ready_layers[name]},) if name in self.ready_layers else ()

    def layers(self) -> Layers:
        known = ready_layers() if self.ready_layers else {}
        placed = [
            (getattr(known.get(name), "position", DEFAULT_POSITION), self.ready(name)[0])
            for name in sorted(self.ready_layers)
        ]
        if self.rules_code.strip():
            placed.append((RULES_POSITION, {"type": "rules", "state": {"rules_code": self.rules_code}}))
        if self.chain:
            placed.append((CHAIN_POSITION, self.chain.layer()))
        return self.setup_layers() + tuple(layer for _, layer in sorted(placed, key=lambda entry: entry[0]))

    @property
    def generated_setups(self) -> list[str]:
        """Those of its ready-made layers that choose a Setup at reset."""
        return [name for name in self.ready_layers if hasattr(ready_layers().get(name), "choose")]

    def up_to_setups(self) -> "Candidate":
        """Those layers, and the ready-made ones under them, which bear on what they choose."""
        known = ready_layers()
        under = [name for name in self.ready_layers if name in known and known[name].position <= SETUP_POSITION]
        return Candidate(ready_layers={name: self.ready_layers[name] for name in under})

    def with_setup(self, played: Sequence[BaseStep]) -> "Candidate":
        """With the actions that those layers `played` in their place."""
        if not (generated := self.generated_setups):
            return self
        update = {
            "in_env_actions": [Action(**step.action) for step in played],
            "narrate": any(self.ready_layers[name].get("narrate") for name in generated),
            "targets": [step.target for step in played] if any(step.target for step in played) else [],
            "ready_layers": {name: settings for name, settings in self.ready_layers.items() if name not in generated},
        }
        return self.model_copy(update=update)

    def with_ready(self, name: str, **settings: Any) -> "Candidate":
        ready = {**self.ready_layers, name: {**self.ready_layers.get(name, {}), **settings}}
        return self.model_copy(update={"ready_layers": ready})
