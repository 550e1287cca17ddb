"""The alfworld bridge beside the stock engine: the same commands, the same text, and the time that each takes.

python benchmarks/alfworld_engine.py DATA [--games N] [--steps N]
python benchmarks/alfworld_engine.py DATA --walkthroughs FILE
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any, TypeVar

from envharness import Action, make

Result = TypeVar("Result")

FIRST_RESETS = """
import sys, time
from envharness import make
env, times = make("alfworld", data=sys.argv[1]), []
for task_id in sys.argv[2:]:
    start = time.perf_counter()
    env.reset(options={"task_id": task_id})
    times.append(time.perf_counter() - start)
print(sum(times) / len(times))
"""


class Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def time(self, label: str, call: Callable[..., Result], *arguments: Any) -> Result:
        start = time.perf_counter()
        result = call(*arguments)
        self.seconds[label].append(time.perf_counter() - start)
        return result


def stock_engine() -> Any:
    import textworld
    from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
    from textworld.envs import PddlEnv

    return AlfredDemangler(PddlEnv(textworld.EnvInfos(won=True, admissible_commands=True)))


def wander(admissible: list[str], earlier: list[str], rng: random.Random) -> str:
    """Verbs are drawn evenly, or nearly every step would be a `go to`. An old command is often refused."""
    if rng.random() < 0.1:
        return rng.choice([*earlier, "dance"])
    verb = rng.choice(sorted({command.split()[0] for command in admissible}))
    return rng.choice([command for command in admissible if command.split()[0] == verb])


def do(command: str) -> Action:
    return Action(name="do", kwargs={"text": command})


def compare(data: Path, games: int, steps: int, seed: int) -> None:
    rng, clock, stock = random.Random(seed), Clock(), stock_engine()
    root = data / "json_2.1.1" if (data / "json_2.1.1").is_dir() else data
    env = make("alfworld", data=data)
    tasks = env.list_tasks()
    task_ids = [task.instance_id for task in rng.sample(tasks, min(games, len(tasks)))]
    for task_id in task_ids:
        options = {"task_id": task_id}
        clock.time("first reset", env.reset, None, options)
        gold = [str(command) for command in env.gold_solution() or []]

        # An episode of the stock engine starts with both calls, as in its Gym wrapper.
        def start(task_id: str = task_id) -> Any:
            stock.load(str(root / task_id / "game.tw-pddl"))
            return stock.reset()

        state = clock.time("stock reset", start)
        script, expected = list[str](), [(state.feedback, state.admissible_commands, state.won)]
        for position in range(len(gold) + steps):
            script.append(gold[position] if position < len(gold) else wander(state.admissible_commands, script, rng))
            state = clock.time("stock step", stock.step, script[-1])[0]
            expected.append((state.feedback, state.admissible_commands, state.won))

        observation = clock.time("reset", env.reset, None, options).observation
        actual = [(observation.text, env.admissible_actions(), env.evaluate().success)]
        for command in script:
            response = clock.time("step", env.step, do(command))
            actual.append((response.observation.text, env.admissible_actions(), response.terminated))
            clock.time("state", env.get_env_state)
        for command, ours, theirs in zip(["reset", *script], actual, expected, strict=True):
            assert ours == theirs, f"{task_id} differs at '{command}':\n{ours}\n{theirs}"

    from_disk = float(subprocess.check_output([sys.executable, "-c", FIRST_RESETS, str(data), *task_ids]))
    seconds = {label: mean(times) for label, times in clock.seconds.items()}
    print(f"Identical text, commands and verdicts on {len(task_ids)} games, {len(clock.seconds['step'])} steps.")
    print(f"{'mean of':32}{'stock, ms':>12}{'bridge, ms':>12}{'ratio':>9}")
    for label, theirs_seconds, ours_seconds in [
        ("step", seconds["stock step"], seconds["step"]),
        ("reset, game in memory", seconds["stock reset"], seconds["reset"]),
        ("reset, game in the disk cache", seconds["stock reset"], from_disk),
        ("reset, game never seen", seconds["stock reset"], seconds["first reset"]),
    ]:
        ratio = theirs_seconds / ours_seconds
        print(f"{label:32}{theirs_seconds * 1e3:12.1f}{ours_seconds * 1e3:12.3f}{ratio:8.1f}x")
    print(f"{'get_env_state':32}{'':12}{seconds['state'] * 1e3:12.3f}")


def play_walkthroughs(data: Path, walkthroughs: Path) -> bool:
    env = make("alfworld", data=data)

    def wins(task_id: str, commands: list[str] | None = None) -> bool:
        env.reset(options={"task_id": task_id})
        for command in commands or env.gold_solution() or []:
            env.step(do(str(command)))
        return env.evaluate().success

    rows = [json.loads(line) for line in walkthroughs.read_text().splitlines()]
    won = sum(wins(row["game"], row["actions"]) for row in rows)
    print(f"{won} of {len(rows)} walkthroughs win.")
    tasks = env.list_tasks()
    print(f"{sum(wins(task.instance_id) for task in tasks)} of {len(tasks)} games have a gold solution that wins.")
    return won == len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the ALFWORLD_DATA folder")
    parser.add_argument("--games", type=int, default=12, help="how many games to compare")
    parser.add_argument("--steps", type=int, default=40, help="random steps in each, after its gold solution")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--walkthroughs",
        type=Path,
        help="JSON Lines of {game, actions}: instead play these and every gold solution, filling the usual cache",
    )
    arguments = parser.parse_args()
    if arguments.walkthroughs:  # never both: games left in memory would pass for new ones in the comparison
        sys.exit(0 if play_walkthroughs(arguments.data, arguments.walkthroughs) else 1)
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["ENVHARNESS_CACHE"] = empty_cache
        compare(arguments.data, arguments.games, arguments.steps, arguments.seed)


if __name__ == "__main__":
    main()
