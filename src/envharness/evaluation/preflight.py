"""Everything that can be found wrong, or foreseen, before any money is spent."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from envharness.core.binding import construct
from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import bridges
from envharness.evaluation.outside import read_outside_arm
from envharness.evaluation.settings import PAPER_ROLLOUTS, Arm, Study, is_agent, is_language_model
from envharness.evaluation.splits import Splits, choose_tasks, narrowed_by
from envharness.learn.practice import Material, Practice
from envharness.learn.skill_bank import SkillBank
from envharness.models.embedding import embedder_name, open_embedder
from envharness.models.prices import price_of
from envharness.models.providers import open_model
from envharness.models.settings import ModelSettings
from envharness.policies.agent import load_agent, takes_skills
from envharness.policies.linear import LinearPolicy
from envharness.policies.settings import PolicySettings
from envharness.rigger.designers.from_file import read_candidates
from envharness.rigger.objectives import Objective, open_objective
from envharness.rollout.ray_backend import require_ray

Command = Literal["diagnose", "rig", "eval", "run"]
SMOKE_TASKS = 2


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
    on: Sequence[Practice] | None = None
    """What `eval` plays in place of the test tasks."""

    def models(self) -> dict[str, ModelSettings]:
        """The roles in which this command calls a provider."""
        study = self.study
        roles: dict[str, ModelSettings] = {"policy": study.policy}
        if study.env.model:
            roles["env.model"] = study.env.model
        if self.command != "eval" and not study.designer.candidates:
            roles["designer"] = study.designer
        if self.command == "run" and study.policy.model != "linear":
            roles["learner"] = study.learner
            if study.comparison.tested:
                roles["tested"] = study.comparison.tested
        return {role: one for role, one in roles.items() if is_language_model(one.model) and one.model != "inbox"}


def prepare(
    study: Study,
    command: Command,
    *,
    smoke: bool = False,
    on: Sequence[Practice] | None = None,
    only_checking: bool = False,
) -> Prepared:
    """Raises `InputError`, naming the remedy. Calls no model and writes nothing."""
    if command not in get_args(Command):
        raise InputError(f"There is no command '{command}'. Known: {', '.join(get_args(Command))}.")
    study = study.with_models()
    splits = choose_tasks(study.env, study.tasks)
    notes = [*splits.notes, *_overrides_of_preset(study)]
    study = _within_the_bridges_limit(study, notes)
    if smoke:
        study, splits = _for_smoke(study, splits)
        on = on and on[:SMOKE_TASKS]
    objective = open_objective(study.objective, study.rollouts, study.designer.instructions)
    max_steps = study.policy.max_steps or bridges.resolve(study.env.name).max_steps
    prepared = Prepared(study, command, _with_validation(study, splits), objective, max_steps, notes=notes, on=on)
    if command != "eval":
        _check_designer(prepared)
    if command == "run":
        _check_learner(prepared)
    if command in ("eval", "run") and not splits.test and not (on and splits.train):
        remedy = "Set tasks.test, and if the bridge has no held-out split, leave some out of tasks.train."
        raise InputError(f"There are no test tasks. {narrowed_by(study.env) or remedy}")
    if study.backend.name == "ray":
        require_ray()
    _check_policy(prepared, "policy", study.policy)
    if command == "run" and study.comparison.tested:
        _check_policy(prepared, "comparison.tested", study.comparison.tested)
    if not only_checking:  # a bridge can be checked before there is a policy that can play it
        _require_choices(study)
    _check_models(prepared)
    return prepared


def _within_the_bridges_limit(study: Study, notes: list[str]) -> Study:
    with construct(study.env.name) as env:
        most = env.max_concurrent(study.env.options)
    if most is None or most >= study.limits.concurrency:
        return study
    notes.append(f"{study.env.name} limits the episodes in flight to {most}.")
    return study.model_copy(update={"limits": study.limits.model_copy(update={"concurrency": max(most, 1)})})


def _overrides_of_preset(study: Study) -> list[str]:
    given = study.rollouts.model_dump(by_alias=True)
    keys = [f"rollouts.{key}" for key, value in PAPER_ROLLOUTS.items() if given[key] != value]
    return [f"The study overrides `preset: paper` with its own {', '.join(keys)}."] if study.preset and keys else []


def _for_smoke(study: Study, splits: Splits) -> tuple[Study, Splits]:
    """The first of the study's own tasks, and as few rollouts as its objective can work with."""
    splits = replace(splits, train=splits.train[:SMOKE_TASKS], test=splits.test[:SMOKE_TASKS], validation=[])
    small = study.shrunk()
    for most in range(small.rollouts.most_to_validate, study.rollouts.most_to_validate + 1):
        rollouts = small.rollouts.model_copy(update={"most_to_validate": most})
        with contextlib.suppress(InputError):  # a narrow band may hold no count of wins in so few
            open_objective(study.objective, rollouts, study.designer.instructions)
            break
    return small.model_copy(update={"rollouts": rollouts}), splits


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
        remedy = "Set tasks.train. If the bridge has splits, the one to train on must be called `train`."
        raise InputError(f"There are no training tasks. {narrowed_by(prepared.study.env) or remedy}")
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
        steps = [step for group in material.imported for episode in group for step in episode.steps]
        if study.policy.model == "linear" and material.imported and not any(step.choices for step in steps):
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
        _require_taking_skills(name)
    open_embedder(embedder_name(study.learner), study.learner)


def _require_taking_skills(agent: str) -> None:
    if not takes_skills(load_agent(agent)):
        raise InputError(f"{agent} cannot be given skills. Add a method reset(self, skills), which gets them as text.")


def _require_choices(study: Study) -> None:
    lists_none = bridges.resolve(study.env.name).admissible_actions is ActionableEnv.admissible_actions
    if study.policy.model == "linear" and lists_none:
        raise InputError(
            f"The `linear` policy chooses among admissible actions, and {study.env.name} lists none. "
            "Set policy.model or $MODEL, or give the bridge admissible_actions()."
        )


def _check_policy(prepared: Prepared, section: str, policy: PolicySettings) -> None:
    name, learner = policy.model or "", prepared.study.learner
    if name == "search":
        raise InputError(f"`search` is a designer. {section}.model may be `linear`, a language model or file.py:Class.")
    if name == "mcp" and (prepared.command == "run" or policy.skills):
        raise InputError("An `mcp` agent cannot be given skills. It can play for `diagnose`, `rig` and `eval`.")
    if name.endswith(".py"):
        raise InputError(f"{section}.model names a file but no class. Write {name}:Class.")
    if is_agent(name):
        load_agent(name)
    unused = ("base_url", "system_prompt", "skills") if name == "linear" else ("weights",)
    if ignored := [f"{section}.{key}" for key in unused if getattr(policy, key)]:
        prepared.notes.append(f"`{name}` makes no use of {', '.join(ignored)}. Is {section}.model what you meant?")
    if name == "linear" and policy.weights:
        LinearPolicy.load(policy.weights)
    if name != "linear" and policy.skills:
        sources = {task for skill in SkillBank.load(policy.skills).skills for task in skill.tasks}
        if leaked := [task.id for task in prepared.splits.test if task.id in sources]:
            raise InputError(f"{policy.skills} was learned on '{leaked[0]}', so it overlaps this study's test tasks.")
        open_embedder(embedder_name(learner), learner)
        if is_agent(name):
            _require_taking_skills(name)


def _check_models(prepared: Prepared) -> None:
    study = prepared.study
    if study.policy.temperature == 0 and prepared.command != "eval":
        prepared.notes.append("At temperature 0 a task's rollouts are all alike, so none can land in a band.")
    if study.env.model and not is_language_model(study.env.model.model):
        raise InputError("env.model must be a language model or `inbox`.")
    if bridges.resolve(study.env.name).asks_model and not study.env.model:
        prepared.notes.append(f"Episodes in which {study.env.name} asks a model will be unscored. Set env.model.")
    for role, settings in prepared.models().items():
        open_model(settings)
        if study.limits.max_cost is not None and price_of(settings) is None:
            key = "comparison.tested.price" if role == "tested" else f"{role}.price"
            raise InputError(
                f"limits.max_cost cannot be kept, because the price of {settings.model} is unknown. "
                f"Set {key} to {{input: …, output: …}} in dollars per million tokens, or use limits.max_tokens."
            )
