"""A rough idea of what a run will cost, before it starts."""

from dataclasses import dataclass

from envharness.analysis.statistics import smallest_detectable
from envharness.core.episode import Spend
from envharness.models.prices import price_of
from envharness.study.checked import CheckedStudy

# Guesses for a text world. Prompts grow with each step, so an episode's input grows with the square of its length.
_SHARE_OF_STEPS_USED = 0.6
_OPENING_TOKENS, _TOKENS_PER_STEP, _REPLY_TOKENS = 600, 200, 60
_WRITING_TOKENS, _REVIEW_TOKENS = (8000, 800), (1500, 100)
_CANDIDATES_PER_TASK, _ROLLOUTS_PER_CANDIDATE = 2, 4.5


@dataclass(frozen=True)
class Forecast:
    episodes: int
    tokens: int
    cost: float | None
    """None if a price is unknown."""
    smallest_detectable: float | None


def forecast(checked: CheckedStudy) -> Forecast:
    study, command, rollouts = checked.study, checked.command, checked.study.rollouts
    train, test = len(checked.splits.train), len(checked.on or checked.splits.test)
    stressed = sum(condition.fits(task) for condition in checked.conditions for task in checked.splits.test)
    steps = max(_SHARE_OF_STEPS_USED * study.max_steps, 1)
    candidates = 0 if command == "diagnose" else min(_CANDIDATES_PER_TASK, rollouts.attempts)
    candidates *= not (command == "run" and checked.writes == "families" and checked.learner.draws)
    validated = candidates * min(_ROLLOUTS_PER_CANDIDATE, rollouts.most_to_validate)
    rigging = train * (rollouts.observed_for(checked.writes) + validated)
    practice, tests, designs, distillations = rigging, 0, train * (1 + candidates), 0
    if command == "rig":
        practice += 1.5 * min(train, rollouts.audit_tasks) * rollouts.audit
    elif command in ("eval", "stress"):
        practice, tests, designs = 0, (test + stressed) * rollouts.evaluate, 0
    elif command == "run":
        comparison = study.comparison
        learners, budget = len(checked.arm_names()) - 1, checked.learner.budget(study)
        on_curve = comparison.curve * len({"original", checked.control or "original", "rigged"})
        each = rigging * study.rounds if budget is None else budget / _used_by_an_episode(checked, steps)
        practice = comparison.repeats * each * (learners + (0 if budget is None else on_curve))
        tested = 1 + learners * (study.rounds if comparison.curve else 1) + on_curve
        tests = comparison.repeats * (tested * test + (1 + learners) * stressed) * rollouts.evaluate
        designs *= comparison.repeats * study.rounds
        distillations = comparison.repeats * train * (learners * study.rounds + on_curve)

    episode = steps * (_OPENING_TOKENS + (_TOKENS_PER_STEP + _REPLY_TOKENS) * (steps - 1) / 2), steps * _REPLY_TOKENS
    models = checked.models()
    calls = {
        "policy": (practice + (0 if command == "run" and study.comparison.tested else tests), episode),
        "tested": (tests, episode),
        "designer": (
            designs,
            _WRITING_TOKENS if "designer" in models and checked.designer.asks_model else _REVIEW_TOKENS,
        ),
        "learner": (distillations, _WRITING_TOKENS),
        "env.model": (practice + tests, (_OPENING_TOKENS, _REPLY_TOKENS)),  # one question an episode, as of a judge
    }
    tokens, costs = 0.0, []
    for role, settings in models.items():
        count, (read, written) = calls[role]
        price = price_of(settings)
        tokens += count * (read + written)
        costs.append(price and count * (read * price.input + written * price.output) / 1e6)
    cost = None if None in costs else sum(cost or 0.0 for cost in costs)
    detectable = smallest_detectable(test, study.comparison.repeats, rollouts.evaluate) if command == "run" else None
    return Forecast(round(practice + tests), round(tokens), cost, detectable)


def _used_by_an_episode(checked: CheckedStudy, steps: float) -> float:
    """In the learner's own unit. Ten episodes have a whole number of steps."""
    return checked.learner.used(Spend(rollouts=10, steps=round(10 * steps)), checked.study) / 10 or steps
