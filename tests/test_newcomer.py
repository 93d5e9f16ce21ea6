"""An ordinary user follows the docs, each page on a new home. The first sets everything up."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from .support.installation import CLOCHE, Installation
from .support.serving import as_ordinary_user
from .test_docs import programs, run_python, run_shell

pytestmark = [
    pytest.mark.slow,
    pytest.mark.whole_runs_only,
    pytest.mark.sqlite_only,
    pytest.mark.timeout(3600),
]


@pytest.fixture(scope="module")
def assets():
    with tempfile.TemporaryDirectory() as folder:
        as_ordinary_user(folder)
        yield Path(folder)


@pytest.fixture
def newcomer(assets, _never_the_users_own_server, monkeypatch):
    """Their folder, and the words that go before a command of theirs."""
    with tempfile.TemporaryDirectory() as name:
        home = Installation(Path(name, ".local/share/cloche"), "", assets).home
        Path(name, "project").mkdir()
        monkeypatch.delenv("CLOCHE_HOME")
        monkeypatch.delenv("XDG_DATA_HOME", raising=False)
        monkeypatch.setenv("HOME", name)
        within = as_ordinary_user(name)
        try:
            yield Path(name), within
            assert not home.log.exists() or "Traceback" not in home.log.read_text()
        finally:
            subprocess.run([*within, CLOCHE, "uninstall", "--yes"], cwd="/", check=True)
        assert not home.root.exists()


@pytest.mark.parametrize("program", programs("python"))
def test_python_examples_run(newcomer, program):
    run_python(program, *newcomer)


@pytest.mark.parametrize("program", programs("sh"))
def test_shell_examples_run(newcomer, program):
    run_shell(program, *newcomer)
