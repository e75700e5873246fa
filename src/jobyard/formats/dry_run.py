"""What would keep tasks from starting, as far as this host can tell."""

import os
import shutil
from collections.abc import Iterator
from functools import cache
from itertools import islice

from jobyard.formats.given import excerpt
from jobyard.formats.source import Source
from jobyard.model.items import TASK, Row
from jobyard.model.spec import Context, Program
from jobyard.model.templates import fill
from jobyard.model.units import counted

_TASKS_CHECKED = 2000


def step_remarks(program: Program, source: Source, context: Context) -> list[str]:
    """One remark for each kind of trouble, with its first example."""
    count = source.items.count
    if not count:
        return ["The input is empty, so there are no tasks."]
    inspector = _Inspector(program, context)
    examples: dict[str, list[tuple[bytes, bytes]]] = {}
    for values in islice(source.tasks(), _TASKS_CHECKED):
        for trouble, subject in inspector.troubles(values):
            examples.setdefault(trouble, []).append((values[TASK], subject))
    checked = counted(count, "task") if count <= _TASKS_CHECKED else f"the first {_TASKS_CHECKED:,} tasks"
    remarks = []
    for trouble, found in examples.items():
        task, subject = found[0]
        extent = f" (task {excerpt(task)}; {len(found):,} of {checked})" if count > 1 else ""
        remarks.append(f"{trouble.format(excerpt(subject))}{extent}.")
    return remarks


class _Inspector:
    def __init__(self, program: Program, context: Context) -> None:
        self._program = program
        self._context = context
        self._is_runnable = cache(_is_runnable)

    def troubles(self, values: Row) -> Iterator[tuple[str, bytes]]:
        program = self._program
        cwd = fill(program.cwd, values)
        directory = os.path.join(self._context.cwd, cwd)
        if not program.make_cwd and not os.path.isdir(directory):
            yield "--cwd {} is not a directory; --make-cwd would make it", cwd
            return
        if program.stdin:
            stdin = fill(program.stdin, values)
            if not os.path.exists(os.path.normpath(os.path.join(directory, stdin))):
                yield "--stdin {} does not exist", stdin
        if not program.setup:  # which may well change PATH
            name = fill(program.argv[0], values)
            variable = dict(program.variables).get(b"PATH")
            path = (
                self._context.env.get(b"PATH", os.fsencode(os.defpath)) if variable is None else fill(variable, values)
            )
            if not self._is_runnable(name, path, directory):
                where = "or is not executable" if b"/" in name else "on the task's PATH"
                yield f"The program {{}} is not found {where}", name


def _is_runnable(name: bytes, path: bytes, directory: bytes) -> bool:
    folders = [b""] if b"/" in name else path.split(b":")
    return any(shutil.which(os.path.normpath(os.path.join(directory, folder, name))) for folder in folders)
