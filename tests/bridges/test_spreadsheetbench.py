"""Playing SpreadsheetBench on small model-written tasks, with the real sandbox and LibreOffice."""

import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from commandline import envharness, exported, write_study

from envharness import Action, InputError, Setup, build_stack, check_env, dump_stack, make
from envharness.bridges.spreadsheetbench import CannotCalculate, SpreadsheetBenchEnv
from envharness.bridges.spreadsheetbench.libreoffice import require_libreoffice
from envharness.sandbox.shell import require_sandbox

openpyxl = pytest.importorskip("openpyxl", reason="the spreadsheetbench extra is not installed")
slow = pytest.mark.slow

OPEN = "import openpyxl; book = openpyxl.load_workbook('input.xlsx'); sheet = book['Data']\n"
SAVE = "\nbook.save('output.xlsx')"
DOUBLE = OPEN + "for row in 1, 2: sheet.cell(row, 2, 2 * sheet.cell(row, 1).value)" + SAVE


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.title = "Data"
    for row in rows:
        book.active.append(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("sheets")
    cases = {
        "one": {("initial.xlsx", "golden.xlsx"): (617, 5)},
        "three": {(f"{n}_three_input.xlsx", f"{n}_three_answer.xlsx"): (n, 5) for n in (1, 2, 3)},
        "done": {("1_done_init.xlsx", "1_typo_golden.xlsx"): ()},
        "barred": {("initial.xlsx", "golden.xlsx"): (1, 2)},
        "absent": {},
    }
    for name, files in cases.items():
        for (given, golden), numbers in files.items():
            write_workbook(root / "spreadsheet" / name / given, [[number] for number in numbers])
            write_workbook(root / "spreadsheet" / name / golden, [[number, 2 * number] for number in numbers])
    task = {"instruction": "Double column A into B.", "instruction_type": "Cell-Level Manipulation"}
    rows = [{"id": name, **task, "answer_position": "B1:B2"} for name in cases]
    rows[3]["exclude"] = "unclear"
    (root / "dataset.json").write_text(json.dumps(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVHARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield root


@pytest.fixture(autouse=True)
def programs():
    try:
        require_sandbox()
        require_libreoffice()
    except InputError as error:
        pytest.skip(str(error))


def started(data, task_id="one", **options):
    env = make("spreadsheetbench", data=str(data), task_id=task_id, **options)
    env.reset()
    return env


def run(env, code):
    return env.step(Action("run_python", {"code": code}))


def test_an_episode_is_won_by_saving_the_right_values(data):
    with started(data) as env:
        start = env.observe()
        assert start.data == {"goal": "Double column A into B."}
        assert "'Data'!B1:B2" in start.text and "1: 617" in start.text and not env.evaluate().success
        assert not run(env, DOUBLE).info["invalid"]
        assert env.get_env_state().files == ["input.xlsx", "output.xlsx"]
        assert "1234" not in env.get_env_state().model_dump_json() + env.observe().text
        response = env.step(Action("submit"))
        assert (response.terminated, response.reward, env.evaluate().success) == (True, 1, True)
        assert run(env, "import os; os.remove('output.xlsx')").info["invalid"] and env.evaluate().success


def test_a_mistake_is_answered_and_then_fails(data):
    with started(data, code_seconds=0.2) as env:
        assert "stopped after 0.2 seconds" in run(env, "while True: pass").observation.text
    with started(data) as env:
        crash = run(env, "print('x' * 10**6); 1 / 0")
        assert crash.info["invalid"] and "ZeroDivisionError" in crash.observation.text
        assert len(crash.observation.text) < 11_000
        assert env.step(Action("run_python")).info["invalid"]
        run(env, "open('output.xlsx', 'w').write('no workbook')")
        assert env.step(Action("submit")).terminated
        assert "not a valid .xlsx" in env.evaluate().metrics["reason"]


def test_code_sees_neither_the_gold_nor_the_host(data, monkeypatch, tmp_path):
    monkeypatch.setenv("HOST_SECRET", "1")
    golden = data / "spreadsheet/one/golden.xlsx"
    with started(data) as env:
        assert "FileNotFoundError" in run(env, f"open({str(golden)!r})").observation.text
        assert run(env, "import os; print('HOST_SECRET' in os.environ)").observation.text == "False"
        assert run(env, f"open({str(tmp_path / 'out')!r}, 'w')").info["invalid"] and not (tmp_path / "out").exists()
        assert not run(env, f"import os; os.symlink({str(golden)!r}, 'output.xlsx')").info["invalid"]
        assert not env.evaluate().success


def test_data_kept_among_the_packages_is_hidden_too(data, monkeypatch):
    monkeypatch.setattr("envharness.bridges.spreadsheetbench.workspace.package_mounts", lambda: {"/p": data.parent})
    with started(data) as env:
        assert run(env, f"import os; print(os.listdir('/p/{data.name}'))").observation.text == "[]"


def test_useless_tasks_are_named_and_never_dealt(data):
    env, options = SpreadsheetBenchEnv(), {"data": str(data), "test_share": 0}
    assert env.left_out(options) == {
        "done": "won by doing nothing",
        "barred": "excluded by the data set (unclear)",
        "absent": "no pair of input and golden workbooks",
    }
    assert [(task.instance_id, task.task_type) for task in env.list_tasks(options)] == [
        ("one", "cell_level"),
        ("three", "cell_level"),
    ]
    assert {env.reset(seed, options).info["task_id"] for seed in range(12)} == {"one", "three"}


def test_preflight_names_what_is_missing(data, monkeypatch, tmp_path):
    preflight = SpreadsheetBenchEnv().preflight
    assert "leaves out done: won by doing nothing" in preflight({"data": str(data)})[0]
    (tmp_path / "dataset.json").write_text('[{"id": 1}]')
    for options, hint in [
        ({}, "needs data"),
        ({"data": str(data / "spreadsheet")}, "holds no dataset.json"),
        ({"data": str(tmp_path)}, "task 1: instruction"),
        ({"data": str(data), "task_id": "tree"}, "Did you mean 'three'"),
        ({"data": str(data), "code_seconds": 0}, "code_seconds"),
    ]:
        with pytest.raises(InputError, match=hint):
            preflight(options)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="libreoffice-calc"):
        require_libreoffice()


def test_after_a_setup_the_start_stands_alone_and_can_be_saved(data):
    note = Action("run_python", {"code": "open('note', 'w').write('kept')"})
    with Setup(make("spreadsheetbench", data=str(data), task_id="one"), [note]) as env:
        start = env.reset().observation.text
        assert "Double column A" in start and "input.xlsx, note" in start and env.get_env_state().runs == 0
        with build_stack(json.loads(json.dumps(dump_stack(env)))) as copy:
            assert run(copy, "print(open('note').read())").observation.text == "kept"


@slow
def test_the_bridge_is_sound(data):
    assert check_env("spreadsheetbench", {"data": str(data), "test_share": 0}) == []


@slow
def test_with_three_workbooks_typed_values_earn_only_a_soft_score(data):
    with started(data, "three") as env:
        assert "other workbooks" in env.observe().text
        run(env, OPEN + "sheet['B1'], sheet['B2'] = 2, 10" + SAVE)
        typed = env.evaluate()
        assert (typed.success, typed.metrics["soft"], typed.metrics["hard"]) == (False, 1 / 3, 0)
        run(env, DOUBLE)
        assert env.evaluate().metrics["cases"] == [True] * 3 and env.evaluate().success


def with_formulas(data, cells, **options):
    """The verdict. A pair of range and text is an array formula."""
    code = f"""{OPEN}
for name, value in {cells!r}.items():
    sheet[name] = openpyxl.worksheet.formula.ArrayFormula(*value) if isinstance(value, tuple) else value{SAVE}"""
    with started(data, **options) as env:
        assert not run(env, code).info["invalid"]
        return env.evaluate().success


LACKING = "_xlfn.TRIMRANGE(A1:A1)"


@slow
@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        ({"B1": "=2*A1", "B2": "=D1", "D1": '=_xlfn.TEXTJOIN("",TRUE,1,0)'}, True),
        ({"B1": ("B1:B2", "=2*A1:A2")}, True),
        ({"B1": "=3*A1", "B2": 10}, False),
        ({"B1": "=SUMM(A1,A1)", "B2": 10}, False),
        ({"B1": "=3*A1", "B2": 10, "F9": f"={LACKING}"}, False),
        ({"B1": f"=2*{LACKING}", "B2": 11}, False),
    ],
)
def test_formulas_are_calculated(data, cells, verdict):
    assert with_formulas(data, cells) is verdict


@slow
@pytest.mark.parametrize(
    "cells", [{"B1": f"=2*{LACKING}"}, {"B1": "=2*SUM(D1:D3)", "B2": 10, "D2": f"=IFERROR({LACKING},0)"}]
)
def test_a_function_that_libreoffice_lacks_gives_no_verdict(data, cells):
    with pytest.raises(CannotCalculate, match="cannot calculate TRIMRANGE"):
        with_formulas(data, cells)


@slow
def test_a_golden_formula_with_no_stored_value_is_calculated_too(data, tmp_path):
    write_workbook(tmp_path / "spreadsheet/one/initial.xlsx", [[4], [5]])
    write_workbook(tmp_path / "spreadsheet/one/golden.xlsx", [[4, "=2*A1"], [5, "=NA()"]])
    (tmp_path / "dataset.json").write_text(json.dumps([{"id": "one", "instruction": "", "answer_position": "B1:B2"}]))
    assert SpreadsheetBenchEnv().left_out({"data": str(tmp_path)}) == {}
    outputs = [{"B1": 8, "B2": "#N/A"}, {"B1": 8}, {"B2": "#N/A"}]
    assert [with_formulas(tmp_path, cells) for cells in outputs] == [True, True, False]


def calculators(process):
    return [child for child in process.children(recursive=True) if "/server.py" in child.cmdline()[-2:]]


@slow
def test_libreoffice_is_kept_and_is_replaced_when_it_takes_too_long(data):
    assert with_formulas(data, {"B1": "=A1+A1", "B2": 10})
    first = calculators(psutil.Process())
    assert with_formulas(data, {"B1": "=A1*2", "B2": 10}) and calculators(psutil.Process()) == first != []
    with pytest.raises(CannotCalculate, match=r"within 0\.001 seconds"):
        with_formulas(data, {"B1": "=A1*4/2", "B2": 10}, calculation_seconds=0.001)
    assert with_formulas(data, {"B1": "=A1*4/2", "B2": 10})


@slow
def test_a_formula_reaches_neither_the_gold_nor_the_network(data):
    link = f"='{(data / 'spreadsheet/one/golden.xlsx').as_uri()}'#$Data.B1"
    assert not with_formulas(data, {"B1": link, "B2": 10})
    with socket.create_server(("127.0.0.1", 0)) as server:
        fetch = f'=_xlfn.WEBSERVICE("http://127.0.0.1:{server.getsockname()[1]}/")'
        assert not with_formulas(data, {"B1": fetch, "B2": 10})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@slow
def test_libreoffice_dies_with_its_worker(data):
    code = (
        "import sys, pathlib; from envharness.bridges.spreadsheetbench.libreoffice import calculated;"
        "calculated(pathlib.Path(sys.argv[1]).read_bytes(), 60); print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, data / "spreadsheet/one/initial.xlsx"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as worker:
        worker.stdout.readline()
        servers = calculators(psutil.Process(worker.pid))
        os.killpg(worker.pid, signal.SIGKILL)
    _, left = psutil.wait_procs(servers, timeout=20)
    assert servers and all(process.status() == psutil.STATUS_ZOMBIE for process in left)


@slow
def test_the_engine_leaves_it_unscored_and_does_not_play_it_again(data, tmp_path):
    code = OPEN + f"sheet['B1'] = '={LACKING}'" + SAVE
    (tmp_path / "agent.py").write_text(f"""
class Modern:
    def act(self, observation):
        with open({str(tmp_path / "moves")!r}, "a") as moves:
            moves.write(".")
        return {{"name": "run_python", "kwargs": {{"code": {code!r}}}}}
""")
    study = write_study(
        tmp_path,
        env={"name": "spreadsheetbench", "options": {"data": str(data), "test_share": 0}},
        tasks={"train": ["three"], "test": ["one"]},
        policy={"model": "agent.py:Modern", "max_steps": 1},
        rollouts={"evaluate": 1},
        limits={"workers": 1},
    )
    envharness("eval", study, "--out", tmp_path / "run", code=None)
    [episode] = exported(tmp_path / "run", "episodes")
    assert episode["outcome"] == "unscored" and "TRIMRANGE" in json.dumps(episode)
    assert (tmp_path / "moves").read_text() == "."
