"""What goes into the core, and what comes out."""

from typing import Literal

from msgspec import Struct, field

from jobyard.model.changes import Change
from jobyard.model.orders import Delivery, GpusBusy, Hello, Leaving, Order, Ping, WorkerKind
from jobyard.model.ranges import Ranges
from jobyard.model.spec import Amendment, JobSpec
from jobyard.model.stored import JobState, Link

Selection = dict[int, Ranges]  # tasks, by step


class Surroundings(Struct):
    """History, from the store, of the steps that an event's steps are linked to."""

    jobs: list[JobState] = []  # that the event may change; for `retry`, with the spans of their skipped tasks
    fallen: dict[int, Ranges] = {}  # by step: the tasks that ended without success, which is all if it is forgotten
    consumed: dict[int, Ranges] = {}  # by tidy step: the tasks that it already has, in any state


class Submitted(Struct):
    spec: JobSpec
    upload: str = ""
    links: list[Link] = []  # `step` is an index into the spec's steps, and so is `upstream` where `upstream_job` is 0
    surroundings: Surroundings = field(default_factory=Surroundings)


class Steered(Struct):
    action: Literal["cancel", "hold", "release", "requeue", "retry", "alter"]
    job: JobState  # from the store, with the spans of the selected tasks that failed or were cancelled
    selection: Selection
    amendment: Amendment = Amendment()
    surroundings: Surroundings = field(default_factory=Surroundings)


class Forgot(Struct):
    job: int
    selection: Selection | None = None  # None for the whole job


class HostSteered(Struct):
    action: Literal["drain", "evict", "resume"]
    name: str


class Arrived(Struct):
    hello: Hello
    credential: str
    watched: bool


class Heard(Struct):
    worker: str
    message: Delivery | Ping | GpusBusy | Leaving


class Disconnected(Struct):
    worker: str


class Died(Struct):
    """The worker's process has ended, and so has all that it started."""

    worker: str


class Dismissed(Struct):
    """Workers of this kind are to leave once their tasks have ended."""

    kind: WorkerKind


class LeaseSet(Struct):
    """For the workers that connect from now on."""

    seconds: float


class Closing(Struct):
    force: bool


class Tick(Struct):
    """Time has passed."""


Event = (
    (Submitted | Steered | Forgot | HostSteered)
    | (Arrived | Heard | Disconnected | Died | Dismissed)
    | (LeaseSet | Closing | Tick)
)


class Admit(Struct):
    """From here on, this worker's orders go to the connection that its hello came by."""

    worker: str


class Send(Struct):
    worker: str
    order: Order


class Drop(Struct):
    """Close this worker's connection."""

    worker: str


Effect = Admit | Send | Drop


class Outcome(Struct):
    changes: list[Change] = []
    effects: list[Effect] = []  # to be carried out in order, once the changes are committed
    answer: int = 0  # a new job's id, or how many tasks were affected
