"""A step as its user wrote it, and what can be seen of it once it is submitted."""

from dataclasses import dataclass, field, fields

from msgspec.structs import replace

from jobyard.model.codec import Text
from jobyard.model.items import TASK, Indexes, IndexRun, Rows
from jobyard.model.spec import After, Declared, Policy, Program, StepSpec
from jobyard.model.templates import Field
from tests.simulator.work import Work


@dataclass(frozen=True)
class Wait:
    kind: str  # as `After.kind`
    step: "Step"
    position: int | None = None  # of the one task that is waited for
    reads: bool = True  # the other's outputs

    def positions(self, name):
        """Of the tasks that the task of this name waits for."""
        if self.kind == "each":
            return [self.step.positions[name]]
        return range(self.step.size) if self.position is None else [self.position]

    def spec(self, steps):
        if self.step in steps:
            return After(self.kind, steps.index(self.step), reads=self.reads)
        label = self.step.name
        if self.position is not None:
            label = f"{label}/{self.step.names[self.position]}".lstrip("/")
        return After(self.kind, address=Text(f"{self.step.job.id}.{label}".rstrip(".")), reads=self.reads)


def after(other, reads=True):
    """`other` is a step, a task, or a job of one step."""
    if isinstance(other, Task):
        return Wait("success", other.step, other.position, reads)
    return Wait("success", getattr(other, "step", other), reads=reads)


def after_any(other):
    wait = after(other)
    return Wait("any", wait.step, wait.position, reads=False)


def after_each(other, reads=True):
    return Wait("each", after(other).step, reads=reads)


@dataclass(eq=False)
class Step:
    name: str
    names: range | list[int]  # of its tasks: an --array, or else the --key column of a table
    work: Work = field(default_factory=Work)
    policy: Policy = field(default_factory=Policy)
    waits: tuple[Wait, ...] = ()
    hold: bool = False
    writes: str = ""  # "out" or "temp", if each task writes a file
    cache: bool = False
    sandbox: bool = False
    check: bool = False
    replicas: int = 1
    service: bool = False
    resident: bool = False
    open: bool = False
    notice: bool = False
    tidies: "Step | None" = None
    job: object = None
    id: int | None = None  # until it is committed

    def __post_init__(self):
        self.size = len(self.names)
        self.positions = {name: position for position, name in enumerate(self.names)}
        self.sandbox = self.sandbox or self.check or self.replicas > 1
        self.writes = self.writes or ("out" if self.sandbox or self.cache else "")

    def __repr__(self):
        return f"step {self.id} ({self.name})"

    def spec(self, steps):
        keyed = not isinstance(self.names, range)
        items = Rows(self.size, key=0) if keyed else Indexes(self.size, (IndexRun(0, self.names.start, 1),))
        output = Declared((self._prefix, Field(TASK)), temp=self.writes == "temp")
        program = Program(((self.name.encode(),),), outputs=(output,) if self.writes else (), cache=self.cache)
        program = replace(program, staging=b"staging" if self.sandbox else b"", check=b"check" if self.check else b"")
        program = replace(program, service=self.service, resident="lines" if self.resident else "")
        spec = StepSpec(Text(self.name), items, program, self.policy, self.name, self.hold, self.notice, open=self.open)
        tidies, waits = self.tidies and steps.index(self.tidies), tuple(wait.spec(steps) for wait in self.waits)
        return replace(spec, tidies=tidies, after=waits, replicas=self.replicas)

    def grow(self, count):
        self.size += count
        self.names = range(1, self.size + 1)

    def output(self, position):
        return self._prefix + b"%d" % self.names[position]

    def source(self, position):
        """An input that no task writes."""
        return self.output(position) + b".source"

    def inputs(self, position):
        read = (wait for wait in self.waits if wait.reads and wait.step.writes)
        return [wait.step.output(at) for wait in read for at in wait.positions(self.names[position])]

    @property
    def _prefix(self):
        return f"{self.job.folder}/{self.name}/".encode()

    @property
    def is_work(self):
        return not (self.notice or self.tidies)

    @property
    def counts(self):
        counts = self.job.world.server.store.reader.step(self.id).counts
        return {state: count for state, count in counts.items() if count}

    @property
    def tasks(self):
        return [Task(self, position) for position in range(self.size)]

    @property
    def states(self):
        return [task.state for task in self.tasks]

    @property
    def executions(self):
        return sorted((each for task in self.tasks for each in task.executions), key=lambda each: each.started)


def step(name, tasks=1, *waits, **options):
    """`tasks` is a number, or their names. `options` are the fields of `Step`, of `Work` and of `Policy`."""

    def take(kind):
        return {each.name: options.pop(each.name) for each in fields(kind) if each.name in options}

    work, own = Work(**take(Work)), take(Step)
    return Step(name, range(1, tasks + 1) if isinstance(tasks, int) else tasks, work, Policy(**options), waits, **own)


@dataclass
class Task:
    step: Step
    position: int

    def steer(self, action, **amended):
        return self.job.steer(action, range(self.position, self.position + 1), self.step, **amended)

    @property
    def job(self):
        return self.step.job

    @property
    def standing(self):
        return self.job.world.witness.standings[self.step.id, self.position]

    @property
    def state(self):
        return self.standing.state

    @property
    def note(self):
        return self.standing.history.note

    @property
    def attempts(self):
        return self.job.world.server.store.archive.attempts_of(self.step.id, self.position)

    @property
    def story(self):
        return [(attempt.host, attempt.cause) for attempt in self.attempts]

    @property
    def executions(self):
        return self.job.world.witness.executions[self.step.id, self.position]

    @property
    def output(self):
        """The content of its file, if that is there."""
        return self.job.world.files.contents.get(self.step.output(self.position))
