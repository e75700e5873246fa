"""What was seen of an attempt, and the words in which it is judged."""

import signal
from typing import Literal

from msgspec import Struct

from jobyard.model.files import FileRecord

Cause = Literal[
    "cancelled",
    "preempted",
    "checkpointed",
    "lost",
    "host",
    "start",
    "memory",
    "time",
    "requeued",
    "held",
    "exit",
    "signal",
    "output",
    "check",
    "cached",
    "ok",
]
Blame = Literal["none", "job", "host"]
PhaseName = Literal[
    "prolog", "setup", "init", "stage-in", "pre", "command", "post", "cleanup", "stage-out", "check", "publish"
]
Hit = Literal["", "whole", "hollow"]  # hollow: its success holds, but its temps are gone
Stream = Literal["stdout", "stderr", "checkpoint", "result"]

# The names of `Phase.rusage`, in the order of getrusage(2).
RUSAGE_FIELDS = (
    *("utime", "stime", "maxrss", "ixrss", "idrss", "isrss", "minflt", "majflt"),
    *("nswap", "inblock", "oublock", "msgsnd", "msgrcv", "nsignals", "nvcsw", "nivcsw"),
)


class Phase(Struct, array_like=True, gc=False):
    """One process that an attempt started, or one spell of the launcher's own work on its files."""

    name: PhaseName
    pid: int
    started: float
    seconds: float
    exit_code: int | None
    signal: int | None
    core_dumped: bool
    rusage: tuple[int | float, ...]
    bytes: int = 0  # that crossed between hosts, or were published


class Record(Struct, omit_defaults=True, gc=False):
    position: int
    started: float
    wall: float = 0  # seconds, less those asleep or paused
    cpu: float = 0
    peak: int = 0  # bytes, of the whole tree
    peak_is_bound: bool = False  # it ended before it could be measured, and used at most `peak`
    exit_code: int | None = None  # of the phase that decided the attempt
    signal: int | None = None
    trouble: Cause | None = None  # why the launcher stopped it or could not start it, or the limit it overran
    error: str = ""  # the same, in a sentence
    last_words: str = ""  # of a failure: its last lines of stderr
    gist: str = ""  # of a failure: its error or last words, less what differs from task to task
    executable: bytes = b""
    phases: tuple[Phase, ...] = ()
    leftovers: int = 0  # processes that outlived the command and had to be ended
    checkpointed: bool = False  # it changed its checkpoint folder, which is among its chunks
    files: tuple[FileRecord, ...] = ()
    hit: Hit = ""
    miss: str = ""  # why the cache did not do
    answer: bytes = b""  # of a call: what it returned or raised, unless that is large and so among its chunks


class Chunk(Struct, array_like=True, gc=False):
    """A piece of an attempt's output."""

    position: int
    serial: int  # counts up within the attempt, across its streams
    stream: Stream
    data: bytes


class Machine(Struct, frozen=True):
    """What does not change while a worker runs."""

    hostname: str
    system: str  # as `uname -srvm`
    cpu_model: str
    cpu_count: int
    cpu_mhz: float
    mem_bytes: int
    swap_bytes: int
    booted: float
    user: str
    uid: int
    gid: int
    scheduler: dict[str, str]  # the ids that another scheduler gave this worker
    requisition: str = ""  # if a pool started its worker


class Conditions(Struct, frozen=True):
    """How busy a machine was."""

    load: tuple[float, float, float]
    mem_available_bytes: int
    swap_free_bytes: int
    threads_running: int
    threads: int


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:  # real-time signals have no names
        return f"SIG{number}"
