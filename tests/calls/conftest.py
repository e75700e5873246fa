import subprocess
import sys
import textwrap

import pytest

import jobyard
from tests.support.yard import PATIENCE


@pytest.fixture
def yard(yard, monkeypatch):
    """This process works in its folder, and any server or task that it starts bears its mark."""
    yard.configure('[worker]\nname = "here"\ncpus = 2\nmem = "4G"\n')
    monkeypatch.chdir(yard.folder)
    for name in ("JOBYARD_HOME", "TEST_MARK"):
        monkeypatch.setenv(name, yard.env[name])
    return yard


@pytest.fixture
def executor(yard):
    """Makes executors, and ends them with the test."""
    made = []

    def make(*arguments, **options):
        made.append(jobyard.Executor(*arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.job.cancel()
        each.shutdown()


@pytest.fixture
def pool(executor):
    return executor()


@pytest.fixture
def script(yard):
    """Runs some text as a program, and returns what it printed."""

    def run(text, expect=0):
        (yard.folder / "program.py").write_text(textwrap.dedent(text))
        done = subprocess.run([sys.executable, "program.py"], capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == expect, done.stderr
        return done.stdout

    return run
