"""Runs an attempt again in this terminal, unrecorded; or writes it out as a script."""

import math
import os
import shlex
import signal
import sys
import tempfile

from msgspec.structs import replace

from jobyard.launch import libc, scratch
from jobyard.launch.runner import Assignment, Runner, Terms, own_variables
from jobyard.launch.watch import Events
from jobyard.model.items import ITEM, TASK
from jobyard.model.records import Cause, Chunk
from jobyard.model.replay import Replay
from jobyard.model.spec import bash
from jobyard.model.templates import fill


class _Terminal:
    """The supervisor of a replay. It wakes when this process is signalled."""

    def __init__(self, stops: tuple[signal.Signals, ...]) -> None:
        self.stop: Cause | None = None
        self._stops = stops
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGINT, *stops):
            signal.signal(number, lambda *_: None)

    def fileno(self) -> int:
        return self._signals

    def attend(self) -> float:
        try:
            if any(number in self._stops for number in os.read(self._signals, 64)):
                self.stop = "cancelled"
        except BlockingIOError:
            pass
        return math.inf

    def may_run(self) -> bool:
        return True

    def keep(self, chunk: Chunk, urgent: bool) -> None:
        pass  # the task writes to the terminal itself

    def running(self, pid: int, progress: str) -> None:
        pass

    def fetch(self, after: int) -> None:
        return None


def run(replay: Replay, debug: bool = False) -> int:
    """Returns the exit code that a shell would give. With `debug`, a shell takes the command's place."""
    program, limits = replay.program, replace(replay.limits, checkpoint_at=replay.limits.checkpoint_at and math.inf)
    variables = _variables(replay)
    if debug:
        variables[b"JOBYARD_COMMAND"] = _quoted([fill(word, replay.values) for word in program.argv])
        shown = program.show(replay.values)
        print(f'This shell stands in for: {shown}\nRun that with: eval "$JOBYARD_COMMAND"', file=sys.stderr, flush=True)
        shell = os.environb.get(b"SHELL") or b"bash"
        program = replace(program, argv=((shell,),), stdin=None, post=b"")
        limits = replace(limits, mem=None, time=None)
    libc.adopt_orphans()
    folder = tempfile.mkdtemp(b"", b"jobyard-", b"/tmp")
    try:
        # Ctrl-C reaches the task directly, as it would from a shell.
        events = Events(
            _Terminal((signal.SIGTERM, signal.SIGHUP)), libc.child_signals(), scratch.Scratch(folder + b"/r")
        )
        runner = Runner(events, Assignment(program, replay.context, variables, live=True, attached=True))
        runner.begin(Terms(replay.number, limits))
        record = runner.run(0, replay.values)
    finally:
        scratch.remove(folder)
    if record.error:
        print(f"jobyard: {record.error}", file=sys.stderr)
    return 128 + record.signal if record.signal else record.exit_code or int(record.trouble is not None)


def script(replay: Replay) -> bytes:
    """The attempt as bash. What it inherited is left out, since an environment may hold secrets."""
    program, values = replay.program, replay.values
    directory = os.path.join(replay.context.cwd, fill(program.cwd, values)) if program.cwd else replay.context.cwd
    variables = _variables(replay) | {b"JOBYARD_TASK": values[TASK], b"JOBYARD_ITEM": values[ITEM]}
    variables |= {b"JOBYARD_ATTEMPT": b"%d" % replay.number, b"JOBYARD_PROGRESS": b"/dev/null"}
    variables |= {name: fill(template, values) for name, template in program.variables}
    command = _quoted([fill(word, values) for word in program.argv])
    command += b" < " + _quoted([fill(program.stdin, values)]) if program.stdin else b""
    work = [program.pre and _quoted(bash(program.pre)), command, program.post and _quoted(bash(program.post))]
    lines = [
        b"#!/usr/bin/env bash",
        _quoted([b"mkdir", b"-p", directory]) if program.make_cwd else b"",
        _quoted([b"cd", directory]) + b" || exit",
        b"umask %03o" % replay.context.umask,
        _new_folder(b"JOBYARD_CHECKPOINT_DIR") if replay.limits.checkpoint_at else b"",
        _new_folder(b"TMPDIR"),
        *(_quoted([b"export", b"=".join(pair)]) for pair in variables.items()),
        _quoted([b"eval", program.setup]) + b" || exit" if program.setup else b"",
        _quoted([b"trap", _quoted(bash(program.cleanup)), b"EXIT"]) if program.cleanup else b"",
        b" &&\n".join(filter(None, work)),
    ]
    return b"".join(line + b"\n" for line in lines if line)


def _new_folder(variable: bytes) -> bytes:
    return b"%s=$(mktemp -d) && export %s || exit" % (variable, variable)


def _variables(replay: Replay) -> dict[bytes, bytes]:
    """The GPUs are whichever this terminal has."""
    variables = own_variables(replay.job, os.uname().nodename, replay.cpus, gpu_ids="")
    del variables[b"CUDA_VISIBLE_DEVICES"]
    return variables


def _quoted(words: list[bytes]) -> bytes:
    return os.fsencode(shlex.join(map(os.fsdecode, words)))
