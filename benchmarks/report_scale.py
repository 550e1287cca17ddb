"""The viewer's first page and the report's size, as a run grows.

    python benchmarks/report_scale.py [EPISODES ...]

Each run is `linear` on `household`, with episodes of up to 30 steps.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from engine_measure import print_table

from envharness import Study, run_study
from envharness.report.single_file import write_report

TASKS = 200
HEADINGS = ("Episodes", "First page", "Episode list", "Writing the report", "Report")


def seconds_to_fetch(*addresses: str) -> str:
    direct, began = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.perf_counter()
    for address in addresses:
        direct.open(address).read()
    return f"{time.perf_counter() - began:.2f} s"


def row(folder: Path, samples: int) -> list[str]:
    study = {"env": "household", "policy": "linear", "tasks": {"test": TASKS}, "rollouts": {"evaluate": samples}}
    run_study(Study.model_validate(study), folder, "eval")
    with subprocess.Popen([sys.executable, "-m", "envharness", "view", folder], stdout=subprocess.PIPE) as viewer:
        assert viewer.stdout
        address = viewer.stdout.readline().decode().strip()
        pages = [seconds_to_fetch(address, f"{address}page/"), seconds_to_fetch(f"{address}page/episodes")]
        viewer.terminate()
    began = time.perf_counter()
    size = write_report(folder).stat().st_size
    return [f"{TASKS * samples:,}", *pages, f"{time.perf_counter() - began:.1f} s", f"{size / 1e6:.1f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", type=int, nargs="*", default=[1000, 100_000])
    with tempfile.TemporaryDirectory() as scratch:
        sizes = parser.parse_args().episodes
        print_table(HEADINGS, (row(Path(scratch, str(size)), max(size // TASKS, 1)) for size in sizes))


if __name__ == "__main__":
    main()
