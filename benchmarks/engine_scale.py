"""Whether time per episode, memory and `status` stay flat as a run grows.

python benchmarks/engine_scale.py [EPISODES ...]

Episodes have one step, and the server answers at once, so that the engine is all that is measured.
"""

import argparse
import json
from pathlib import Path

from engine_measure import ENVHARNESS, Server, eval_command, measure, print_table, scratch, serving

TASKS = 100
HEADINGS = ("Episodes", "Time an episode", "CPU an episode", "Peak memory", "Disk", "`status`", "Resuming when done")


def row(folder: Path, server: Server, samples: int) -> list[str]:
    episodes, command = TASKS * samples, eval_command(folder, server, TASKS, samples, steps=1)
    run = measure(command)
    status = min((measure([*ENVHARNESS, "status", command[-1]]) for _ in range(3)), key=lambda one: one.seconds)
    stored = json.loads(measure([*ENVHARNESS, "status", command[-1], "--json"]).output)
    assert stored["episodes"]["failure"] == stored["calls"] == episodes  # one step is too few to win
    return [
        f"{episodes:,}",
        f"{1000 * run.seconds / episodes:.2f} ms",
        f"{1000 * run.cpu_seconds / episodes:.2f} ms",
        f"{run.peak_mb:.0f} MB",
        f"{sum(file.stat().st_size for file in Path(command[-1]).iterdir()) / 2**20:.0f} MB",
        f"{status.seconds:.2f} s",
        f"{measure(command).seconds:.1f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", type=int, nargs="*", default=[10_000, 100_000])
    sizes = parser.parse_args().episodes
    with scratch() as folder, serving(0) as server:
        row(folder, server, 1)  # a warm-up
        print_table(HEADINGS, (row(folder, server, max(size // TASKS, 1)) for size in sizes))


if __name__ == "__main__":
    main()
