"""What may be asked of the store. A struct of the core's own state asks to be saved, and a `Span` says where its tasks
now stand.
"""

from typing import Literal

from msgspec import Struct

from jobyard.model.calls import CallChange
from jobyard.model.credentials import Credential
from jobyard.model.orders import Allocation, Limits, Report
from jobyard.model.peers import Peer
from jobyard.model.pools import Pool, Requisition
from jobyard.model.ranges import Ranges
from jobyard.model.records import Blame, Cause, Chunk, Conditions, Machine, Record
from jobyard.model.sharing import Queue, Reservation, Service
from jobyard.model.spec import JobSpec, Page
from jobyard.model.stored import Copy, Counters, Host, Job, Link, Span, Step, Worker
from jobyard.model.tasks import State


class JobAdded(Struct):
    job: Job
    spec: JobSpec
    upload: str


class Judgement(Struct, frozen=True, gc=False):
    cause: Cause
    blame: Blame
    outcome: State | Literal["spare"]  # what it made of its task; a replica that did not win makes nothing of it


class Circumstances(Struct):
    """What the attempts of one report have in common."""

    allocation: Allocation
    limits: Limits
    conditions: Conditions | None


class Accounted(Struct):
    number: int
    host: str
    circumstances: Circumstances
    records: list[Record]
    judgements: dict[int, Judgement]  # by position


class Concluded(Struct):
    """What the courier made of these attempts' outputs."""

    step: int
    number: int
    records: list[Record]
    judgements: dict[int, Judgement]


class Upheld(Struct):
    """These hollow hits have turned out to be enough."""

    step: int
    tasks: Ranges
    number: int


class CopyRemoved(Struct):
    batch: int


class OutputKept(Struct):
    step: int
    number: int
    chunks: list[Chunk]


class AccountedLate(Struct):
    """Fills in attempts that were given up on this host, as lost or outrun, and decides nothing."""

    host: str
    report: Report


class Found(Struct):
    """These attempts were not lost after all."""

    step: int
    tasks: Ranges
    number: int


class Reopened(Struct):
    """The attempts that these tasks have had no longer decide them."""

    step: int
    tasks: Ranges


class HostBlamed(Struct):
    """This host's present run of failures in the step is its own fault."""

    step: int
    host: str


class CheckpointsDropped(Struct):
    step: int
    tasks: Ranges
    keep: int  # an attempt's number, or 0


class MachineSeen(Struct):
    worker: str
    machine: Machine


class HostRemoved(Struct):
    name: str


class WorkerRemoved(Struct):
    id: str


class AllocationRemoved(Struct):
    id: int


Arrangement = Pool | Peer | Requisition | Queue | Reservation | Service | Credential  # few, and all kept in memory


class Withdrawn(Struct):
    arrangement: Arrangement


class ReservationSpent(Struct):
    """It has been released, and is to be accounted."""

    reservation: Reservation


class JobForgotten(Struct):
    id: int


class TasksForgotten(Struct):
    step: int
    tasks: Ranges


class PageUploaded(Struct):
    upload: str
    page: Page


class UploadAbandoned(Struct):
    upload: str


class Receipt(Struct):
    """Marks a command as carried out."""

    id: str
    answer: int


Change = (
    (Job | Step | Span | Host | Worker | Allocation | Link | Copy | Counters)
    | (Arrangement | Withdrawn | ReservationSpent | CallChange)
    | (JobAdded | JobForgotten | TasksForgotten | Reopened | PageUploaded | UploadAbandoned | Receipt)
    | (
        Accounted
        | Concluded
        | Upheld
        | CopyRemoved
        | AccountedLate
        | OutputKept
        | Found
        | HostBlamed
        | CheckpointsDropped
    )
    | (MachineSeen | HostRemoved | WorkerRemoved | AllocationRemoved)
)
