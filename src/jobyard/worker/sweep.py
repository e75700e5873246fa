"""Cleans up after dead workers: kills what they left running, and removes their folders.

Run as a program, by the server, for a worker whose death it has seen.
"""

import glob
import os
import sys
import time
from contextlib import suppress

import msgspec

from jobyard.launch import scratch, tree
from jobyard.model.codec import decode, encode
from jobyard.model.process import ProcessId

TASK_FILE = b"task"  # in a launcher's folder: the process of its latest long task
MARK = b"JOBYARD_WORKER"  # in the environment of launchers and tasks: the worker's id
_PREFIX = b"jobyard-"
_WORKER_FILE = b"worker"


def folder_of(root: bytes, worker: str) -> bytes:
    return os.path.join(root, _PREFIX + worker.encode())


def settle_in(root: bytes, worker: str) -> None:
    """Make a worker's folder, and say whose it is. If that fails, launchers will report it."""
    folder = folder_of(root, worker)
    with suppress(OSError):
        scratch.make_private(folder)
        with open(os.path.join(folder, _WORKER_FILE), "wb") as file:
            file.write(encode(ProcessId.of(os.getpid())))


def sweep_dead(root: bytes) -> list[str]:
    """Returns the ids of the workers."""
    swept = []
    for path in glob.glob(os.path.join(glob.escape(root), _PREFIX + b"*", _WORKER_FILE)):
        process = _process_in(path)
        if process and process.gone():
            swept.append(os.path.basename(os.path.dirname(path)).removeprefix(_PREFIX).decode(errors="replace"))
            sweep(root, swept[-1])
    return swept


def sweep(root: bytes, worker: str) -> None:
    """With worker and launcher both dead, tasks are known by their environment or, having shed it, by their pid."""
    folder, mark = folder_of(root, worker), b"%s=%s" % (MARK, worker.encode())
    tasks = [_process_in(path) for path in glob.glob(os.path.join(glob.escape(folder), b"*", TASK_FILE))]

    def find() -> list[int]:
        others = (int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid())
        marked = [pid for pid in others if mark in tree.read_proc(f"{pid}/environ").split(b"\0")]
        return tree.with_descendants(marked + [task.pid for task in tasks if task and task.alive()])

    while tree.kill(find):
        time.sleep(0.01)
    with suppress(OSError):
        if os.lstat(folder).st_uid == os.geteuid():
            scratch.remove(folder)


def _process_in(path: bytes) -> ProcessId | None:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK | os.O_NOFOLLOW)) as file:
            return decode(file.read(1024), ProcessId) if os.fstat(file.fileno()).st_uid == os.geteuid() else None
    except (OSError, msgspec.DecodeError):
        return None


if __name__ == "__main__":
    sweep(os.fsencode(sys.argv[1]), sys.argv[2])
