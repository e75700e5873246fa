"""Runs the attempts of one allocation, one after another, phase by phase."""

import os
import signal
from contextlib import suppress
from functools import cache
from time import time

from msgspec import Struct
from msgspec.structs import replace

from jobyard.launch import cgroups, inheritance, libc, scratch
from jobyard.launch.inheritance import Environment
from jobyard.launch.programs import Starter
from jobyard.launch.streams import Streams
from jobyard.launch.troubles import Trouble, cannot, summarise
from jobyard.launch.watch import Events, Watch, over_memory
from jobyard.model.items import ITEM, TASK, Row
from jobyard.model.orders import Limits
from jobyard.model.records import Phase, PhaseName, Record, signal_name
from jobyard.model.spec import Context, Program, bash
from jobyard.model.templates import Field, fill

HELPER_SECONDS = 600  # for a prolog, and for a `--cleanup` in a step without `--time`
# The shift keeps a file that the line sources from taking the line itself for its first argument.
_SETUP = (
    b"""trap '[ $? = 0 ] && command -p env -0 >"$JOBYARD_SETUP_RESULT"' EXIT; """
    b'JOBYARD_SETUP_LINE=$1; shift; eval "$JOBYARD_SETUP_LINE"'
)
_SHELL_OWN = {b"_", b"SHLVL", b"PWD", b"OLDPWD", b"JOBYARD_SETUP_RESULT"}


class Assignment(Struct):
    """What the attempts of an allocation share."""

    program: Program
    context: Context
    variables: Environment  # Jobyard's own
    live: bool  # a step of one task, whose output someone may be watching
    prolog: bytes = b""
    attached: bool = False  # the task gets this process's own terminal


class Terms(Struct):
    """What the attempts of a batch share."""

    number: int
    limits: Limits
    resumed: bool = False
    has_checkpoint: bool = False


def own_variables(job: int, host: str, cpus: int, gpu_ids: str) -> Environment:
    variables = {
        "JOBYARD_JOB": job,
        "JOBYARD_HOST": host,
        "JOBYARD_CPUS": -(-cpus // 1000),
        "CUDA_VISIBLE_DEVICES": gpu_ids,
    }
    return {name.encode(): os.fsencode(str(value)) for name, value in variables.items()}


class _Attempt(Struct):
    record: Record
    values: Row
    streams: Streams
    watch: Watch
    phases: list[Phase]


class Runner:
    def __init__(self, events: Events, assignment: Assignment) -> None:
        self._events = events
        self._assignment = assignment
        self._program = program = assignment.program
        self._starter = Starter(inheritance.take_on(assignment.context), own_group=not assignment.attached)
        self._varying = [(name, value) for name, value in program.variables if _has_fields(value)]
        self._env = inheritance.environment(assignment.context, os.environb) | assignment.variables
        self._env.pop(b"TMPDIR", None)
        self._env |= {name: fill(value, []) for name, value in program.variables if not _has_fields(value)}
        self._envp: libc.Strings | None = None  # its first entries are each task's own
        self._search = b""
        self._prepared = not (assignment.prolog or program.setup)
        self._unprepared: tuple[Trouble, bytes] | None = None  # a failed setup is not tried again in this allocation
        self._setup_tmp = b""
        self._oom_kills = 0
        self._terms = Terms(0, Limits(0))

    def begin(self, terms: Terms) -> None:
        """Call before each batch."""
        self._terms = terms
        self._envp = None
        self._starter.found.clear()
        self._events.scratch.clear_progress()
        self._oom_kills = cgroups.oom_kills(_memory_groups())

    def close(self) -> None:
        os.chdir("/")
        scratch.remove(self._setup_tmp)
        with suppress(Trouble):
            self._events.scratch.empty_tmp()

    def run(self, position: int, values: Row) -> Record:
        assignment, events = self._assignment, self._events
        streams = Streams(
            events.supervisor, events.poller, position, assignment.live, 0 if assignment.attached else _null()
        )
        watch = Watch(events, streams, self._terms.limits, position, assignment.live)
        attempt = _Attempt(Record(position, time()), values, streams, watch, [])
        try:
            if not assignment.attached:
                streams.open_pipes()
            if not self._prepared:
                self._prepare(attempt)
            if self._terms.limits.checkpoint_at is None:
                self._perform(attempt, {})
            else:
                self._perform_with_checkpoint(attempt)
        except Trouble as trouble:
            attempt.watch.trouble = trouble
        return self._conclude(attempt)

    def _prepare(self, attempt: _Attempt) -> None:
        """The host's prolog and the job's setup. Neither counts toward the first task's limits."""
        if self._unprepared:
            trouble, attempt.streams.tail = self._unprepared
            attempt.streams.add("stderr", attempt.streams.tail)
            raise trouble
        try:
            if prolog := self._assignment.prolog:
                os.chdir("/")
                env = dict(os.environb) | self._assignment.variables
                self._prepare_with(
                    attempt, "prolog", bash(prolog), env, Limits(self._terms.limits.grace, time=HELPER_SECONDS)
                )
            if self._program.setup:
                self._set_up(attempt)
        except Trouble as trouble:
            if trouble.cause == "start":
                self._unprepared = trouble, attempt.streams.tail
            raise
        self._prepared = True
        attempt.streams.tail = b""
        attempt.watch = Watch(
            self._events, attempt.streams, self._terms.limits, attempt.record.position, self._assignment.live
        )

    def _set_up(self, attempt: _Attempt) -> None:
        self._enter(b"" if _has_fields(self._program.cwd) else fill(self._program.cwd, []))
        self._setup_tmp = self._events.scratch.new_folder()
        result = os.path.join(self._setup_tmp, b".exported")
        given = {b"TMPDIR": self._setup_tmp} | self._env | {b"JOBYARD_SETUP_RESULT": result}
        argv = [*bash(_SETUP), b"setup", self._program.setup]
        self._prepare_with(attempt, "setup", argv, given, replace(self._terms.limits, checkpoint_at=None))
        try:
            with open(result, "rb") as file:
                exported = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry)
        except OSError:
            raise Trouble(
                "start", "--setup replaced its shell or its EXIT trap, so its variables are unknown"
            ) from None
        for name in (given.keys() | exported.keys()) - _SHELL_OWN:
            if name not in exported:
                self._env.pop(name, None)
            elif exported[name] != given.get(name):
                self._env[name] = exported[name]

    def _prepare_with(
        self, attempt: _Attempt, name: PhaseName, argv: list[bytes], env: Environment, limits: Limits
    ) -> None:
        watch = attempt.watch = Watch(
            self._events, attempt.streams, limits, attempt.record.position, self._assignment.live
        )
        watch.as_stderr = True  # a task's stdout is its result, and must not depend on whether it came first
        self._envp, self._search = _block(env), env.get(b"PATH", b"")
        phase = self._phase(attempt, name, argv)
        self._envp = None
        watch.clear()
        if watch.trouble and (name == "setup" or watch.trouble.cause != "time"):
            raise watch.trouble
        if watch.trouble or (phase and phase.exit_code != 0):
            how = "did not end in time" if watch.trouble or not phase else f"failed with {_ending(phase)}"
            raise (
                Trouble("host", f"the host's prolog {how}") if name == "prolog" else Trouble("start", f"--setup {how}")
            )

    def _perform_with_checkpoint(self, attempt: _Attempt) -> None:
        from jobyard.launch import checkpoints  # slow to import

        folder = self._events.scratch.new_folder()
        try:
            if self._terms.has_checkpoint:
                checkpoints.restore(folder, self._events.supervisor)
            before = checkpoints.fingerprint(folder)
            self._perform(attempt, {b"JOBYARD_CHECKPOINT_DIR": folder})
            trouble = attempt.watch.trouble
            needed = trouble.cause != "lost" if trouble else attempt.record.exit_code != 0
            scratch.make_private(folder)  # a task may remove it, to start afresh
            if needed and checkpoints.fingerprint(folder) != before:
                checkpoints.save(folder, lambda data: attempt.streams.add("checkpoint", data))
                attempt.record.checkpointed = True
        except (OSError, RecursionError) as error:
            raise Trouble("start", f"cannot save its checkpoint: {error}") from None
        finally:
            scratch.remove(folder)

    def _perform(self, attempt: _Attempt, extra: Environment) -> None:
        program, values, record, watch = self._program, attempt.values, attempt.record, attempt.watch
        directory = self._enter(fill(program.cwd, values) if program.cwd else b"")
        if program.stdin:
            attempt.streams.read_from(fill(program.stdin, values))
        if program.stdout and not self._assignment.attached:
            attempt.streams.write_to("stdout", fill(program.stdout, values))
        if program.stderr and not self._assignment.attached:
            attempt.streams.write_to("stderr", fill(program.stderr, values))
        self._set_variables(attempt, directory, extra)
        steps: list[tuple[PhaseName, list[bytes]]] = [("command", [fill(word, values) for word in program.argv])]
        if program.pre:
            steps.insert(0, ("pre", bash(program.pre)))
        if program.post:
            steps.append(("post", bash(program.post)))
        for name, argv in steps:
            phase = self._phase(attempt, name, argv)
            if phase:
                record.exit_code, record.signal = phase.exit_code, phase.signal
            if not phase or watch.trouble:
                break
            if phase.exit_code != 0:
                record.error = "" if name == "command" else f"--{name} failed with {_ending(phase)}"
                break
        record.leftovers = watch.clear()
        if program.cleanup and not (watch.trouble and watch.trouble.cause == "lost"):
            self._clean_up(attempt)

    def _clean_up(self, attempt: _Attempt) -> None:
        """However it goes, it is only recorded."""
        limits, supervisor, tail, work = (
            self._terms.limits,
            self._events.supervisor,
            attempt.streams.tail,
            attempt.watch,
        )
        seconds = (
            max(limits.grace, 1)
            if supervisor.stop
            else min(max(limits.time or HELPER_SECONDS, limits.grace), HELPER_SECONDS)
        )
        supervisor.stop = None
        limits = Limits(limits.grace, limits.mem, seconds)
        attempt.watch = Watch(self._events, attempt.streams, limits, attempt.record.position, self._assignment.live)
        self._phase(attempt, "cleanup", bash(self._program.cleanup))
        attempt.watch.clear()
        work.age += attempt.watch.age
        work.cpu += attempt.watch.cpu
        attempt.watch, attempt.streams.tail = work, tail

    def _phase(self, attempt: _Attempt, name: PhaseName, argv: list[bytes]) -> Phase | None:
        """None if it never started; the watch then has the trouble."""
        watch, started = attempt.watch, time()
        assert self._envp is not None
        if not watch.await_lease():
            return None
        try:
            pid, path = self._starter.start(argv, self._search, self._envp, attempt.streams.stdio)
        except Trouble as trouble:
            watch.trouble = trouble
            return None
        if name == "command":
            attempt.record.executable = path
        attempt.phases.append(watch.follow(name, pid, started))
        return attempt.phases[-1]

    def _enter(self, cwd: bytes) -> bytes:
        """Each time, since the folder may have been deleted or replaced."""
        directory = os.path.join(self._assignment.context.cwd, cwd) if cwd else self._assignment.context.cwd
        try:
            if self._program.make_cwd:
                os.makedirs(directory, exist_ok=True)
            os.chdir(directory)
        except OSError as error:
            raise cannot("enter the directory", directory, error) from None
        return os.path.normpath(directory) if cwd else directory

    def _set_variables(self, attempt: _Attempt, directory: bytes, extra: Environment) -> None:
        values, space = attempt.values, self._events.scratch
        own = {
            b"JOBYARD_TASK": values[TASK],
            b"JOBYARD_ITEM": values[ITEM],
            b"JOBYARD_PROGRESS": space.progress_file(attempt.record.position),
            b"PWD": directory,
            **extra,
        }
        for name, template in self._varying:
            own[name] = fill(template, values)
        if space.empty_tmp() or self._envp is None:
            shared = {b"TMPDIR": space.tmp} | self._env | {b"JOBYARD_ATTEMPT": b"%d" % self._terms.number}
            if self._terms.resumed:
                shared[b"JOBYARD_RESTARTED"] = b"1"
            self._envp = _block(own | {name: value for name, value in shared.items() if name not in own})
            self._search = shared.get(b"PATH", os.fsencode(os.defpath))
        for at, pair in enumerate(own.items()):
            self._envp[at] = b"=".join(pair)
        self._search = own.get(b"PATH", self._search)

    def _conclude(self, attempt: _Attempt) -> Record:
        record, watch = attempt.record, attempt.watch
        closing_trouble = attempt.streams.close()
        trouble = watch.trouble or closing_trouble
        if trouble is None and watch.limits.mem and watch.gauge.overran_unseen():
            trouble = over_memory(watch.limits.mem)
        if trouble is None and (record.signal == signal.SIGKILL or record.exit_code == 128 + signal.SIGKILL):
            earlier, self._oom_kills = self._oom_kills, cgroups.oom_kills(_memory_groups())
            if self._oom_kills > earlier:
                trouble = Trouble("memory", "the kernel killed it for lack of memory", exit_code=None)
        if trouble:
            record.trouble, record.error = trouble.cause, trouble.error
            if trouble.exit_code is not None:
                record.exit_code, record.signal = trouble.exit_code, None
        record.wall, record.cpu, record.phases = watch.age, watch.cpu, tuple(attempt.phases)
        record.peak, record.peak_is_bound = watch.gauge.peak()
        if trouble or record.exit_code != 0:
            summarise(record, attempt.streams.tail, attempt.values)
        return record


def _has_fields(template: tuple[bytes | Field, ...]) -> bool:
    return any(isinstance(piece, Field) for piece in template)


def _block(env: Environment) -> libc.Strings:
    return libc.strings([b"=".join(pair) for pair in env.items()])


def _ending(phase: Phase) -> str:
    return signal_name(phase.signal) if phase.signal else f"exit code {phase.exit_code}"


@cache
def _null() -> int:
    return os.open(os.devnull, os.O_RDONLY)


@cache
def _memory_groups() -> list[str]:
    return cgroups.folders("memory")
