"""The local runtime's source trees and virtual environments. No code of a policy's runs here."""

import os
import shutil
import subprocess
from pathlib import Path

from envharness.bridges._common import built
from envharness.bridges.swebench import cache
from envharness.bridges.swebench.catalog import Recipe
from envharness.bridges.swebench.interpreters import Interpreter
from envharness.bridges.swebench.repository import REPOSITORY, START_HISTORY, must
from envharness.core.data import content_id
from envharness.core.errors import InputError
from envharness.sandbox.shell import Shell, ShellLimits

VENV = "/opt/venv"
_PIP = ("-I", "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-input")


def _run(doing: str, *command: str | Path) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"swebench could not {doing}: {(done.stderr or done.stdout).strip()[-1500:]}")


def virtual_environment(recipe: Recipe, python: Interpreter) -> Path:
    def build(folder: Path) -> None:
        _run("make a virtual environment (Debian needs python3-venv)", python.program, "-I", "-m", "venv", folder)
        if recipe.deps:
            _run(f"install {', '.join(recipe.deps)}", folder / "bin/python", *_PIP, "install", *recipe.deps)
        for script in (folder / "bin").iterdir():  # they name the folder in which they were made
            if script.is_file() and not script.is_symlink():
                script.write_bytes(script.read_bytes().replace(os.fsencode(folder), VENV.encode()))

    return built(cache.root() / f"venv-{recipe.minor_version}-{content_id(str(python.program), recipe.deps)}", build)


def source_tree(recipe: Recipe, python: Interpreter, venv: Path) -> Path:
    """The release as a repository with one commit, its modules compiled."""

    def build(folder: Path) -> None:
        download, pinned = folder / "download", folder / "requirement.txt"
        pinned.write_text(f"{recipe.package} --hash=sha256:{recipe.sdist_sha256}\n")
        name = recipe.package.partition("==")[0]
        fetch = ("download", "--no-deps", "--no-binary", name, "--require-hashes", "-r", pinned, "--dest", download)
        _run(f"download the source of {recipe.package}", venv / "bin/python", *_PIP, *fetch)
        (archive,) = download.iterdir()
        mounts = {**python.mounts(), VENV: venv, "/opt/source": archive}
        with Shell(mounts, ShellLimits(seconds=600), workdir=REPOSITORY) as shell:
            must(shell.run("tar -x --strip-components=1 --no-same-owner -f /opt/source"), f"unpack {archive.name}")
            must(shell.run(START_HISTORY), "make the repository")
            # It fails on files that are broken on purpose, and only saves time.
            shell.run([f"{VENV}/bin/python", "-m", "compileall", "-qq", "-x", "/(tests|testing|docs?)/", REPOSITORY])
            shutil.move(shell.folder, folder / "tree")
        shutil.rmtree(download)

    return built(cache.root() / f"source-{recipe.minor_version}-{recipe.sdist_sha256[:16]}", build) / "tree"
