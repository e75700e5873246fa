"""Words for the things that several commands show."""

import shlex
import time

from jobyard.cli.text import printable
from jobyard.model.records import signal_name
from jobyard.model.tasks import State
from jobyard.model.units import counted
from jobyard.model.views import AttemptInfo, JobStatus, PhaseInfo

_COUNT_ORDER: tuple[State, ...] = ("succeeded", "failed", "cancelled", "skipped", "running", "waiting", "held")


def subject(address: str) -> str:
    """`Job 7`, or `Task 7.S031`."""
    return f"{'Task' if '.' in address else 'Job'} {printable(address)}"


def command_line(*words: str) -> str:
    """A Jobyard command, as it would be typed."""
    return shlex.join(("jobyard", *words))


def counts(status: JobStatus) -> str:
    """`97 succeeded, 3 failed`."""
    return ", ".join(f"{status.counts[state]:,} {state}" for state in _COUNT_ORDER if status.counts.get(state))


def standing(address: str, status: JobStatus) -> str:
    """`Job 7 failed`, or `Task 7.3 is held`."""
    verb = {"failed": "", "succeeded": "", "cancelled": "was ", "skipped": "was "}.get(status.state, "is ")
    return f"{subject(address)} {verb}{status.state}"


def summary(address: str, status: JobStatus) -> str:
    """`Job 7 failed (100 tasks: 97 succeeded, 3 failed)`."""
    if status.total == 1:
        return standing(address, status)
    tasks = counted(status.total, "task")
    mixed = status.counts.get(status.state, 0) < status.total
    return f"{standing(address, status)} ({f'{tasks}: {counts(status)}' if mixed else tasks})"


def ending(process: AttemptInfo | PhaseInfo) -> str:
    """`exit 3` or `SIGKILL`; nothing if it was not seen to end."""
    if process.signal:
        return signal_name(process.signal)
    return "" if process.exit_code is None else f"exit {process.exit_code}"


def moment(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))


def age(status: JobStatus) -> float:
    """Seconds from its submission to its end, or to now."""
    return max(0, (status.ended_at or time.time()) - status.submitted_at)
