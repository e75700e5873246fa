"""A task's environment, as the C array that it is started with. From task to task only a few entries change."""

import os

from jobyard.launch import inheritance, libc
from jobyard.launch.assignment import Assignment, Terms
from jobyard.launch.inheritance import Environment
from jobyard.launch.scratch import Scratch
from jobyard.model.items import ITEM, TASK, Row
from jobyard.model.templates import fill, has_fields


class Block:
    def __init__(self, env: Environment) -> None:
        self.envp = libc.strings([b"=".join(pair) for pair in env.items()])
        self.search = env.get(b"PATH", os.fsencode(os.defpath))


class Variables:
    def __init__(self, assignment: Assignment, scratch: Scratch) -> None:
        variables = assignment.program.variables
        self._scratch = scratch
        self._varying = [(name, value) for name, value in variables if has_fields(value)]
        self.shared = inheritance.environment(assignment.context, os.environb) | assignment.variables
        self.shared.pop(b"TMPDIR", None)
        self.shared |= {name: fill(value, []) for name, value in variables if not has_fields(value)}
        self._of_batch: Environment = {}
        self._block: Block | None = None  # its first entries are each task's own

    def begin(self, terms: Terms) -> None:
        self._block, self._of_batch = None, {b"JOBYARD_ATTEMPT": b"%d" % terms.number}
        if terms.resumed:
            self._of_batch[b"JOBYARD_RESTARTED"] = b"1"

    def of_task(self, position: int, values: Row, directory: bytes, extra: Environment) -> Block:
        """Good until the next call. Within a batch, `extra` has the same names each time."""
        own = {
            b"JOBYARD_TASK": values[TASK],
            b"JOBYARD_ITEM": values[ITEM],
            b"JOBYARD_PROGRESS": self._scratch.progress_file(position),
            b"PWD": directory,
            **extra,
        }
        for name, template in self._varying:
            own[name] = fill(template, values)
        if self._scratch.empty_tmp() or self._block is None:
            self._block = Block(own | {b"TMPDIR": self._scratch.tmp} | self.shared | self._of_batch | own)
        block = self._block
        for at, pair in enumerate(own.items()):
            block.envp[at] = b"=".join(pair)
        block.search = own.get(b"PATH", block.search)
        return block
