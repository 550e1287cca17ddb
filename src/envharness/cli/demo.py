"""`demo`: a whole run, told as one weakness, one layer and one result."""

import json
import textwrap
from importlib.resources import as_file, files
from pathlib import Path

from envharness.cli.console import say
from envharness.cli.running import perform
from envharness.core.episode import Episode
from envharness.core.yaml_files import read_yaml
from envharness.report.headline import headline
from envharness.report.single_file import write_report
from envharness.report.wording import percent
from envharness.store.run_store import RunStore
from envharness.study.preflight import prepare
from envharness.study.results import family_rounds, task_results
from envharness.study.study_file import parse_study

_WIDTH = 100


def run_demo(out: Path | None, seed: int, backend: str) -> None:
    with as_file(files(__package__) / "demo.yaml") as path:
        study = parse_study({**read_yaml(path), "seed": seed, "backend": backend})
    folder = out or Path("runs", f"demo-{seed}" if seed else "demo")
    checked = prepare(study, "run", folder)
    _paragraph(
        f"A small agent practises {len(checked.splits.train)} household chores, with and without a designer's layers, "
        f"and is then tested on {len(checked.splits.test)} chores in rooms that it has never seen."
    )
    comparison = perform(checked, folder).comparison
    _show_one_layer(folder)
    if comparison and (found := headline(comparison)):
        say("\nThe result")
        _paragraph(f"{found.sentence} {found.detail}", "  ")
        rates = ", ".join(f"`{name}` {percent(arm.rate)}" for name, arm in comparison.arms.items())
        _paragraph(f"All arms: {rates}. `original` practises the tasks with no curriculum.", "  ")
    say(f"\nEvery table and episode: {write_report(folder)}")
    say("Next, for a study of your own: envharness init")


def _paragraph(text: str, indent: str = "", lines: int | None = None) -> None:
    say(textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=indent, max_lines=lines, placeholder=" …"))


def _show_one_layer(folder: Path) -> None:
    """The first family with a variant that the policy both won and lost, on a task that it had won as it was."""
    across = family_rounds(folder)[0]
    results = [one for one in task_results(folder) if one.label == across.label and one.accepted]
    order = [family.name for family in across.families]
    results.sort(key=lambda one: (not one.observed.wins, order.index(one.attempts[-1].candidate.family)))
    if not results:
        say("\nNo variant was both won and lost, so there is no layer to show.")
        return
    result, attempt = results[0], results[0].attempts[-1]
    family = across.families[order.index(attempt.candidate.family)]
    weakness = next(one for one in across.weaknesses if one.name == family.name)
    say(f"\nA weakness, found on {len(weakness.tasks)} tasks")
    _paragraph(weakness.sentence, "  ")
    say("\nThe family of layers written for it")
    _paragraph(family.change, "  ", 1)
    for name, settings in family.ready_layers.items():
        _paragraph(f"{name}: {json.dumps(settings)}", "    ", 2)
    with RunStore(folder) as store:
        before, after = (
            [one for name in names if (one := store.episode(name))] for names in (result.episodes, attempt.episodes)
        )
    _show_episode("Before, on the task as it is", max(before, key=lambda one: (one.won, -len(one.steps))))
    _show_episode("After, on one of its variants", next(one for one in after if one.outcome == "failure"))


def _show_episode(title: str, episode: Episode) -> None:
    say(f"\n{title}: {'a win' if episode.won else 'a loss'} in {len(episode.steps)} steps")
    _paragraph(episode.goal, "  ", 1)
    if episode.setup:
        _paragraph(f"Setup: {'; '.join(str(*step.action['kwargs'].values()) for step in episode.setup)}", "  ", 2)
    _paragraph(f"Agent: {'; '.join(step.text for step in episode.steps)}", "  ", 3)
