"""A workflow's jobs, and the files that each one uses."""

import os
import re

from msgspec import Struct

from jobyard.formats.given import excerpt
from jobyard.formats.pegasus.entries import Entry

STREAMS = {"stdin": "input", "stdout": "output", "stderr": "output"}
_JOB_KEYS = (
    *("type", "id", "name", "namespace", "version", "file", "nodeLabel"),
    *("arguments", *STREAMS, "uses", "profiles", "hooks", "metadata"),
)
_USE_KEYS = (
    *("lfn", "type", "stageOut", "registerReplica", "optional", "forPlanning"),
    *("bypass", "executable", "size", "namespace", "version", "metadata"),
)


class Use(Struct, frozen=True):
    origin: str
    kind: str  # input, output or checkpoint
    stage_out: bool = True
    optional: bool = False
    for_planning: bool = False


class Job:
    def __init__(self, entry: Entry) -> None:
        entry.allow(_JOB_KEYS)
        self.entry = entry
        self.id = entry.text("id")
        if not re.fullmatch(r"[A-Za-z0-9_-]+", self.id):
            raise entry.refused("id", f"{excerpt(self.id)} cannot be an id", "Use letters, digits, _ and -.")
        self.is_workflow = _is_workflow(entry)
        self.uses = _read_uses(entry)
        self.streams = {stream: file_name(entry, stream) for stream in STREAMS if stream in entry}
        for stream, name in self.streams.items():
            self.uses.setdefault(name, Use(entry.origin_of(stream), STREAMS[stream]))

    def files(self, kind: str) -> dict[str, Use]:
        return {name: use for name, use in self.uses.items() if use.kind == kind}


def file_name(entry: Entry, key: str) -> str:
    """A logical file name, which is also the file's path in a sandbox."""
    name = os.path.normpath(entry.text(key))
    if name.partition("/")[0] in ("", ".", ".."):
        problem = f"{key} {excerpt(entry.text(key))} is not a file within the job's own folder"
        raise entry.refused(key, problem, "Give a relative name. The replica catalog says where an input lies.")
    return name


def _is_workflow(job: Entry) -> bool:
    kind = job.text("type", "job")
    if kind.lower() not in ("job", "pegasusworkflow"):
        cure = "Use the type job, or pegasusWorkflow with a workflow in YAML."
        raise job.refused("type", f"a job of type {excerpt(kind)} cannot be run", cure)
    return kind.lower() != "job"


def _read_uses(job: Entry) -> dict[str, Use]:
    uses: dict[str, Use] = {}
    for entry in job.entries("uses", "a used file"):
        entry.allow(_USE_KEYS)
        name, kind = file_name(entry, "lfn"), entry.text("type").lower()
        use = Use(entry.origin, kind, entry.flag("stageOut", True), entry.flag("optional"), entry.flag("forPlanning"))
        if kind == "inout" or uses.get(name, use).kind != kind:
            raise entry.refused("type", f"{excerpt(name)} is both read and written", "Give the output its own name.")
        if kind not in ("input", "output", "checkpoint", "none"):
            raise entry.refused("type", f"a file has no type {excerpt(kind)}", "Use input, output or checkpoint.")
        if kind == "output" and use.optional:
            cure = "Have the program always write it, and remove `optional`."
            raise entry.refused("optional", f"the output {excerpt(name)} cannot be optional", cure)
        uses[name] = use
    return uses
