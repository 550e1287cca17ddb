"""The `learner` section of a study."""

from typing import Literal

from pydantic import Field

from envharness.models.settings import ModelSettings, Section


class GrpoSettings(Section):
    steps: int = Field(default=20_000, ge=1)
    """Each arm's budget of environment steps, over all rounds, rigging included."""
    group_size: int = Field(default=4, ge=2, le=1024)
    groups_per_update: int = Field(default=4, ge=1, le=1024)
    learning_rate: float = Field(default=0.006, gt=0)
    original_share: float = Field(default=0.5, ge=0, le=1)
    """Of the groups of an arm that has layers, the share that play bare tasks."""
    curriculum: Literal["fixed", "wind_back", "frontier", "pace"] = "pace"
    """`fixed` plays environments as accepted. `wind_back` shortens a head start once the policy has outgrown it.
    `frontier` does that, and favours the environments that lately gave a signal.
    `pace` does both, and caps the steps of a task that is mostly won at the length of its median win."""
    reuse_rollouts: bool = True
    """Also learn from the rollouts that chose the environments, since the arm has paid for them."""


class SkillSettings(Section):
    per_environment: int = Field(default=3, ge=1, le=20)
    retrieve: int = Field(default=5, ge=1, le=100)
    """How many go into a prompt."""
    diversity: float = Field(default=0.3, ge=0, le=1)
    """In retrieval, the weight on differing from the skills already chosen."""
    merge_above: float = Field(default=0.85, gt=0, le=1)
    """Skills whose embeddings have a greater cosine are merged."""
    keep_helpful: bool = False
    """Keep only the skills that raise the success rate on the validation tasks."""


class LearnerSettings(ModelSettings):
    """`linear` learns by GRPO and any other policy by skills. `model` writes the skills; default: as the designer."""

    grpo: GrpoSettings = GrpoSettings()
    skills: SkillSettings = SkillSettings()
    patience: int | None = Field(default=2, ge=1)
    """Stop after this many rounds in a row that do not beat the best validation rate. `null` plays every round."""
