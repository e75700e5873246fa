import getpass
import subprocess
from pathlib import Path

import pytest

from tests.support.shims import Shims

ENVIRONMENTS = Path(__file__).parents[2] / "build" / "clients"
WORKFLOWS = Path(__file__).with_name("workflows")


class Tool:
    """A real client of Grid Engine's, unpatched, in an environment of its own."""

    def __init__(self, name, shims):
        self.shims, self.folder = shims, shims.folder
        path = f"{ENVIRONMENTS / name / 'bin'}:{shims.yard.env['PATH']}"
        self.env = shims.yard.env | {"PATH": path, "LOGNAME": getpass.getuser()}

    def __call__(self, *command, expect=0):
        """A word that starts with @ is a file in workflows/. Returns all that it printed."""
        argv = [WORKFLOWS / word[1:] if word.startswith("@") else word for word in command]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(argv, env=self.env, cwd=self.folder, text=True, timeout=400, **streams)
        assert done.returncode == expect, done.stdout
        return done.stdout

    def endings(self):
        """The exit status of every job so far."""
        return self.shims.accounted("*", "exit_status")


@pytest.fixture
def tool(yard, tmp_path):
    def make(name):
        if not (ENVIRONMENTS / name / ".installed").exists():
            pytest.skip(f"needs {name}: make build/clients/{name}/.installed")
        return Tool(name, Shims(yard, tmp_path).with_host("--mem", "64G"))

    return make
