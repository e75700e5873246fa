"""Starts and ends the server, as a process."""

import os
import signal
import sys
import time

import msgspec

from jobyard.home.owner import Owner
from jobyard.home.paths import Home
from jobyard.model.codec import decode
from jobyard.model.errors import Refused, Unreachable
from jobyard.wire.greeting import Refusal

PATIENCE = 60  # seconds for a server to come or go
POLL = 0.005


def start(home: Home, settings: dict[str, str | bool] | None = None, take_over: bool = False) -> None:
    """Returns once the new server is ready, or has found that the home has another."""
    import subprocess  # slow to import, and seldom needed

    argv = [sys.executable, "-P", "-m", "jobyard.server", home.path, msgspec.json.encode(settings or {}).decode()]
    # It detaches itself, and closes both pipes once it is ready.
    started = subprocess.run(
        argv + ["--take-over"] * take_over, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True
    )
    if started.returncode or b"Traceback" in started.stderr:
        reason = (started.stderr.decode(errors="replace").strip() or "no reason given").splitlines()[-1]
        raise Unreachable(f"The server could not start: {reason}", "Check that Jobyard is installed whole.")
    if started.stdout:
        refusal = decode(started.stdout, Refusal)
        raise Refused(refusal.cause, refusal.cure)


def interrupt(owner: Owner) -> None:
    """End the server and leave its tasks running. A signal is understood by a server of any version."""
    if owner.process.alive():
        os.kill(owner.process.pid, signal.SIGTERM)
    await_exit(owner)


def await_exit(owner: Owner) -> None:
    deadline = time.monotonic() + PATIENCE
    while owner.process.alive():
        if time.monotonic() > deadline:
            pid = owner.process.pid
            raise Unreachable(f"The server (pid {pid}) has not ended.", f"Killing it loses nothing: kill -9 {pid}")
        time.sleep(POLL)
