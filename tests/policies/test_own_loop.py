"""Agents that own their loop: `solve(task)`, and commands."""

import asyncio
import functools
import json
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
import yaml
from standins.chat import ChatServer
from standins.studies import corridor, is_alive, play, played, running, wait_until

from envharness import EpisodeOver, InputError, Study, ToolEnv, load_study, run_status, run_study, tool

CALL = """
import json, os, sys, urllib.request
def call(way):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "walk", "arguments": {"way": way}}}
    return json.load(urllib.request.urlopen(os.environ["ENVHARNESS_MCP_URL"], json.dumps(body).encode()))
"""
# One child stays in the group, and one leaves both it and its parent.
SPAWN = "sleep 600 & echo $! >> pids; (setsid sleep 600 & echo $! >> pids); echo $$ >> pids"


def walk(task):
    for _ in range(3):
        task.call("walk", {"way": "on"})


def study(folder, /, tasks=1, **policy):
    return corridor(folder, bridge="Inline", tasks=tasks, policy={"model": None, **policy})


def endings(folder):
    return [(episode["outcome"], episode["stop_reason"]) for episode in played(folder)]


def noted_processes(folder):
    file = folder / "pids"
    return list(map(int, file.read_text().split())) if file.exists() else []


def none_is_left(pids):
    def is_gone(pid):
        try:
            return not is_alive(psutil.Process(pid))
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, pids)), 20)


async def walk_async(task):
    await asyncio.sleep(0)
    (one,) = task.tools
    assert (one.name, list(one.parameters["properties"])) == ("walk", ["way"])
    for _ in range(3):
        one(way=task.options["way"])


@pytest.mark.parametrize("key", ["agent", "model"])
@pytest.mark.parametrize("solve", [walk, walk_async, functools.partial(walk_async)])
def test_a_function_plays_and_its_own_spend_is_unknown(tmp_path, key, solve):
    play(study(tmp_path, 2, options={"way": "on"}, **{key: solve}), tmp_path)
    assert endings(tmp_path) == [("success", "terminated")] * 2
    status = run_status(tmp_path / "out")
    assert status["cost"] is None and status["unmetered"]


def test_bad_calls_use_up_steps_and_calls_after_the_end_raise(tmp_path):
    seen = []

    def solve(task):
        seen.extend([task.prompt, task.call("run"), task.call("walk", "{"), task.call("walk", '{"way": "on"}')])
        try:
            task.call("walk", {"way": "on"})
        except EpisodeOver:
            seen.append("over")

    play(study(tmp_path, agent=solve, max_steps=3), tmp_path)
    wait_until(lambda: "over" in seen, 20)
    assert seen[0] == "Corridor 0, after 0 steps.\n\nAdmissible actions: on; back"
    assert "no tool 'run'" in seen[1] and "not a JSON object" in seen[2] and seen[3] == "Corridor 0, after 1 steps."
    assert endings(tmp_path) == [("failure", "max_steps")]


def test_calls_from_several_threads_are_each_answered(tmp_path):
    async def solve(task):
        seen.extend(await asyncio.gather(*(asyncio.to_thread(task.tools[0], way="on") for _ in range(2))))

    seen = []
    play(study(tmp_path, agent=solve, show_admissible=False), tmp_path)
    assert sorted(seen) == ["Corridor 0, after 1 steps.", "Corridor 0, after 2 steps."]
    assert endings(tmp_path) == [("failure", "gave_up")]


def spin():
    while True:
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero (test_own_loop.py, line"),
        (sys.exit, "SystemExit"),
        (spin, "policy.timeout"),
        (asyncio.Event().wait, "policy.timeout"),
    ],
)
def test_a_function_that_crashes_or_hangs_costs_only_its_episode(tmp_path, mishap, cause):
    left = []

    def solve(task):
        if "Corridor 1" in task.prompt:
            left.extend([threading.current_thread(), subprocess.Popen(["sleep", "600"])])
            return mishap()
        return walk(task)

    play(study(tmp_path, 3, agent=solve, timeout=1), tmp_path)
    assert [outcome for outcome, _ in endings(tmp_path)] == ["success", "unscored", "success"]
    assert cause in played(tmp_path)[1]["cause"]
    wait_until(lambda: not left[0].is_alive(), 20)
    if sys.platform != "linux":
        left[1].kill()
    assert left[1].wait(20) == -signal.SIGKILL


def test_a_command_gets_its_episode_and_not_the_key(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "MY_KEY", "A_COPY"):
        monkeypatch.setenv(name, "the-real-key")
    program = CALL + "json.dump([dict(os.environ), sys.stdin.read(), call('on')], open('seen', 'w'))\n"
    (tmp_path / "agent.py").write_text(program + "call('on'); call('on')")
    with ChatServer() as server:
        policy = {"model": "openai/walker", "base_url": server.base_url, "api_key_env": "MY_KEY", "options": {"a": 1}}
        file = tmp_path / "study.yaml"
        file.write_text(yaml.dump(study(tmp_path, command=f"{sys.executable} -S agent.py", **policy)))
        run_study(load_study(file), tmp_path / "out", "eval")
        variables, prompt, answer = json.loads((tmp_path / "seen").read_text())
        assert endings(tmp_path) == [("success", "terminated")]
        assert "the-real-key" not in str(variables) and variables["ENVHARNESS_OPTIONS"] == '{"a": 1}'
        assert prompt == variables["ENVHARNESS_PROMPT"] and prompt.startswith("Corridor 0")
        assert variables["OPENAI_BASE_URL"] == variables["ANTHROPIC_BASE_URL"] != server.base_url
        assert answer["result"]["content"][0]["text"].startswith("Corridor 0, after 1 steps.")
        (tmp_path / "agent.py").write_text(program)
        with pytest.raises(InputError, match=r"changed: agent\.py \(policy\)"):
            run_study(load_study(file), tmp_path / "out", "eval")


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid")
@pytest.mark.parametrize(
    ("then", "ending", "cause"),
    [
        ("echo Done", ("failure", "gave_up"), ""),
        ("echo Oops >&2; exit 3", ("unscored", "agent_error"), "The command exited with status 3. Oops"),
        ("kill -9 $$", ("unscored", "agent_error"), "killed by signal 9"),
        ("trap '' TERM; wait", ("unscored", "agent_error"), "policy.timeout"),
    ],
)
def test_a_command_leaves_no_process_behind(tmp_path, then, ending, cause):
    timeout = 2 if "timeout" in cause else 60
    play(study(tmp_path, command=["sh", "-c", f"{SPAWN}; {then}"], folder=str(tmp_path), timeout=timeout), tmp_path)
    assert endings(tmp_path) == [ending] and cause in played(tmp_path)[0]["cause"]
    assert len(noted_processes(tmp_path)) == 3
    none_is_left(noted_processes(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("kind", ["command", "agent"])
def test_an_agents_processes_end_with_the_run(tmp_path, kind, number):
    words = ["sh", "-c", f"sleep 600 & echo $! $$ > {tmp_path}/pids; wait"]
    (tmp_path / "agent.py").write_text(f"import subprocess\ndef solve(task): subprocess.run({words})")
    policy = {kind: words if kind == "command" else "agent.py:solve"}
    (file := tmp_path / "study.yaml").write_text(yaml.dump(study(tmp_path, **policy)))
    with running("eval", file, "--out", tmp_path / "out") as process:
        wait_until(lambda: noted_processes(tmp_path))
        process.send_signal(number)
        process.wait(60)
    none_is_left(noted_processes(tmp_path))


WALKS = """
import os, subprocess, time
def solve(task):
    with open(task.options["log"], "a") as log:
        has_token = os.environ.get("OPENAI_API_KEY") == task.api_key
        print(os.getpid(), has_token, "the-real-key" in str(os.environ), file=log)
    for _ in range(3):
        task.call("walk", {"way": "on"})
        if "Corridor 1" in task.prompt:
            exec(task.options["mishap"])
        time.sleep(0.1)
"""


def from_a_file(folder, monkeypatch, mishap="", **policy):
    """Gives a row for each start of the agent: its process, and whether its variables held the token and the key."""
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-key")
    (folder / "agent.py").write_text(WALKS)
    with ChatServer() as server:
        policy |= {"model": "openai/walker", "base_url": server.base_url}
        options = {"log": str(folder / "log"), "mishap": mishap}
        play(study(folder, 3, agent=f"{folder}/agent.py:solve", options=options, **policy), folder)
    return [line.split() for line in (folder / "log").read_text().splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("isolate", "processes", "token", "key"),
    [(None, 1, "False", "False"), (True, 3, "True", "False"), (False, 1, "False", "True")],
)
def test_a_function_from_a_file_runs_without_the_key_unless_it_shares_the_runs_process(
    tmp_path, monkeypatch, isolate, processes, token, key
):
    starts = from_a_file(tmp_path, monkeypatch, isolate=isolate)
    pids = {int(pid) for pid, _, _ in starts}
    assert endings(tmp_path) == [("success", "terminated")] * 3 and [one[1:] for one in starts] == [[token, key]] * 3
    assert len(pids) == processes and (os.getpid() in pids) == (isolate is False)
    none_is_left(pids - {os.getpid()})


@pytest.mark.slow
@pytest.mark.parametrize("isolate", [None, True])
@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        ("os._exit(9)", "The agent's process exited with status 9."),
        ("1 / 0", "ZeroDivisionError: division by zero (agent.py, line"),
        ("time.sleep(600)", "policy.timeout"),
    ],
)
def test_a_function_from_a_file_takes_no_other_episode_with_it(tmp_path, monkeypatch, isolate, mishap, cause):
    spawn = f"subprocess.run(['sh', '-c', {SPAWN!r}], cwd={str(tmp_path)!r}); "
    from_a_file(tmp_path, monkeypatch, spawn + mishap, isolate=isolate, timeout=5 if "timeout" in cause else 60)
    assert [outcome for outcome, _ in endings(tmp_path)] == ["success", "unscored", "success"]
    assert cause in played(tmp_path)[1]["cause"]
    none_is_left(noted_processes(tmp_path))


@pytest.mark.slow
def test_a_function_that_holds_the_interpreter_does_not_hold_the_run(tmp_path, monkeypatch):
    hold = "time.sleep(1); import ctypes; ctypes.PyDLL(None).sleep(600)"
    starts = from_a_file(tmp_path, monkeypatch, hold, timeout=3)
    assert [outcome for outcome, _ in endings(tmp_path)] == ["success", "unscored", "success"]
    none_is_left({int(pid) for pid, _, _ in starts})


def test_an_edited_function_does_not_add_to_old_results(tmp_path):
    (file := tmp_path / "agent.py").write_text("def solve(task): return 'a'")
    for _ in range(2):
        play(study(tmp_path, agent=f"{file}:solve"), tmp_path)
    file.write_text("def solve(task): return 'b'")
    with pytest.raises(InputError, match=r"changed: agent\.py"):
        play(study(tmp_path, agent=f"{file}:solve"), tmp_path)
    play(study(tmp_path, agent=lambda task: "a"), tmp_path / "given")
    with pytest.raises(InputError, match="has changed"):
        play(study(tmp_path, agent=lambda task: "b"), tmp_path / "given")


class ByConstructor:
    def __init__(self, way):
        self.way = way

    def act(self, observation):
        return self.way


class ByReset:
    def reset(self, options):
        self.way = options["way"]

    act = ByConstructor.act


@pytest.mark.parametrize("agent", [ByConstructor, ByReset, ByReset()])
def test_options_reach_a_class_agent(tmp_path, agent):
    play(study(tmp_path, model=agent, options={"way": "on"}), tmp_path)
    assert endings(tmp_path) == [("success", "terminated")] and run_status(tmp_path / "out")["cost"] is None


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"agent": lambda: None}, "must take one argument"),
        ({"agent": "agent.py"}, r"agent\.py:solve"),
        ({"agent": walk, "isolate": True}, "another process can import"),
        ({"agent": walk, "model": "inbox"}, "cannot pass an agent's calls on"),
        ({"agent": walk, "skills": "bank.json"}, "proxy, which has no model"),
        ({"agent": lambda task: task.call("walk"), "model": "linear"}, "must name the language model"),
        ({"agent": walk, "command": ["true"]}, "not both"),
        ({"command": ["./no-such-program"]}, "there is no program"),
        ({"command": ["true"], "folder": "/no/such/folder"}, "there is no folder"),
        ({"model": ByConstructor, "options": {"way": "on", "wya": 1}}, r"policy\.options\.wya"),
    ],
)
def test_an_agent_that_cannot_play_is_refused_before_the_run(tmp_path, policy, message):
    with pytest.raises(ValueError, match=message):
        run_study(Study.model_validate(study(tmp_path, **policy)), tmp_path / "out", "eval")
    assert not (tmp_path / "out").exists()


class Chat(ToolEnv):
    execution = "inline"

    def setup(self, seed, options):
        self.user = ["And in words?"]
        return "What is the number?"

    @tool
    def read(self) -> int:
        return 7

    def check(self, answer):
        return answer == '{"word":"seven"}'


def test_the_answer_is_a_plain_reply_and_a_users_next_message_runs_the_agent_again(tmp_path):
    def solve(task):
        prompts.append(task.prompt)
        assert [one.name for one in task.tools] == ["read"]
        return {"word": "seven"} if "in words" in task.prompt else task.call("read")

    prompts = []
    play({**study(tmp_path, agent=solve), "env": Chat}, tmp_path)
    assert endings(tmp_path) == [("success", "terminated")]
    called = 'You called: {"name": "read", "kwargs": {}}\nResult: 7'
    assert prompts[1].split("\n\n") == ["What is the number?", called, "You replied: 7", "User: And in words?"]
