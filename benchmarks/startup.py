"""How long the package and the command take to start, beside bare Python: the median of 11 runs after a warm-up.

python benchmarks/startup.py
"""

import sys
from statistics import median

from engine_measure import ENVHARNESS, measure, print_table, scratch

COMMANDS = {
    "python -c pass": [sys.executable, "-c", "pass"],
    "import envharness": [sys.executable, "-c", "import envharness"],
    "from envharness import ActionableEnv": [sys.executable, "-c", "from envharness import ActionableEnv"],
    "envharness --help": [*ENVHARNESS, "--help"],
}


def main() -> None:
    with scratch():
        rounds = [[measure(command).seconds for command in COMMANDS.values()] for _ in range(12)][1:]
    seconds = [median(times) for times in zip(*rounds, strict=True)]
    rows = (
        [f"`{name}`", f"{one:.3f} s", f"{one / seconds[0]:.1f}"] for name, one in zip(COMMANDS, seconds, strict=True)
    )
    print_table(("Command", "Time", "Times bare Python"), rows)


if __name__ == "__main__":
    main()
