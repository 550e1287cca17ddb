"""Everything that can be found wrong, or foreseen, before any money is spent."""

import contextlib
import inspect
import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import get_args

from envharness.core.binding import Environment, construct
from envharness.core.env_check import class_problems
from envharness.core.errors import InputError, suggestion
from envharness.core.registry import bridges, learners
from envharness.core.variables import expanded
from envharness.layers._ready import ready_layers
from envharness.learn.outside import read_outside_arm
from envharness.learn.skill_bank import SkillBank
from envharness.models.embedding import embedder_name, open_embedder
from envharness.models.prices import price_of
from envharness.models.providers import open_model
from envharness.models.retirements import retirement_note
from envharness.policies.builders import builder_of
from envharness.policies.settings import PolicySettings
from envharness.rollout.ray_backend import require_ray
from envharness.study.checked import CheckedStudy, Command, objective_of
from envharness.study.checkup import refuse_broken_bridge
from envharness.study.code import forget_edited_modules
from envharness.study.conditions import check_conditions, read_conditions, written_out
from envharness.study.resuming import with_stored_settings
from envharness.study.secrets import with_secrets_aside
from envharness.study.settings import PAPER_ROLLOUTS, Arm, Study, is_language_model
from envharness.study.splits import Splits, choose_tasks, narrowed_by

SMOKE_TASKS = 2
_OBSERVED_IN_ALL, _FEWEST_OBSERVED = 200, 2


def prepare(
    study: Study,
    command: Command,
    out: str | os.PathLike[str] | None = None,
    *,
    smoke: bool = False,
    on: Sequence[Environment] | None = None,
    accept_edits: bool = False,
    only_checking: bool = False,
    designs: bool = True,
) -> CheckedStudy:
    """Raises `InputError`, naming the remedy. Calls no model and writes nothing. `out` is the run that will go on."""
    if command not in get_args(Command):
        raise InputError(f"There is no command '{command}'. Known: {', '.join(get_args(Command))}.")
    forget_edited_modules()
    notes: list[str] = []
    conditions = read_conditions(study.conditions)
    study = study.with_models().model_copy(update={"conditions": written_out(conditions)})
    study = with_secrets_aside(study, notes)
    study = with_stored_settings(study, out, smoke, notes) if out else study
    splits = choose_tasks(study.env, study.tasks)
    notes += [*splits.notes, *_overrides_of_preset(study)]
    study = _with_layers_on_offer(_within_the_bridges_limit(study, notes))
    if smoke:
        study, splits = _for_smoke(study, splits)
        on = on and on[:SMOKE_TASKS]
    splits = _with_validation(study, splits, smoke)
    designs = designs and command not in ("eval", "stress")
    checked = CheckedStudy(study, command, splits, {}, notes, on, accept_edits, designs)
    if designs and checked.writes == "families":
        checked.study = study = _observing_across_tasks(study, len(splits.train))
    if command == "stress" and not conditions:
        notes.append("The study names no `conditions`, so the standard ones are used.")
        conditions = read_conditions("standard")
    if command in ("stress", "run") or only_checking:
        checked.conditions = conditions
        notes += check_conditions(conditions, splits.test)
    _check_policy(checked, "policy", study.policy)
    if designs:
        _check_designer(checked)
    if command == "run":
        _check_learner(checked)
    if command in ("eval", "stress", "run") and not splits.test and not (on and splits.train):
        remedy = "Set tasks.test, and if the bridge has no held-out split, leave some out of tasks.train."
        raise InputError(f"There are no test tasks. {narrowed_by(study.env) or remedy}")
    if study.backend.name == "ray":
        require_ray()
    if command == "run" and study.comparison.tested:
        _check_policy(checked, "comparison.tested", study.comparison.tested)
    if not only_checking:  # a bridge can be checked before there is a policy that can play it
        builder_of(study.policy).require_playable(bridges.resolve(study.env.name), study.env.name)
        as_functions = "policy" in checked.models() and study.policy.action_format == "tools"
        refuse_broken_bridge(study, class_problems(bridges.resolve(study.env.name), as_functions=as_functions))
    _check_models(checked)
    return checked


def _with_layers_on_offer(study: Study) -> Study:
    """They are listed in the stored study, so that a layer which is installed later changes no prompt of this run."""
    known, wanted = list(ready_layers()), study.designer.layers
    for name in set(wanted or ()) - set(known):
        raise InputError(f"designer.layers: there is no ready-made layer '{name}'. {suggestion(name, known)}")
    choosable = [  # a model writes its own Setups
        name
        for name, layer in ready_layers().items()
        if not (hasattr(layer, "choose") or getattr(layer, "reads_gold", False))
    ]
    designer = study.designer.model_copy(update={"layers": choosable if wanted is None else wanted})
    return study.model_copy(update={"designer": designer})


def _observing_across_tasks(study: Study, tasks: int) -> Study:
    """Families rest on what many tasks share, so the more tasks there are, the fewer rollouts each one needs."""
    if {"observe", "survey"} & study.rollouts.model_fields_set:
        return study
    each = max(_OBSERVED_IN_ALL // max(tasks, 1), _FEWEST_OBSERVED)
    if study.designer.wants_variants:  # every task gets one, so its rollouts need not tell whether it should
        each //= 2
    survey = min(study.rollouts.observe, each)
    return study.model_copy(update={"rollouts": study.rollouts.model_copy(update={"survey": survey})})


def _within_the_bridges_limit(study: Study, notes: list[str]) -> Study:
    with construct(study.env.name) as env:
        most = env.max_concurrent(expanded(study.env.options))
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
            objective_of(study.model_copy(update={"rollouts": rollouts}))
            break
    return small.model_copy(update={"rollouts": rollouts}), splits


def _with_validation(study: Study, splits: Splits, smoke: bool) -> Splits:
    """The same for every command, since they share a run folder. A smoke run has dropped the study's own."""
    patience = study.learner.patience
    validates = getattr(learners.find(study.learner.name or ""), "validates", False)
    needed = validates or study.learner.skills.keep_helpful or (patience is not None and study.rounds > patience)
    if not needed or (study.tasks.validation is not None and not smoke) or len(splits.train) < 2:
        return splits
    count = max(len(splits.train) // 5, 1)
    return replace(splits, train=splits.train[:-count], validation=splits.train[-count:])


def _check_designer(checked: CheckedStudy) -> None:
    if not checked.splits.train:
        remedy = "Set tasks.train. If the bridge has splits, the one to train on must be called `train`."
        raise InputError(f"There are no training tasks. {narrowed_by(checked.study.env) or remedy}")
    _require_async(checked.designer, "diagnose", "write", "find_weaknesses", "write_family")
    checked.notes += checked.objective.notes + checked.designer.preflight(checked.study, checked.splits.train)
    if "designer" in checked.models() and not checked.designer.asks_model:
        _review_if_possible(checked)


def _review_if_possible(checked: CheckedStudy) -> None:
    """A designer that asks no model needs no key or price, unless the study itself asks for the review."""
    study, settings = checked.study, checked.study.designer
    try:
        open_model(settings)
        unpriced = study.limits.max_cost is not None and price_of(settings) is None
        problem = "Its price is unknown, and limits.max_cost is set." if unpriced else ""
    except InputError as error:
        problem = str(error)
    if problem and "harm_checks" not in settings.model_fields_set:
        checked.study = study.model_copy(update={"designer": settings.model_copy(update={"harm_checks": "code"})})
        checked.notes.append(f"{settings.model} cannot review the text of layers. {problem}")


def _check_learner(checked: CheckedStudy) -> None:
    study, comparison, splits = checked.study, checked.study.comparison, checked.splits
    if "blind" in comparison.arms and not (checked.learner.draws and checked.writes != "candidates"):
        raise InputError("The arm `blind` needs families, and a learner that draws from a curriculum, such as `grpo`.")
    for name, path in comparison.outside.items():
        if name in get_args(Arm):
            raise InputError(f"comparison.outside: '{name}' is the name of a built-in arm. Choose another.")
        checked.outside[name] = read_outside_arm(Path(path), splits.test + splits.validation, splits.names)
    if (model := study.learner.model) and "/" not in model and model != "inbox" and is_language_model(model):
        raise InputError(
            f"'{model}' is neither a learner nor a model's PROVIDER/NAME. {suggestion(model, learners.names())}"
        )
    for policy in (study.policy, comparison.tested) if comparison.tested else ():
        builder_of(policy).require_skills()  # which are all that can be moved between policies
    _require_async(checked.learner, "learn", "load")
    checked.notes += checked.learner.preflight(study, splits.validation)
    if study.curriculum.name and not checked.learner.draws:
        checked.notes.append(
            f"The learner `{study.learner.name}` goes through all environments, and uses no curriculum."
        )


def _require_async(part: object, *methods: str) -> None:
    for name in methods:
        if not inspect.iscoroutinefunction(getattr(part, name)):
            raise InputError(f"{type(part).__name__}.{name} must be defined with `async def`.")


def _check_policy(checked: CheckedStudy, section: str, policy: PolicySettings) -> None:
    name, learner = policy.name, checked.study.learner
    if name == "search":
        raise InputError(f"`search` is a designer. {section}.model may be `linear`, a language model or file.py:Class.")
    if policy.agent and name.endswith(".py"):
        raise InputError(f"{section}.agent names a file but no function. Write {name}:solve.")
    if name.endswith(".py") and not policy.command:
        raise InputError(f"{section}.model names a file but no class. Write {name}:Class.")
    builder = builder_of(policy)
    builder.preflight()
    if ignored := [f"{section}.{key}" for key in builder.unused if getattr(policy, key)]:
        checked.notes.append(f"`{name}` makes no use of {', '.join(ignored)}. Is {section}.model what you meant?")
    if policy.skills and "skills" not in builder.unused:
        builder.require_skills()
        sources = {task for skill in SkillBank.load(policy.skills).skills for task in skill.tasks}
        if leaked := [task.id for task in checked.splits.test if task.id in sources]:
            raise InputError(f"{policy.skills} was learned on '{leaked[0]}', so it overlaps this study's test tasks.")
        open_embedder(embedder_name(learner), learner)


def _check_models(checked: CheckedStudy) -> None:
    study = checked.study
    if study.policy.temperature == 0 and checked.command not in ("eval", "stress"):
        checked.notes.append("At temperature 0 a task's rollouts are all alike, so none can land in a band.")
    if study.env.model and not is_language_model(study.env.model.model):
        raise InputError("env.model must be a language model or `inbox`.")
    if bridges.resolve(study.env.name).asks_model and not study.env.model:
        checked.notes.append(f"Episodes in which {study.env.name} asks a model will be unscored. Set env.model.")
    for role, settings in checked.models().items():
        open_model(settings)
        if (retired := retirement_note(settings, date.today())) and retired not in checked.notes:
            checked.notes.append(retired)
        if study.limits.max_cost is not None and price_of(settings) is None:
            key = "comparison.tested.price" if role == "tested" else f"{role}.price"
            raise InputError(
                f"limits.max_cost cannot be kept, because the price of {settings.model} is unknown. "
                f"Set {key} to {{input: …, output: …}} in dollars per million tokens, or use limits.max_tokens."
            )
