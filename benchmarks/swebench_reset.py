"""Reset and grading time of the local SWE-bench runtime, first and repeated, from an empty cache.

Usage: python benchmarks/swebench_reset.py DATA [--task ID] [--repeats N]
"""

import argparse
import os
import resource
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable

from envharness import Action, make

samples: dict[str, list[tuple[float, float]]] = defaultdict(list)


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(name: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), cpu_seconds()
    work()
    samples[name].append((time.perf_counter() - wall, cpu_seconds() - cpu))


def episode(data: str, task: str, number: int) -> None:
    with make("swebench", data=data, runtime="local", task_id=task) as env:
        timed("reset", env.reset)
        timed("first command", lambda: env.step(Action("bash", {"command": "true"})))
        env.step((env.gold_solution() or [])[0])
        env.step(Action("bash", {"command": f"echo {number} > note.txt"}))
        timed("grade of a new diff", env.evaluate)
        assert env.evaluate().success
        env.step(Action("bash", {"command": "true"}))
        timed("grade of a known diff", env.evaluate)
        env.reset()
        timed("grade with nothing done", env.evaluate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--task", default="django__django-17029")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ENVHARNESS_CACHE"] = cache
        for number in range(1 + max(1, arguments.repeats)):
            episode(arguments.data, arguments.task, number)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Seconds of wall time (and of CPU).\n")
    print("| What | First | Repeated, median |\n|---|---|---|")
    for name, (first, *rest) in samples.items():
        wall, cpu = (statistics.median(column) for column in zip(*rest, strict=True))
        print(f"| {name} | {first[0]:.3f} ({first[1]:.3f}) | {wall:.3f} ({cpu:.3f}) |")


if __name__ == "__main__":
    main()
