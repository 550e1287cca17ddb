"""The report and the viewer, read as text."""

import html
import re
import threading
import urllib.request
from urllib.error import HTTPError

import pytest
from commandline import envharness
from corridor import study
from gallery import MARKUP, run_gallery

from envharness import Incomplete, run_study
from envharness.report import single_file
from envharness.report.server import open_viewer
from envharness.report.single_file import write_report
from envharness.store.run_store import RunStore


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    run_gallery(folder := tmp_path_factory.mktemp("gallery"))
    return folder


@pytest.fixture(scope="module")
def viewer(gallery):
    with open_viewer(gallery) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def opening(folder):
    text = write_report(folder).read_text()
    return html.unescape(re.search(r"<h1>(.*?)</h1>", text)[1])


def test_the_command_writes_one_file_that_needs_no_other(gallery, tmp_path):
    assert str(tmp_path / "mail.html") in envharness("report", gallery, "--out", tmp_path / "mail.html").stdout
    text = (tmp_path / "mail.html").read_text()
    assert "This file holds every episode" in text
    assert not re.search(r"<[^>]*\b(src|href)=\"(?!#|data:)", text)
    assert "<b id=planted>" in MARKUP
    assert "<b id=planted>" not in text
    assert "&lt;b id=planted&gt;" in text
    assert "hunter2" not in text
    for expected in ("Weaknesses", "Rigging", "Skills", "The lights failed", "One step in, in fog."):
        assert expected in text


def test_a_report_that_cannot_hold_everything_says_what_it_left_out(gallery, tmp_path, monkeypatch):
    whole = write_report(gallery, tmp_path / "whole.html").stat().st_size
    monkeypatch.setattr(single_file, "_BUDGET_BYTES", whole // 3)
    short = write_report(gallery, tmp_path / "short.html")
    assert short.stat().st_size < whole // 2
    assert re.search(r"leaves out [\d,]+ of [\d,]+ episodes", short.read_text())


def test_empty_unfinished_and_rig_only_runs_say_what_they_are(tmp_path):
    RunStore(tmp_path / "empty", own=True).close()
    run_study(study(tasks={"train": 4, "test": 1}, designer="search"), tmp_path / "rigged", "rig")
    with pytest.raises(Incomplete):
        run_gallery(tmp_path / "stopped", limits={"max_tokens": 1, "workers": 1})
    assert opening(tmp_path / "empty") == "No episode has been played in this run."
    assert opening(tmp_path / "rigged").startswith("Rigging made ")
    assert opening(tmp_path / "stopped").startswith("This run is not finished")


def test_bad_folders_and_files_are_explained(gallery, tmp_path):
    assert "run folder" in envharness("report", tmp_path, code=2).stderr
    assert "run folder" in envharness("view", tmp_path, code=2).stderr
    assert str(tmp_path) in envharness("report", gallery, "--out", tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("path", "asking", "status"),
    [
        ("/", {"method": "POST"}, 501),
        ("/", {"headers": {"Host": "elsewhere.example"}}, 403),
        ("/../run.sqlite", {}, 404),
        ("/page/episode/nothing", {}, 404),
        ("/page/rigging?round=none", {}, 404),
    ],
)
def test_the_viewer_only_shows_the_run(viewer, path, asking, status):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(HTTPError) as refused:
        direct.open(urllib.request.Request(viewer + path, **asking))
    assert refused.value.code == status
