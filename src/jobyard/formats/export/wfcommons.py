"""WfFormat, the JSON in which WfCommons keeps a workflow's graph and one run of it."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from msgspec.json import encode

from jobyard import __version__
from jobyard.formats.export.facts import SUCCESSES, known, moment, readable, timestamp, uname
from jobyard.model.errors import Refused
from jobyard.model.records import Machine
from jobyard.model.views.work import AttemptInfo, FileInfo, JobStatus

SCHEMA_VERSION = "1.6"
_NOT_IN_IDS = re.compile(rb"[^0-9a-zA-Z_.:/-]")


# The format goes through the tasks twice, and looks both ways along each dependency. So that memory stays flat, they
# wait in a temporary database. Names are kept as ids, and lists as JSON.
_SCHEMA = """
CREATE TABLE task (id TEXT UNIQUE, name TEXT);
CREATE TABLE edge (child TEXT, parent TEXT, UNIQUE (child, parent));
CREATE INDEX children ON edge (parent);
CREATE TABLE outcome (task TEXT UNIQUE, succeeded INT, attempt INT, inputs TEXT, outputs TEXT, execution BLOB);
"""
_KEEP_DECIDING = """
INSERT INTO outcome SELECT id, ?2, ?3, ?4, ?5, ?6 FROM task WHERE id = ?1
ON CONFLICT (task) DO UPDATE SET (succeeded, attempt, inputs, outputs, execution) = (?2, ?3, ?4, ?5, ?6)
WHERE (?2, ?3) > (succeeded, attempt)
"""
# Without json(), SQLite may take what a subquery returns for text.
_TASKS = """
SELECT CAST(json_object(
    'name', name, 'id', id,
    'parents', json((SELECT json_group_array(parent) FROM edge WHERE child = id)),
    'children', json((SELECT json_group_array(child) FROM edge WHERE parent = id)),
    'inputFiles', json((SELECT json_group_array(key) FROM json_each(inputs))),
    'outputFiles', json((SELECT json_group_array(key) FROM json_each(outputs)))
) AS BLOB) FROM task LEFT JOIN outcome ON outcome.task = id ORDER BY task.rowid
"""
_FILES = """
SELECT CAST(json_object('id', key, 'sizeInBytes', max(value)) AS BLOB)
FROM (SELECT key, value FROM outcome, json_each(inputs) UNION ALL SELECT key, value FROM outcome, json_each(outputs))
GROUP BY key
"""
_EXECUTIONS = "SELECT execution FROM outcome ORDER BY rowid"
_ELEMENTS_AT_ONCE = 500

Parents = Iterable[tuple[str, str | None]]


class _Run:
    """The format has one entry per task: its success, or else its last attempt."""

    def __init__(self, database: sqlite3.Connection, attempts: Iterable[AttemptInfo], parents: Parents) -> None:
        self.machines: dict[str, Machine] = {}
        self.began, self.ended = float("inf"), 0.0
        database.executescript(_SCHEMA)
        for task, parent in parents:
            if parent is None:
                database.execute("INSERT INTO task VALUES (?, ?)", (_id(task), readable(task)))
            else:
                database.execute("INSERT OR IGNORE INTO edge VALUES (?, ?)", (_id(task), _id(parent)))
        self.has_tasks = bool(database.total_changes)
        for attempt in attempts:
            rank, files = (attempt.cause in SUCCESSES, attempt.attempt), map(_sizes, (attempt.inputs, attempt.outputs))
            database.execute(_KEEP_DECIDING, (_id(attempt.task), *rank, *files, encode(_execution(attempt))))
            self._note(attempt)

    def _note(self, attempt: AttemptInfo) -> None:
        if attempt.host:
            self.machines[attempt.host] = attempt.machine
        if attempt.started_at:
            self.began = min(self.began, attempt.started_at)
            self.ended = max(self.ended, attempt.started_at + attempt.wall_seconds)


def wfformat(status: JobStatus, attempts: Iterable[AttemptInfo], parents: Parents) -> Iterator[bytes]:
    """`parents` has every task with None, and with each task of the job that it waited for."""
    with closing(sqlite3.connect("")) as database:
        try:
            yield from _document(status, _Run(database, attempts, parents), database)
        except sqlite3.OperationalError as error:
            raise Refused(f"The export needs room on disk: {error}.", "Set TMPDIR to a folder that has it.") from None


def _document(status: JobStatus, run: _Run, database: sqlite3.Connection) -> Iterator[bytes]:
    def array(query: str) -> Iterator[bytes]:
        return _array(element for (element,) in database.execute(query))

    if not run.has_tasks:
        raise Refused(f"Job {status.id} has no tasks, and WfFormat needs at least one.", "Export another job.")
    yield b"{" + _members(_heading(status)) + b',\n"workflow":{"specification":{"tasks":'
    yield from array(_TASKS)
    yield b',"files":'
    yield from array(_FILES)
    yield b"}"
    if database.execute(_EXECUTIONS).fetchone():
        yield b',\n"execution":{' + _members(_span(run, status)) + b',"tasks":'
        yield from array(_EXECUTIONS)
        if run.machines:
            yield b',"machines":'
            yield from _array(encode(_machine(*host)) for host in run.machines.items())
        yield b"}"
    yield b"}}\n"


def _heading(status: JobStatus) -> dict[str, object]:
    return {
        "name": readable(status.name),
        "description": f"Jobyard job {status.id}, {status.state}",
        "createdAt": timestamp(moment(status.ended_at or status.submitted_at)),
        "schemaVersion": SCHEMA_VERSION,
        "runtimeSystem": {"name": "Jobyard", "version": __version__},
    }


def _span(run: _Run, status: JobStatus) -> dict[str, object]:
    began, ended = (run.began, run.ended) if run.ended else (status.submitted_at, status.submitted_at)
    return {"makespanInSeconds": round(ended - began, 6), "executedAt": timestamp(moment(began))}


def _execution(attempt: AttemptInfo) -> dict[str, object]:
    program, *rest = [
        readable(word) or "''" for word in attempt.argv or [attempt.command]
    ]  # the schema has no empty words
    return known(
        {
            "id": _id(attempt.task),
            "runtimeInSeconds": round(attempt.wall_seconds, 6),
            "executedAt": timestamp(moment(attempt.started_at)) if attempt.started_at else None,
            "command": {"program": program, "arguments": rest},
            "coreCount": max(1, attempt.cpus),
            "avgCPU": round(100 * attempt.cpu_seconds / attempt.wall_seconds, 3) if attempt.wall_seconds else None,
            "memoryInBytes": attempt.peak_memory_bytes or None,
            "machines": [readable(attempt.host)] if attempt.host else None,
            "cause": attempt.cause,  # not in the schema, which allows more fields and cannot say that a task failed
        }
    )


def _machine(host: str, machine: Machine) -> dict[str, object]:
    cpu: dict[str, object] = {"coreCount": machine.cpu_count or None, "speedInMHz": round(machine.cpu_mhz) or None}
    memory = machine.mem_bytes or None
    return known({"nodeName": readable(host), **uname(machine)._asdict(), "memoryInBytes": memory, "cpu": known(cpu)})


def _id(name: str) -> str:
    """Ids have few characters to choose from. Any other byte becomes `#` and its number, so no two names merge."""
    return _NOT_IN_IDS.sub(lambda found: b"#%02X" % found[0][0], os.fsencode(name)).decode()


def _sizes(files: list[FileInfo]) -> str:
    return encode({_id(file.path): file.bytes for file in files}).decode()


def _members(fields: dict[str, object]) -> bytes:
    return encode(fields)[1:-1]


def _array(elements: Iterator[bytes]) -> Iterator[bytes]:
    yield b"["
    separator = b"\n"
    while some := list(islice(elements, _ELEMENTS_AT_ONCE)):
        yield separator + b",\n".join(some)
        separator = b",\n"
    yield b"\n]"
