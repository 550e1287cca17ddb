"""`envharness eval` beside a bare asyncio loop on the `openai` SDK that sends the same requests.

python benchmarks/engine.py [--seconds N]

Both are timed as whole commands, start-up included, and by the server from first request to last reply.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from engine_measure import ENVHARNESS, HERE, IN_FLIGHT, eval_command, measure, print_table, scratch, serving

STEPS = 3
HEADINGS = (
    "Delay",
    "Client",
    "Episodes a second",
    "Of the bare loop",
    "Of the ideal",
    "Of the ideal, start-up left out",
    "CPU a request",
    "Peak memory",
)


def compare(folder: Path, delay: float, seconds: float) -> Iterator[list[str]]:
    samples = max(round(seconds / (STEPS * delay)), 1)
    episodes, ideal = IN_FLIGHT * samples, IN_FLIGHT / (STEPS * delay)
    with serving(delay) as server:
        measure(eval_command(folder, server, 1, 1))
        bodies = json.dumps(server.seen()["bodies"])
        bare = [sys.executable, str(HERE / "engine_bare.py"), server.url]
        measure([*bare, "1", "1", bodies])
        server.seen()
        ours = eval_command(folder, server, IN_FLIGHT, samples)
        baseline = None
        for name, command in ("bare loop", [*bare, str(episodes), str(IN_FLIGHT), bodies]), ("envharness", ours):
            run, seen = measure(command), server.seen()
            assert seen["requests"] == STEPS * episodes
            rate = episodes / run.seconds
            baseline = baseline or rate
            shares = rate / baseline, rate / ideal, episodes / (seen["last"] - seen["first"]) / ideal
            costs = f"{1000 * run.cpu_seconds / seen['requests']:.2f} ms", f"{run.peak_mb:.0f} MB"
            yield [f"{delay:g} s", name, f"{rate:.1f}", *(f"{share:.2f}" for share in shares), *costs]
    stored = json.loads(measure([*ENVHARNESS, "status", ours[-1], "--json"]).output)
    assert (stored["episodes"]["success"], stored["calls"]) == (episodes, STEPS * episodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long each run would take at the ideal rate")
    seconds = parser.parse_args().seconds
    with scratch() as folder:
        print_table(HEADINGS, (row for delay in (0.2, 1.0) for row in compare(folder, delay, seconds)))


if __name__ == "__main__":
    main()
