"""The part of the core's state that outlasts a restart."""

from msgspec import Struct

from jobyard.model.orders import Allocation, WorkerKind
from jobyard.model.process import ProcessId
from jobyard.model.ranges import Ranges
from jobyard.model.resources import Offer
from jobyard.model.spec import Policy
from jobyard.model.tasks import Standing, State

WHOLE_HOST = ""  # in place of a queue's name


class Probation(Struct):
    """A distrusted host gets one task at `until`, and the next `interval` later."""

    until: float
    interval: float


class Tally(Struct, omit_defaults=True):
    """How one host has fared in one step."""

    seen: int = 0
    failure_rate: float = 0  # of late
    streak: int = 0  # failures since its last success
    refuted: int = 0  # tasks that it failed, and that have succeeded elsewhere since its last success
    probation: Probation | None = None  # set while its streak is improbable
    blamed: bool = False


class Job(Struct):
    id: int
    steps: list[int]
    submitted_at: float
    ended_at: float | None = None


class Step(Struct, omit_defaults=True):
    id: int
    job: int
    policy: Policy
    counts: dict[State, int]
    notice: bool = False
    failures_excused: int = 0  # those that `retry` left behind no longer count toward `--max-failures`
    suspects: dict[str, Tally] = {}


class Quarantine(Struct):
    reason: str
    probation: Probation


class Blaming(Struct, frozen=True):
    job: int
    at: float


class Host(Struct):
    name: str
    offer: Offer
    draining: bool = False
    absence: str = ""  # why it has no worker
    quarantines: dict[str, Quarantine] = {}  # by queue
    blamings: dict[str, Blaming] = {}  # the latest in each queue
    successes: dict[str, float] = {}  # the time of the latest in each queue


class Worker(Struct):
    id: str
    host: str
    kind: WorkerKind
    offer: Offer
    process: ProcessId
    scratch: bytes
    credential: str  # empty if it came through the socket
    watched: bool  # the server can see its death
    lease: float | None  # as last granted
    leaving: bool = False


class Counters(Struct):
    job: int = 0
    serial: int = 0  # steps, allocations and batches all draw from this


class Span(Struct):
    step: int
    tasks: Ranges
    standing: Standing


class JobState(Struct):
    job: Job
    steps: list[Step]
    spans: list[Span]  # those that matter to the reader


class Snapshot(Struct):
    """What the core starts from: unfinished work alone."""

    counters: Counters
    jobs: list[JobState] = []
    hosts: list[Host] = []
    workers: list[Worker] = []
    allocations: list[Allocation] = []
