"""Everything that can be found wrong, or foreseen, before any money is spent."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from envharness.core.errors import InputError
from envharness.core.registry import bridges
from envharness.evaluation.outside import read_outside_arm
from envharness.evaluation.settings import Arm, Study, is_agent, is_language_model
from envharness.evaluation.splits import Splits, choose_tasks
from envharness.learn.practice import Material
from envharness.models.embedding import embedder_name, open_embedder
from envharness.models.prices import price_of
from envharness.models.providers import open_model
from envharness.models.settings import ModelSettings
from envharness.policies.agent import load_agent, takes_skills
from envharness.rigger.designers.from_file import read_candidates
from envharness.rigger.objectives import Objective, open_objective
from envharness.rollout.ray_backend import require_ray

Command = Literal["diagnose", "rig", "eval", "run"]


@dataclass
class Prepared:
    """A study that is ready to run."""

    study: Study
    command: Command
    splits: Splits
    objective: Objective
    max_steps: int
    outside: dict[str, Material] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def models(self) -> dict[str, ModelSettings]:
        """The roles in which this command calls a provider."""
        study = self.study
        roles: dict[str, ModelSettings] = {"policy": study.policy}
        if self.command != "eval" and not study.designer.candidates:
            roles["designer"] = study.designer
        if self.command == "run" and study.policy.model != "linear":
            roles["learner"] = study.learner
            if study.comparison.tested:
                roles["tested"] = study.comparison.tested
        return {role: one for role, one in roles.items() if is_language_model(one.model) and one.model != "inbox"}


def prepare(study: Study, command: Command) -> Prepared:
    """Raises `InputError`, naming the remedy. Calls no model and writes nothing."""
    study = study.with_models()
    splits = choose_tasks(study.env, study.tasks)
    objective = open_objective(study.objective, study.rollouts, study.designer.instructions)
    max_steps = study.policy.max_steps or bridges.resolve(study.env.name).max_steps
    prepared = Prepared(study, command, _with_validation(study, splits), objective, max_steps, notes=list(splits.notes))
    if command != "eval":
        _check_designer(prepared)
    if command == "run":
        _check_learner(prepared)
    if command in ("eval", "run") and not splits.test:
        raise InputError("There are no test tasks. Set tasks.test.")
    if study.backend.name == "ray":
        require_ray()
    _check_models(prepared)
    return prepared


def _with_validation(study: Study, splits: Splits) -> Splits:
    patience = study.learner.patience
    needed = study.learner.skills.keep_helpful or (patience is not None and study.rounds > patience)
    if not needed or study.tasks.validation is not None or len(splits.train) < 2:
        return splits
    count = max(len(splits.train) // 5, 1)
    return replace(splits, train=splits.train[:-count], validation=splits.train[-count:])


def _check_designer(prepared: Prepared) -> None:
    designer, splits = prepared.study.designer, prepared.splits
    prepared.notes += prepared.objective.notes
    if not splits.train:
        raise InputError("There are no training tasks. Set tasks.train.")
    if designer.candidates:
        for row in read_candidates(Path(designer.candidates)):
            if row.task is None or any(map(row.is_for, splits.train)):
                continue
            why = "held out" if any(map(row.is_for, splits.test)) else "no training task here"
            note = f"The candidates for '{row.task}' are skipped: it is {why}."
            if note not in prepared.notes and len(prepared.notes) < 10:
                prepared.notes.append(note)
    elif is_agent(designer.model):
        raise InputError("designer.model must be a language model, `inbox` or `search`.")
    elif designer.model == "search" and designer.instructions:
        prepared.notes.append("The `search` designer cannot read designer.instructions. Set designer.model or $MODEL.")


def _check_learner(prepared: Prepared) -> None:
    study, comparison = prepared.study, prepared.study.comparison
    held_out = prepared.splits.test + prepared.splits.validation
    for name, path in comparison.outside.items():
        if name in get_args(Arm):
            raise InputError(f"comparison.outside: '{name}' is the name of a built-in arm. Choose another.")
        material = prepared.outside[name] = read_outside_arm(Path(path), held_out)
        steps = [step for group in material.groups for episode in group for step in episode.steps]
        if study.policy.model == "linear" and material.groups and not any(step.choices for step in steps):
            raise InputError(f"{path}: `linear` can learn only from episodes whose steps list their `choices`.")
    tested = comparison.tested
    if tested and "linear" in (tested.model, study.policy.model):
        raise InputError("comparison.tested moves skills between policies, and `linear` has none. Remove it.")
    if study.policy.model == "linear":
        return
    if not is_language_model(study.learner.model):
        raise InputError("Skills need a model to write them. Set learner.model or $MODEL.")
    if study.learner.skills.keep_helpful and not prepared.splits.validation:
        raise InputError("learner.skills.keep_helpful needs validation tasks. Set tasks.validation.")
    for name in (
        policy.model for policy in (study.policy, tested) if policy and policy.model and is_agent(policy.model)
    ):
        if not takes_skills(load_agent(name)):
            raise InputError(
                f"{name} cannot be given skills. Add a method reset(self, skills), which gets them as text."
            )
    open_embedder(embedder_name(study.learner), study.learner)


def _check_models(prepared: Prepared) -> None:
    study = prepared.study
    if study.policy.model == "search":
        raise InputError("`search` is a designer. policy.model may be `linear`, a language model or file.py:Class.")
    if study.policy.model and is_agent(study.policy.model):
        load_agent(study.policy.model)
    if study.policy.temperature == 0 and prepared.command != "eval":
        prepared.notes.append("At temperature 0 a task's rollouts are all alike, so none can land in a band.")
    for role, settings in prepared.models().items():
        open_model(settings)
        if study.limits.max_cost is not None and price_of(settings) is None:
            raise InputError(
                f"limits.max_cost cannot be kept, because the price of {settings.model} is unknown. "
                f"Set {role}.price to {{input: …, output: …}} in dollars per million tokens, or use limits.max_tokens."
            )
