"""Fields for what is known only once a task has been placed. Like JOB_ID and HOST_NAME, they are negative."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from jobyard.model.spec import HOST_NAME, JOB_ID, Program
from jobyard.model.templates import Field, Template

FOLDER = -3  # that holds the program's enclosures
CPUS = -4
GPU_IDS = -5  # with spaces between them
# These two change within an allocation, so only variables may have them.
TMPDIR = -6
RESTARTED = -7  # 0 or 1

Facts = Mapping[int, bytes]


def settle(template: Template, facts: Facts) -> Template:
    return tuple(facts.get(piece.value, piece) if isinstance(piece, Field) else piece for piece in template)


def settled(program: Program, facts: Facts) -> Program:
    return replace(
        program,
        argv=tuple(settle(word, facts) for word in program.argv),
        variables=tuple((name, settle(value, facts)) for name, value in program.variables),
        enclosures=tuple((name, settle(content, facts)) for name, content in program.enclosures),
        cwd=settle(program.cwd, facts),
        stdin=program.stdin and settle(program.stdin, facts),
        stdout=program.stdout and settle(program.stdout, facts),
        stderr=program.stderr and settle(program.stderr, facts),
        stream_names=tuple(settle(name, facts) for name in program.stream_names),
    )


def as_recorded(program: Program, job: int, host: str) -> Program:
    """For showing. Its enclosures are gone by then, so their folder is left unnamed."""
    if not program.placed:
        return program
    return settled(program, {JOB_ID: b"%d" % job, HOST_NAME: os.fsencode(host), FOLDER: b"..."})
