"""The `designer`, `objective` and `rollouts` sections of a study."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from envharness.core.registry import PartName
from envharness.models.settings import ModelSettings, Section


class DesignerSettings(ModelSettings):
    """`model` answers a designer that asks one. Default: `$MODEL`, or else the policy's model."""

    name: PartName | None = None
    """`model`, `search`, `file` or your own. Default: `file` with a file, else `model` if there is one."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The keyword arguments that your own class is built with."""
    layers: list[str] | None = None
    """The ready-made layers that a model is offered. Default: all that are registered."""
    instructions: str = Field(default="", max_length=20_000)
    """What to aim at, in your own words."""
    candidates: str | None = None
    """A JSON Lines file of candidates to try in order, in place of a designer."""
    families: str | None = None
    """A file of families to use in place of a designer's."""
    writes: Literal["candidates", "families", "both"] | None = None
    """Default: `candidates`, but under a curriculum `both` for `rig` and `families` for `run`."""
    variants: bool | None = None
    """Also write for tasks that are on target as they are. Default: with `instructions`, a file or only families."""
    chains: bool | Literal["only"] = True
    """Whether candidates may join tasks. With `only`, they must."""
    diagnosis: Literal["signs", "counts"] | None = None
    """What code's diagnosis of a task rests on. Default: `signs`, but `counts` under `preset: paper`."""
    harm_checks: Literal["all", "code", "none"] = "all"
    """`code` leaves out the model's review of a layer's text. `none` is how runs of release 0.1.0 go on."""
    context_tokens: int = Field(default=24_000, ge=1000)
    """Transcripts are cut so that a prompt takes about this much, and further if the model refuses it."""

    @property
    def wants_variants(self) -> bool:
        asked = self.instructions or self.candidates or self.families or self.writes == "families"
        return bool(asked) if self.variants is None else self.variants


class ObjectiveSettings(Section):
    name: PartName | None = None
    """`success_band`, `steps_band`, `weakness`, or your own. Default: `steps_band` if that key is set."""
    success_band: tuple[float, float] = (0.2, 0.8)
    steps_band: tuple[int, int] | None = None
    """How many steps a win should take."""
    options: dict[str, Any] = Field(default_factory=dict)
    """For an objective of your own."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 <= self.success_band[0] < self.success_band[1] <= 1:
            raise ValueError("success_band must be two rising rates from 0 to 1, such as [0.2, 0.8]")
        if self.steps_band and not 1 <= self.steps_band[0] <= self.steps_band[1]:
            raise ValueError("steps_band must be two rising counts, such as [10, 20]")
        return self


class Rollouts(Section):
    observe: int = Field(default=5, ge=1, le=1000)
    """Of each training task, before the designer writes."""
    survey: int | None = Field(default=None, ge=1, le=1000)
    """In place of `observe`, if the designer writes only families. Default: it falls as the tasks grow in number."""
    most_to_validate: int = Field(default=12, ge=1, le=1000, alias="validate")
    """The most for one candidate."""
    attempts: int = Field(default=5, ge=1, le=1000)
    """Candidates for each task."""
    evaluate: int = Field(default=3, ge=1, le=1_000_000)
    """Of each test task."""
    audit: int = Field(default=10, ge=0, le=1000)
    """New ones of each audited task and its accepted environment, which measure the result. 0 skips the audit."""
    audit_tasks: int = Field(default=30, ge=1, le=1_000_000)
    """The most tasks to audit, drawn by the seed. 30 give each share to within 17 points, and 100 to within 10."""
    confirm: bool = True
    """Play on before a task is kept, let the audit undo that, and tell the designer how sure a miss is."""
    stopping: Literal["sequential", "fixed"] = "sequential"
    """`fixed` plays all `validate` rollouts, and accepts if their rate is in the band."""
    accept_at: float = Field(default=0.8, gt=0, lt=1)
    """Accept once the rate is in the band with this probability."""
    give_up_at: float = Field(default=0.25, ge=0, lt=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.give_up_at >= self.accept_at:
            raise ValueError("give_up_at must be below accept_at")
        return self

    def observed_for(self, writes: str) -> int:
        """How often each task is played before a designer that `writes` this starts."""
        return self.survey if self.survey and writes == "families" else self.observe
