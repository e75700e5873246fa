"""WfFormat, the JSON in which WfCommons keeps a workflow's graph and one run of it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.json import encode

from jobyard import __version__
from jobyard.formats.export.facts import SUCCESSES, known, moment, readable, timestamp, uname
from jobyard.model.errors import Refused
from jobyard.model.records import Machine
from jobyard.model.views import AttemptInfo, FileInfo, JobStatus

SCHEMA_VERSION = "1.6"
_NOT_IN_IDS = re.compile(rb"[^0-9a-zA-Z_.:/-]")


class _Outcome(NamedTuple):
    """The little that is kept of a task's deciding attempt, since a job may have very many."""

    rank: tuple[bool, int]
    inputs: list[FileInfo]
    outputs: list[FileInfo]
    execution: bytes


class _Run:
    """The format has one entry per task: its success, or else its last attempt."""

    def __init__(self, attempts: Iterable[AttemptInfo]) -> None:
        self.outcomes: dict[str, _Outcome] = {}
        self.machines: dict[str, Machine] = {}
        self.began, self.ended = float("inf"), 0.0
        for attempt in attempts:
            self._add(attempt)

    def _add(self, attempt: AttemptInfo) -> None:
        if attempt.host:
            self.machines[attempt.host] = attempt.machine
        if attempt.started_at:
            self.began = min(self.began, attempt.started_at)
            self.ended = max(self.ended, attempt.started_at + attempt.wall_seconds)
        rank = (attempt.cause in SUCCESSES, attempt.attempt)
        if attempt.task not in self.outcomes or rank > self.outcomes[attempt.task].rank:
            self.outcomes[attempt.task] = _Outcome(rank, attempt.inputs, attempt.outputs, encode(_execution(attempt)))


def wfformat(status: JobStatus, attempts: Iterable[AttemptInfo], parents: Mapping[str, list[str]]) -> Iterator[bytes]:
    """`parents` lists every task, with the tasks that it waited for."""
    if not parents:
        raise Refused(f"Job {status.id} has no tasks, and WfFormat needs at least one.", "Export another job.")
    run = _Run(attempt for attempt in attempts if attempt.task in parents)
    yield b"{" + _members(_heading(status)) + b',\n"workflow":{"specification":{"tasks":'
    yield from _array(map(encode, _tasks(run, parents)))
    yield b',"files":'
    yield from _array(map(encode, _files(run)))
    yield b"}"
    if run.outcomes:
        yield b',\n"execution":{' + _members(_span(run, status)) + b',"tasks":'
        yield from _array(outcome.execution for outcome in run.outcomes.values())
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


def _tasks(run: _Run, parents: Mapping[str, list[str]]) -> Iterator[dict[str, object]]:
    children: dict[str, list[str]] = {task: [] for task in parents}
    for task, waited_for in parents.items():
        for parent in waited_for:
            children.setdefault(parent, []).append(task)
    for task, waited_for in parents.items():
        outcome = run.outcomes.get(task)
        yield {
            "name": readable(task),
            "id": _id(task),
            "parents": _ids(parent for parent in waited_for if parent in parents),  # the rest are of other jobs
            "children": _ids(children[task]),
            "inputFiles": _ids(file.path for file in outcome.inputs) if outcome else [],
            "outputFiles": _ids(file.path for file in outcome.outputs) if outcome else [],
        }


def _files(run: _Run) -> Iterator[dict[str, object]]:
    sizes = {file.path: file.bytes for outcome in run.outcomes.values() for file in outcome.inputs + outcome.outputs}
    return ({"id": _id(path), "sizeInBytes": size} for path, size in sizes.items())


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


def _ids(names: Iterable[str]) -> list[str]:
    return [_id(name) for name in dict.fromkeys(names)]


def _members(fields: dict[str, object]) -> bytes:
    return encode(fields)[1:-1]


def _array(elements: Iterable[bytes]) -> Iterator[bytes]:
    yield b"["
    for position, element in enumerate(elements):
        yield (b",\n" if position else b"\n") + element
    yield b"\n]"
