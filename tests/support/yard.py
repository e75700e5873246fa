"""Drives a real Jobyard through its command line."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import jobyard

JOBYARD = str(Path(sys.executable).with_name("jobyard"))
PATIENCE = 60


def eventually(condition, seconds=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition.__code__}"
        time.sleep(0.02)
    return value


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


class Yard:
    def __init__(self, home, folder):
        self.home = Path(home)
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        # Every process that the test causes inherits the mark, so that none can be left behind.
        self.mark = os.urandom(8).hex()
        self.env = {**os.environ, "JOBYARD_HOME": str(self.home), "TEST_MARK": self.mark}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.prefix = []  # words to put before `jobyard`, such as a command that enters a namespace
        self._started = []
        self._clients = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        log = self.home / "jobyard.log"
        faults = log.read_text(errors="replace") if log.exists() else ""
        workers = [folder for process in self.processes("jobyard.worker") for folder in self._scratch_of(process)]
        while survivors := self.processes():
            for process in survivors:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        for process in self._started:
            process.communicate() if process.stdin is None or not process.stdin.closed else process.wait()
        with suppress(OSError, ValueError):
            if socket := json.loads((self.home / "owner.json").read_text())["socket"]:
                workers.append(Path(socket).parent)
        subprocess.run(["rm", "-rf", *workers], check=False)
        print(faults)  # pytest shows it if the test failed
        assert "Traceback" not in faults or "a commit failed" in faults

    def __call__(self, *arguments, expect=0, **options):
        """Runs `jobyard ARGUMENTS` to its end. `expect=None` accepts any exit code."""
        options = {"env": self.env, "cwd": self.folder, "timeout": PATIENCE, "capture_output": True} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([*self.prefix, JOBYARD, *map(_word, arguments)], **options)
        assert b"Traceback (most" not in (done.stderr or b"") or b"jobyard/" not in done.stderr, done.stderr.decode()
        assert expect in (None, done.returncode), f"exit {done.returncode}: {done.stderr!r}"
        return done

    def start(self, *arguments, **options):
        """Runs `jobyard ARGUMENTS` in the background."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"env": self.env, "cwd": self.folder} | pipes | options
        self._started.append(subprocess.Popen([*self.prefix, JOBYARD, *map(_word, arguments)], **options))
        return self._started[-1]

    def shell(self, line, expect=0, **options):
        """Runs a bash line in which `jobyard` is on the PATH."""
        env = self.env | {"PATH": f"{Path(JOBYARD).parent}:{self.env['PATH']}"}
        options = {"env": env, "cwd": self.folder, "timeout": PATIENCE, "stdin": subprocess.DEVNULL} | options
        done = subprocess.run(["bash", "-c", line], capture_output=True, **options)
        assert expect in (None, done.returncode), f"exit {done.returncode}: {done.stderr!r}"
        return done

    def client(self):
        """Its tasks inherit the test's own directory and environment, unless given `cwd` and `env`."""
        self("server", "start")
        self._clients.append(jobyard.Client(self.home))
        return self._clients[-1]

    def submit(self, *arguments, **options):
        return int(self("submit", *arguments, **options).stdout)

    def lines(self, *arguments):
        """The objects that a command prints with `--json`."""
        return self.objects_in(self(*arguments, "--json"))

    @staticmethod
    def objects_in(done):
        return [json.loads(line) for line in done.stdout.splitlines()]

    def status(self, job):
        [status] = self.lines("status", job)
        return status

    def counts(self, job):
        return {state: count for state, count in self.status(job)["counts"].items() if count}

    def attempts(self, address):
        return self.lines("attempts", address)

    def causes(self, address):
        return [attempt["cause"] for attempt in self.attempts(address)]

    def hosts(self):
        return {host["name"]: host for host in self.lines("host", "list")}

    def configure(self, text):
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "config.toml").write_text(text)

    def add_worker(self, name, *options, **popen):
        """Returns its process, once the server has it."""
        worker = self.start("worker", "--name", name, *options, **{"stderr": None, "stdout": None} | popen)
        eventually(lambda: self.hosts().get(name, {}).get("state") not in (None, "unreachable"))
        return worker

    def server_pid(self):
        [server] = self.lines("server", "status")
        return server["pid"]

    def kill_server(self):
        os.kill(pid := self.server_pid(), signal.SIGKILL)
        eventually(lambda: not alive(pid))

    def await_file(self, name):
        """Returns the words of a file in the working folder, once it has a whole line."""
        path = self.folder / name
        return eventually(
            lambda: path.exists() and path.read_text().endswith("\n") and (path.read_text().split() or [""])
        )

    def processes(self, module=None, argument=None):
        """The living processes that this test has caused; or those that run `python -m MODULE ... ARGUMENT`."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_MARK") == self.mark:
                    words = process.cmdline()
                    if module in (None, *words[:4]) and argument in (None, *words):
                        found.append(process)
        return found

    def _scratch_of(self, worker):
        with suppress(psutil.Error):
            for launcher in worker.children():
                if id := launcher.environ().get("JOBYARD_WORKER"):
                    return [Path(self.env.get("TMPDIR", "/tmp")) / f"jobyard-{id}"]
        return []


def _word(argument):
    return argument if isinstance(argument, bytes) else str(argument)
