"""What passes between server, worker and launcher about the work itself."""

from typing import Literal

from msgspec import Raw, Struct

from jobyard.model.errands import Ask, Errand, Reply
from jobyard.model.files import FileRecord, Precedent
from jobyard.model.items import Row
from jobyard.model.process import ProcessId
from jobyard.model.ranges import Ranges
from jobyard.model.records import Cause, Chunk, Conditions, Machine, Record
from jobyard.model.resources import Offer, Resources

WorkerKind = Literal["local", "courier", "joined"]  # the server starts the first two
NOTHING = Raw(b"\xc0")


class Allocation(Struct, frozen=True):
    """Resources on one worker, held for one step."""

    id: int
    job: int
    step: int
    worker: str
    resources: Resources
    gpu_ids: tuple[str, ...] = ()
    reservation: int = 0  # out of which they come
    endpoints: tuple[tuple[str, str], ...] = ()  # of the services that its tasks need, by name


class Limits(Struct, frozen=True, omit_defaults=True):
    grace: float
    mem: int | None = None
    time: float | None = None
    checkpoint_at: float | None = None


class Allocate(Struct, tag=True):
    allocation: Allocation
    queue: str
    publishing: bool = False  # its tasks have run elsewhere, and their outputs are to be checked and published
    variables: dict[str, str] = {}  # where its services are; for a notice, how its job ended
    user: str = ""  # whose job it is, unless the owner's
    account: str = ""  # the Unix account that the user's invitation names
    spec: Raw = NOTHING  # the core knows neither of these: the server attaches them from the store
    context: Raw = NOTHING


class Run(Struct, tag=True):
    """A batch. Its id, with a task's position, is the id of an attempt."""

    allocation: int
    batch: int
    step: int
    tasks: Ranges
    number: int  # of the attempt, from 1
    limits: Limits
    patience: float  # seconds after its arrival at which what has not started goes back
    tolerance: int = 0  # failures in a row after which the rest goes back; 0 for no limit
    rerunnable: bool = True
    resumed: bool = False
    checkpoint: int = 0  # the attempt whose folder to fetch
    rebuild: bool = False  # a hollow hit will not do
    tentative: bool = False  # on a miss, defer
    produced_on: str = ""  # when publishing
    # Attached by the server. All but the rows are by position.
    rows: list[Row] = []
    precedents: dict[int, Precedent | str] = {}  # or why there is none
    twins: dict[int, tuple[int, int]] = {}  # the step and position of an identical task that is in flight
    produced: dict[int, list[FileRecord]] = {}  # when publishing


class Recall(Struct, tag=True):
    """Give these tasks back if they have not started; and if one has, stop it for this cause, if any."""

    allocation: int
    batch: int
    tasks: Ranges
    stop: Cause | None


class Release(Struct, tag=True):
    allocation: int


class Welcome(Struct, tag=True):
    """Follows the orders that put a reconnected worker right."""

    lease: float | None


class Confirm(Struct, tag=True):
    """Every delivery up to this one is committed."""

    serial: int


class Pong(Struct, tag=True):
    sent: float


class Leave(Struct, tag=True):
    pass


class Canvass(Struct, tag=True):
    """The site has peers. The worker finds out whether it can lend, and then says hello again."""


Order = Allocate | Run | Recall | Release | Welcome | Confirm | Pong | Leave | Canvass | Reply | Errand


class Lease(Struct, tag=True):
    """From worker to launcher: rerunnable tasks may run until then, on CLOCK_BOOTTIME."""

    until: float


class Post(Struct, tag=True):
    """From worker to launcher, before all else: where it is."""

    host: str
    prolog: bytes
    folder: bytes  # for its own use, within the worker's
    offer: Offer | None = None
    store_bytes: int = 0
    address: str = ""  # by which other hosts reach this one


class Report(Struct, tag=True, omit_defaults=True):
    """What a launcher has to say of one batch. Safe to repeat."""

    allocation: int
    batch: int
    step: int
    number: int
    records: list[Record] = []
    chunks: list[Chunk] = []
    returned: Ranges | None = None
    deferred: dict[int, tuple[int, int] | None] = {}  # not started, for want of a twin's result or (None) of temps
    lost: bool = False  # the launcher died, and with it what it knew of the other tasks
    last: bool = False  # nothing of the batch is left
    progress: str | None = None
    conditions: Conditions | None = None
    endpoint: str | None = None  # of a service's instance: HOST:PORT once it is healthy, and empty when it no longer is
    ready: float | None = None  # a resident process has initialised, in so many seconds


class Holding(Struct):
    """An allocation that a worker knows, with those of its batches that it cannot yet forget."""

    allocation: Allocation
    batches: list[int] = []
    progress: str = ""
    endpoint: str = ""


class Hello(Struct, tag=True):
    worker: str  # random, and new with each worker process
    host: str
    kind: WorkerKind
    offer: Offer
    machine: Machine
    process: ProcessId
    scratch: bytes  # the folder that holds its own
    holdings: list[Holding] = []
    swept: list[str] = []  # dead workers that it has cleaned up after
    busy_gpus: frozenset[str] = frozenset()
    leaving: bool = False
    requisition: str = ""  # if a pool started it
    lifetime: float | None = None  # seconds until its engine ends it
    trust: frozenset[str] = frozenset()  # other users whose tasks it runs under its own account
    switches: bool = False  # it is root, and runs users' tasks under the accounts that their invitations name
    lends: bool = False  # it runs guests for peers
    unconfined: str = ""  # or else why it cannot confine their tasks
    confines: bool = False  # it runs any user's sandboxed tasks, in confinement
    occupied: bool = False


class Delivery(Struct, tag=True):
    serial: int
    report: Report


class Ping(Struct, tag=True):
    sent: float


class GpusBusy(Struct, tag=True):
    """These cards are held by processes that are not Jobyard's."""

    gpu_ids: frozenset[str]


class Occupied(Struct, tag=True):
    """Of a worker that serves only while the machine's owner is away: whether they are there."""

    occupied: bool


class Leaving(Struct, tag=True):
    """The worker has been told to end, and wants its work recalled."""


WorkerMessage = Hello | Delivery | Ping | GpusBusy | Occupied | Leaving | Ask | Reply
