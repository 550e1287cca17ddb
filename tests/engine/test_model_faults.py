import json
import sqlite3
import zlib

import pytest
from commandline import envharness, write_study
from standins.chat import (
    ChatServer,
    context_overflow,
    cut_off_body,
    dropped_connection,
    http_error,
    in_turn,
    rate_limit,
    server_error,
    stall,
    tool_call,
)
from standins.studies import CORRIDOR, corridor, counts, play, played, walk_on

from envharness import Incomplete, InputError, run_status

ON = tool_call("walk", way="on")


@pytest.mark.parametrize("fault", [rate_limit(0), server_error(), dropped_connection(), cut_off_body(), stall()])
def test_a_passing_fault_is_retried_and_is_no_loss(tmp_path, fault):
    with ChatServer(in_turn(ON, fault, ON)) as server:
        study = corridor(tmp_path, server, bridge="Inline", tasks=1, policy={"timeout": 0.5}, limits={"replays": 0})
        assert play(study, tmp_path).complete
    assert counts(tmp_path) == (1, 0, 0)
    assert run_status(tmp_path / "out")["calls"] == 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (http_error(401, "Incorrect API key provided"), "Incorrect API key"),
        (http_error(404, "The model `walker` does not exist", "model_not_found"), "does not exist"),
        (http_error(429, "You exceeded your quota", "insufficient_quota"), "Add credit"),
    ],
)
def test_a_fatal_error_stops_the_run_at_once(tmp_path, fault, cause):
    with ChatServer(lambda _: fault) as server, pytest.raises(InputError, match=cause):
        play(corridor(tmp_path, server, bridge="Inline", tasks=100, limits={"concurrency": 4}), tmp_path)
    assert len(server.requests) <= 4
    assert counts(tmp_path) == (0, 0, 0)


def test_the_policys_own_doing_is_a_failure_and_is_not_retried(tmp_path):
    def answer(request):
        return context_overflow() if "Corridor 0" in request["messages"][1]["content"] else "I would rather not."

    with ChatServer(answer) as server:
        study = corridor(tmp_path, server, bridge="Inline", tasks=2, policy={"max_steps": 2})
        play(study, tmp_path)
        play(study, tmp_path)
    assert [(one["outcome"], one["stop_reason"]) for one in played(tmp_path)] == [
        ("failure", "context_overflow"),
        ("failure", "max_steps"),
    ]
    assert len(server.requests) == 1 + 2


def test_unscored_episodes_are_replayed_up_to_the_limit_then_shown_then_resumed(tmp_path):
    def down_for_one_step(request):
        return server_error() if request["messages"][-1]["content"].startswith("Corridor 1, after 1") else ON

    with ChatServer(down_for_one_step) as server:
        study = corridor(tmp_path, server, bridge="Inline", tasks=2, policy={"retries": 0}, limits={"replays": 3})
        done = envharness("eval", write_study(tmp_path, **study), "--out", tmp_path / "out", code=3)
        assert "1 unscored by model_fault" in done.stdout and "HTTP 500" in done.stdout
        assert counts(tmp_path) == (1, 0, 1) and not run_status(tmp_path / "out")["complete"]
        assert len(server.requests) == 3 + 1 + 4

        server.answer = walk_on
        assert play(study, tmp_path).complete
    assert counts(tmp_path) == (2, 0, 0)
    assert len(server.requests) == 8 + 2


def test_an_outage_stops_the_run_without_trying_every_episode(tmp_path):
    with ChatServer(lambda _: server_error()) as server, pytest.raises(Incomplete, match="in a row got no reply"):
        limits = {"concurrency": 4, "replays": 0}
        play(corridor(tmp_path, server, bridge="Inline", tasks=500, policy={"retries": 0}, limits=limits), tmp_path)
    assert sum(counts(tmp_path)) < 50


def test_keys_reach_no_output_and_no_run_folder(tmp_path):
    keys = {"WALKER_KEY": "walker-0123456789abcdef", "DOOR_KEY": "door-0123456789abcdef"}

    def echo(request):
        said = f"You sent {server.calls[-1].headers['Authorization']}"
        return http_error(500, said) if "Corridor 0" in request["messages"][1]["content"] else {**ON, "content": said}

    with ChatServer(echo) as server:
        policy = {"api_key_env": "WALKER_KEY", "retries": 0}
        study = write_study(tmp_path, **corridor(tmp_path, server, bridge="Inline", mishaps={1: "fail"}, policy=policy))
        done = envharness("eval", study, "--out", tmp_path / "out", code=3, env=keys)
    assert keys["WALKER_KEY"] in server.calls[0].headers["Authorization"]
    assert counts(tmp_path) == (2, 0, 2) and "The door jammed" in done.stdout
    database = sqlite3.connect(tmp_path / "out/run.sqlite")
    written = [zlib.decompress(body) for (body,) in database.execute("SELECT body FROM episodes")]
    database.close()
    written += [file.read_bytes() for file in (tmp_path / "out").iterdir()] + [(done.stdout + done.stderr).encode()]
    assert not any(key.encode() in content for key in keys.values() for content in written)


@pytest.mark.parametrize("policy", [{}, {"model": "linear"}, {"model": "Garbler"}], ids=["model", "linear", "agent"])
def test_half_characters_and_nan_leave_the_run_readable(tmp_path, policy):
    with ChatServer(lambda _: {**ON, "content": "\ud83d\0"}) as server:
        study = corridor(tmp_path, server, mishaps={0: "garble", 1: "overflow", 2: "fail"}, bridge="InThreads")
        if policy:
            study["policy"] = {"model": policy["model"].replace("Garbler", f"{CORRIDOR}:Garbler")}
        first = play(study, tmp_path)
        assert play(study, tmp_path).comparison == first.comparison
    assert [one["outcome"] == "unscored" for one in played(tmp_path)] == [False, False, True, False]
    assert played(tmp_path)[0]["steps"][1]["observation"].endswith(" ?\0")
    json.dumps([played(tmp_path), run_status(tmp_path / "out")], allow_nan=False, ensure_ascii=False).encode()


def test_half_characters_and_nan_do_not_stop_rigging(tmp_path):
    garbled = "<weakness>\ud83d\0</weakness><candidate><change>\ud83d\0</change><setup>on</setup></candidate>"
    with ChatServer(lambda request: ON if "tools" in request else garbled) as server:
        study = corridor(tmp_path, server, bridge="InThreads", tasks={"train": 1}, mishaps={0: "garble"})
        (result,) = play(study, tmp_path, "rig").tasks
        assert play(study, tmp_path, "rig").tasks == [result]
    assert result.observed.wins == 5 and result.attempts[0].episodes
