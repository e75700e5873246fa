"""A real Slurm and a real Grid Engine, as the fixtures `slurm` and `gridengine`.

One of each serves every test on the machine, so a test sees and cancels only the jobs that name its own folder.
"""

import fcntl
import os
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.hosts import require_unshare

SCRIPTS = Path(__file__).parents[1] / "engines"
LOCKS = Path("/var/tmp/engines")


class Scheduler:
    name: str
    daemon: str
    canceller: str

    def __init__(self, folder):
        self.folder = str(folder)
        self.env = dict(re.findall(r"export (\w+)=(.*)", self.script("env").stdout))
        self.prefix = []  # words to put before whatever calls the scheduler's commands

    @classmethod
    def script(cls, verb):
        return subprocess.run([SCRIPTS / f"{cls.name}.sh", verb], capture_output=True, text=True)

    def __call__(self, *command, check=True, **options):
        """Runs one of the scheduler's commands, and returns what it printed."""
        options = {"env": os.environ | self.env, "cwd": self.folder, "capture_output": True, "text": True} | options
        done = subprocess.run([*self.prefix, *map(str, command)], **options)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def serve(self, yard):
        """Lets a yard's commands, and so its server, reach this scheduler. Returns the yard."""
        yard.env |= self.env
        yard.prefix = self.prefix
        return yard

    def jobs(self):
        """The ids of this test's jobs that wait or run."""
        return [
            id for id, description in self._descriptions() if re.search(rf"{re.escape(self.folder)}\b", description)
        ]

    def cancel(self, *ids):
        self(self.canceller, *ids, check=False)

    @classmethod
    @contextmanager
    def running(cls):
        """Uses one that is up. One that tests have started is stopped by the last of them to finish."""
        if os.geteuid() or not shutil.which(cls.daemon):
            pytest.skip(f"needs root and {cls.daemon}: see tests/engines/{cls.name}.sh")
        LOCKS.mkdir(exist_ok=True)
        ours = LOCKS / f"{cls.name}.started-by-tests"
        with open(LOCKS / f"{cls.name}.users", "w") as users:
            with _locked(LOCKS / f"{cls.name}.turn"):
                fcntl.flock(users, fcntl.LOCK_SH)
                if cls.script("status").returncode:
                    ours.touch()
                    started = cls.script("start")
                    assert started.returncode == 0, started.stderr
            yield
            with _locked(LOCKS / f"{cls.name}.turn"), suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_UN)
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if ours.exists():
                    cls.script("stop")
                    ours.unlink()
                fcntl.flock(users, fcntl.LOCK_UN)


class Slurm(Scheduler):
    name, daemon, canceller = "slurm", "/usr/sbin/slurmctld", "scancel"

    def _descriptions(self):
        return [line.split(" ", 1) for line in self("squeue", "--noheader", "--format=%i %Z %o").splitlines()]


class GridEngine(Scheduler):
    """It lives in namespaces of its own, with the same files and another network."""

    name, daemon, canceller = "gridengine", "/usr/lib/gridengine/sge_qmaster", "qdel"

    def __init__(self, folder):
        super().__init__(folder)
        self.prefix = [str(SCRIPTS / "gridengine.sh"), "exec"]

    def _descriptions(self):
        """`qstat -j` goes on showing a job for a moment after it has ended."""
        unfinished = re.findall(r"^ *(\d+) ", self("qstat", "-u", "*"), re.M)
        shown = re.findall(r"^job_number: +(\d+)(.*?)(?=^====|\Z)", self("qstat", "-j", "*", check=False), re.M | re.S)
        return [(id, description) for id, description in shown if id in unfinished]


@contextmanager
def _locked(path):
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _for_one_test(scheduler, yard):
    scheduler.serve(yard)
    yield scheduler
    for server in yard.processes("jobyard.server"):  # or it would replace its workers
        with suppress(psutil.NoSuchProcess):
            server.kill()
    if left := scheduler.jobs():
        scheduler.cancel(*left)


@pytest.fixture(scope="session")
def slurm_is_up():
    with Slurm.running():
        yield


@pytest.fixture(scope="session")
def gridengine_is_up():
    require_unshare("--net", "--uts", "--mount", "true")
    with GridEngine.running():
        yield


@pytest.fixture
def slurm(slurm_is_up, tmp_path, yard):
    """The test's `yard` can reach it."""
    yield from _for_one_test(Slurm(tmp_path), yard)


@pytest.fixture
def gridengine(gridengine_is_up, tmp_path, yard):
    """The test's `yard` can reach it."""
    yield from _for_one_test(GridEngine(tmp_path), yard)


@pytest.fixture(params=["slurm", "gridengine"])
def scheduler(request):
    return request.getfixturevalue(request.param)
