"""A task's environment, as the C array that it is started with. From task to task only a few entries change."""

import os

from jobyard.launch import inheritance, libc
from jobyard.launch.assignment import Assignment, Terms
from jobyard.launch.inheritance import Environment
from jobyard.launch.scratch import Scratch
from jobyard.model import placed
from jobyard.model.items import ITEM, TASK, Row
from jobyard.model.templates import Field, fill, has_fields

_DEFAULT_SEARCH = os.fsencode(os.defpath)
_OF_THE_BLOCK = {Field(placed.TMPDIR), Field(placed.RESTARTED)}


class Block:
    def __init__(self, env: Environment) -> None:
        self.envp = libc.strings([b"=".join(pair) for pair in env.items()])
        self.search = env.get(b"PATH", _DEFAULT_SEARCH)


class Variables:
    def __init__(self, assignment: Assignment, scratch: Scratch) -> None:
        variables = assignment.program.variables
        self._scratch = scratch
        self._late = {name: value for name, value in variables if not _OF_THE_BLOCK.isdisjoint(value)}
        self._varying = [(name, value) for name, value in variables if has_fields(value) and name not in self._late]
        self._varying_search = dict(self._varying).get(b"PATH")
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
        own = [
            b"JOBYARD_TASK=" + values[TASK],
            b"JOBYARD_ITEM=" + values[ITEM],
            b"JOBYARD_PROGRESS=" + self._scratch.progress_file(position),
            b"PWD=" + directory,
        ]
        if extra or self._varying:
            named = _parsed(own) | extra | {name: fill(template, values) for name, template in self._varying}
            own = [b"=".join(pair) for pair in named.items()]
        if self._scratch.empty_tmp() or self._block is None:
            facts = {placed.TMPDIR: self._scratch.tmp, placed.RESTARTED: self._of_batch.get(b"JOBYARD_RESTARTED", b"0")}
            late = {name: fill(placed.settle(value, facts), values) for name, value in self._late.items()}
            self._block = Block(_parsed(own) | {b"TMPDIR": self._scratch.tmp} | self.shared | late | self._of_batch)
        block = self._block
        block.envp[: len(own)] = own  # type: ignore[assignment]
        if self._varying_search:
            block.search = self.search(values)
        return block

    def search(self, values: Row) -> bytes:
        """A task's PATH."""
        return fill(self._varying_search, values) if self._varying_search else self.shared.get(b"PATH", _DEFAULT_SEARCH)


def _parsed(entries: list[bytes]) -> Environment:
    return dict(entry.split(b"=", 1) for entry in entries)
