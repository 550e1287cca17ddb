"""The names in `envharness` that run studies. They load apart from the rest, which a bridge needs alone."""

from envharness.evaluation.commands import run_study
from envharness.evaluation.results import environments
from envharness.evaluation.settings import Study
from envharness.evaluation.status import run_status
from envharness.evaluation.study_file import load_study
from envharness.learn.skill_bank import Skill, SkillBank
from envharness.policies.linear import LinearPolicy
from envharness.rigger.objectives import Miss, Objective, register_objective
from envharness.store.episode import Episode

__all__ = [
    "Episode",
    "LinearPolicy",
    "Miss",
    "Objective",
    "Skill",
    "SkillBank",
    "Study",
    "environments",
    "load_study",
    "register_objective",
    "run_status",
    "run_study",
]
