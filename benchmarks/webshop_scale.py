"""WebShop's build time, step time and memory, on its 1,000 products and on copies of them under new ids.

    python benchmarks/webshop_scale.py DATA [--products 1000 100000] [--episodes 500]

DATA holds the 1,000-product files. Each size is built in one new process and played in another, as by a worker.
Times are CPU time. Memory is read on Linux.
"""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

from envharness import Action, make

MB = 2**20


def replicate(data: Path, folder: Path, count: int) -> None:
    products = json.loads((data / "items_shuffle_1000.json").read_text())
    mined = json.loads((data / "items_ins_v2_1000.json").read_text())
    attributes = {}
    with (folder / "items_shuffle.json").open("w") as file:
        for number in range(count):
            product = products[number % len(products)]
            asin = product["asin"] if number < len(products) else f"C{number:09}"
            attributes[asin] = mined[product["asin"]]
            file.write(("," if number else "[") + json.dumps({**product, "asin": asin}))
        file.write("]")
    (folder / "items_ins_v2.json").write_text(json.dumps(attributes))
    (folder / "items_human_ins.json").write_bytes((data / "items_human_ins.json").read_bytes())


def build(folder: Path) -> dict[str, float]:
    start = time.process_time()
    make("webshop", data=str(folder)).list_tasks()
    return {
        "build, s": time.process_time() - start,
        "build, peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "on disk, MB": sum(path.stat().st_size for path in (folder / "cache").rglob("*")) / MB,
    }


def own_memory() -> float:
    """Without mapped files, such as the index, which all workers share."""
    memory = psutil.Process().memory_info()
    return float(memory.rss - memory.shared) / MB


def play(folder: Path, episodes: int) -> dict[str, float]:
    env, seconds = make("webshop", data=str(folder)), defaultdict[str, list[float]](list)

    def step(kind: str, command: str) -> None:
        start = time.process_time()
        response = env.step(Action("do", {"text": command}))
        seconds[kind].append(time.process_time() - start)
        assert not response.info["invalid"], response.observation.text

    def shop(seed: int) -> None:
        start = time.process_time()
        env.reset(seed=seed)
        seconds["reset"].append(time.process_time() - start)
        search = str((env.admissible_actions() or [])[0])
        step("search, new", f"{search[:-1]} {seed}]")  # the number defeats the cache
        step("search, repeated", f"{search[:-1]} {seed}]")
        step("click", f"click[{env.get_env_state().results[seed % 10].asin}]")

    for seed in range(episodes):
        shop(seed)
    memory = {"worker before a purchase, MB": own_memory()}
    for seed in range(episodes, 2 * episodes):
        shop(seed)
        step("purchase", "click[buy now]")
    return {
        **{f"{kind}, median ms": 1000 * statistics.median(times) for kind, times in seconds.items()},
        "first reset, s": seconds["reset"][0],
        "first purchase, s": seconds["purchase"][0],
        **memory,
        "worker at the end, MB": own_memory(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--products", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--episodes", type=int, default=500)
    arguments = parser.parse_args()
    columns = []
    for count in arguments.products:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            os.environ["ENVHARNESS_CACHE"] = str(folder / "cache")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
                fresh.submit(replicate, arguments.data, folder, count).result()
                built = fresh.submit(build, folder).result()
                columns.append(built | fresh.submit(play, folder, arguments.episodes).result())
    print(f"| Products | {' | '.join(f'{count:,}' for count in arguments.products)} | Last / first |")
    print("|---" * (len(columns) + 2) + "|")
    for row in columns[0]:
        figures = [column[row] for column in columns]
        cells = (f"{value:,.0f}" if value >= 10 else f"{value:.2g}" for value in (*figures, figures[-1] / figures[0]))
        print(f"| {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
