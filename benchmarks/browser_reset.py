"""A warm MiniWoB++ reset against stock BrowserGym's, and whether any browser outlives a run.

    python benchmarks/browser_reset.py [--resets 10] [--episodes 200]

Needs the miniwob extra and Chromium on PATH.
"""

import argparse
import multiprocessing
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from envharness import Incomplete, InputError, make, run_status
from envharness.bridges.miniwob.catalog import site_folder

PAGE = "click-button"
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


def median_seconds(reset: Callable[[int], object], resets: int) -> float:
    reset(0)
    times = []
    for seed in range(1, resets + 1):
        began = time.perf_counter()
        reset(seed)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def stock(resets: int) -> float:
    from browsergym.core.env import BrowserEnv
    from browsergym.miniwob import ALL_MINIWOB_TASKS
    from playwright.sync_api import BrowserType

    # Its chat window takes no launch options, and would look for Playwright's own download.
    launch = BrowserType.launch
    BrowserType.launch = lambda self, args=None, **options: launch(
        self, **options, args=[*(args or ()), *OFFLINE], executable_path=shutil.which("chromium")
    )
    task = next(task for task in ALL_MINIWOB_TASKS if task.subdomain == PAGE)
    env = BrowserEnv(task, task_kwargs={"base_url": f"{site_folder().as_uri()}/miniwob/"})
    try:
        return median_seconds(lambda seed: env.reset(seed=seed), resets)
    finally:
        env.close()


def ours(resets: int) -> float:
    def reset(seed: int) -> None:
        with make("miniwob", pages=[PAGE], screenshots=True) as env:  # BrowserGym always takes a screenshot
            env.reset(seed=seed)

    return median_seconds(reset, resets)


def played(folder: Path) -> int:
    try:
        return sum(run_status(folder)["episodes"].values())
    except (InputError, Incomplete):
        return 0


def browsers_left(episodes: int) -> tuple[int, int]:
    """How many processes a run has after so many episodes, and how many of them outlive `kill -9`."""
    with tempfile.TemporaryDirectory() as scratch:
        study, out = Path(scratch, "study.yaml"), Path(scratch, "run")
        study.write_text(
            f"env: {{name: miniwob, options: {{pages: [{PAGE}]}}}}\npolicy: {{model: linear, max_steps: 2}}\n"
            f"rollouts: {{evaluate: {episodes}}}\n"
        )
        run = psutil.Popen([sys.executable, "-m", "envharness", "eval", study, "--out", out], stdout=subprocess.DEVNULL)
        while played(out) < episodes:
            assert run.poll() is None
            time.sleep(1)
        started = run.children(recursive=True)
        run.kill()
        _, alive = psutil.wait_procs(started, timeout=20)
        return len(started), sum(process.status() != psutil.STATUS_ZOMBIE for process in alive)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resets", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=200)
    arguments = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        theirs = pool.apply(stock, [arguments.resets])
    warm = ours(arguments.resets)
    print(f"Reset: stock BrowserGym {theirs:.2f} s, envharness {warm:.2f} s, {theirs / warm:.1f} times faster.")
    started, left = browsers_left(arguments.episodes)
    print(f"After {arguments.episodes} episodes the run had {started} processes; {left} outlived kill -9.")


if __name__ == "__main__":
    main()
