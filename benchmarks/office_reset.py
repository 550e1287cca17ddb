"""First and repeated reset, step and grading times of the officeqa and spreadsheetbench bridges.

    python benchmarks/office_reset.py DATA [--tasks 10] [--formulas N]

DATA holds the folders `officeqa` and `spreadsheetbench`. `--formulas N` instead drops the stored values from N golden
workbooks and grades them, which shows how often LibreOffice's results differ from Excel's.
"""

import argparse
import io
import statistics
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envharness import Action, ActionableEnv, make

QUESTIONS = Path(__file__).parents[1] / "examples/officeqa/model_written_questions.csv"
WRITE_CELL = """\
import openpyxl
book = openpyxl.load_workbook("input.xlsx")
book[{sheet!r}][{cell!r}] = {value!r}
book.save("output.xlsx")
"""

seconds: dict[str, list[float]] = defaultdict(list)


def timed(name: str, call: Callable[..., Any], *args: Any) -> Any:
    start = time.perf_counter()
    result = call(*args)
    seconds[name].append(time.perf_counter() - start)
    return result


def play_officeqa(env: ActionableEnv, visit: str) -> None:
    search = Action("grep", {"pattern": f"no line has {env.get_env_state().uid}"})
    timed(f"grep of every bulletin, {visit}", env.step, search)
    env.step(Action("answer", {"text": "1,234"}))
    timed(f"grading, {visit}", env.evaluate)


def play_spreadsheetbench(env: ActionableEnv, visit: str) -> None:
    sheet, _, cells = env.get_env_state().answer_position.rpartition(", '")[2].rpartition("!")
    cell = cells.partition(":")[0]
    timed("run_python that does nothing", env.step, Action("run_python", {"code": "pass"}))
    env.step((env.gold_solution() or [])[0])
    timed(f"grading stored values, {visit}", env.evaluate)
    code = WRITE_CELL.format(sheet=sheet.strip("'"), cell=cell if cell[-1].isdigit() else f"{cell}1", value="=1+1")
    timed("run_python that edits with openpyxl", env.step, Action("run_python", {"code": code}))
    timed(f"grading with a formula, {visit}", env.evaluate)


def measure(name: str, options: dict[str, str], count: int, play: Callable[[ActionableEnv, str], None]) -> None:
    seconds.clear()
    for task in timed("list_tasks", make(name, **options).list_tasks)[-count:]:
        for visit in ("first for the task", "repeated"):
            with make(name, **options, **task.options) as env:
                timed(f"reset, {visit}", env.reset)
                play(env, visit)
    print(f"\n| {name} | First in the process, ms | Median, ms | Longest, ms |\n|---|---|---|---|")
    for what, times in sorted(seconds.items()):
        figures = (f"{1000 * value:,.1f}" for value in (times[0], statistics.median(times), max(times)))
        print(f"| {what} | {' | '.join(figures)} |")


def regrade_formulas(data: Path, count: int) -> None:
    import openpyxl

    from envharness.bridges.spreadsheetbench import CannotCalculate
    from envharness.bridges.spreadsheetbench.dataset import data_root, read_problems
    from envharness.bridges.spreadsheetbench.grading import Golden, grade
    from envharness.bridges.spreadsheetbench.options import Options
    from envharness.bridges.spreadsheetbench.workbook import Workbook
    from envharness.core.data import content_id

    outcomes: Counter[str] = Counter()
    for problem in sorted(read_problems(data_root(Options(data=data))).values(), key=lambda row: content_id(row.id)):
        path = problem.cases()[0].golden
        golden, stripped = Golden(problem, path), io.BytesIO()
        if not Workbook(path.read_bytes()).read(golden.areas).formulas:
            continue
        with warnings.catch_warnings(action="ignore"):
            openpyxl.load_workbook(path).save(stripped)
        try:
            passed, reason = grade(golden, stripped.getvalue(), 60)
        except CannotCalculate as error:
            passed, reason = None, str(error)
        outcomes[{True: "passed", False: "failed", None: "unscored"}[passed]] += 1
        if not passed:
            print(problem.id, reason, flush=True)
        if outcomes.total() == count:
            break
    print(dict(outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", type=int, default=10)
    parser.add_argument("--formulas", type=int)
    arguments = parser.parse_args()
    questions, sheets = arguments.data / "officeqa", arguments.data / "spreadsheetbench"
    if arguments.formulas:
        regrade_formulas(sheets, arguments.formulas)
        return
    measure("officeqa", {"data": str(questions), "questions": str(QUESTIONS)}, arguments.tasks, play_officeqa)
    measure("spreadsheetbench", {"data": str(sheets)}, arguments.tasks, play_spreadsheetbench)


if __name__ == "__main__":
    main()
