"""What tasks do when they run, and the truth about each time that one did."""

from collections.abc import Callable
from dataclasses import dataclass

from jobyard.model.orders import Allocation, Run


@dataclass
class Work:
    """Stands for a step's command. `seconds` and `ends` may also be functions of the `Execution`."""

    seconds: float | Callable = 1
    ends: int | str | Callable = 0  # an exit code, minus a signal, or why it cannot start: "start" or "host"
    uses_mem: int = 0
    saves: bool = True  # at a checkpoint, how far it has come
    check_ends: int = 0  # the exit code of its --check, given a right result
    stops_in: float = 0.01  # once it is signalled
    ready_in: float = 0  # until an instance is healthy, or a resident process has initialised
    initialises: Callable = lambda execution: True

    def plan(self, execution):
        return [each(execution) if callable(each) else each for each in (self.seconds, self.ends)]


@dataclass(eq=False)
class Execution:
    worker: object
    allocation: Allocation
    order: Run
    position: int
    started: float
    variables: dict
    mark: bytes  # unique; its record bears it as the name of its executable
    age: float = 0  # seconds for which it has really run
    head_start: float = 0  # those that its checkpoint saves it
    active: bool = False  # it has started, and is neither paused nor over
    ending: int | str | None = None  # as `Work.ends`, the cause for which it was stopped, or a kind of hit
    forsaken: bool = False  # its launcher died, or the server gave its worker up, before its record was in
    unpublished: bool = False  # it succeeded in a sandbox, and came to nothing in the courier

    def set_healthy(self, healthy):
        """Of a service's instance."""
        if self.ending is None:
            self.worker.host.do(self.worker.launchers[self.allocation.id].announce, self, healthy)

    @property
    def task(self):
        return self.order.step, self.position

    @property
    def number(self):
        return self.order.number

    @property
    def publishing(self):
        """It is the courier's part of an attempt that ran elsewhere."""
        return bool(self.order.produced_on)

    @property
    def host(self):
        return self.worker.host.name

    def __repr__(self):
        return f"attempt {self.number} of task {self.task} on {self.host} (ending: {self.ending})"
