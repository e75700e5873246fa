"""One workflow file, and where each of its logical files lies.

Relative paths start where the job is submitted. A sub-workflow shares with the workflow around it only the files that
its job there uses.
"""

import os
import re
from typing import NamedTuple

from jobyard.formats.given import excerpt
from jobyard.formats.pegasus.catalogs import Catalogs
from jobyard.formats.pegasus.discovery import Library
from jobyard.formats.pegasus.entries import Entry, Remarks
from jobyard.formats.pegasus.jobs import Job, Use
from jobyard.model.errors import Refused
from jobyard.model.spec import Declared

OUTPUT_FOLDER = "output"
SCRATCH_FOLDER = "scratch"
_KEYS = (
    *("pegasus", "name", "version", "jobs", "jobDependencies", "profiles", "hooks", "metadata"),
    *("transformationCatalog", "replicaCatalog", "siteCatalog"),
)


class Caller(NamedTuple):
    """The job that a sub-workflow stands for."""

    workflow: "Workflow"
    job: Job


class Workflow:
    def __init__(self, path: str, library: Library, remarks: Remarks, caller: Caller | None = None) -> None:
        self.entry = _checked(library.document(path, "a workflow"))
        self._folder = os.path.dirname(os.path.abspath(path))
        self._remarks = remarks
        self._caller = caller
        self.jobs = _read_jobs(self.entry)
        self._outputs = _outputs(self.jobs)
        self.lineage: tuple[str, ...] = ()  # the ids of the jobs that it is nested in
        self.holders: tuple[Entry, ...] = (self.entry,)  # of the profiles that all its jobs have, the weakest first
        self.catalogs: Catalogs
        if caller:
            outer, job = caller
            self.lineage, self.holders = (*outer.lineage, job.id), (*outer.holders, self.entry)
            self.catalogs = library.catalogs(self.entry, self._folder, outer._planning_files(job), outer.catalogs)
            self._refuse_missing_outputs(job)
        else:
            self.catalogs = library.catalogs(self.entry, self._folder, [], None)

    def step_name(self, job: Job) -> str:
        return ".".join([*self.lineage, re.sub(r"[^A-Za-z0-9_-]", "_", f"{job.entry.text('name')}_{job.id}")])

    def inputs(self, job: Job) -> dict[str, Declared]:
        return {
            name: declared(self._place(name), name)
            for name, use in job.files("input").items()
            if not (use.optional and self._is_absent(name))
        }

    def output(self, name: str) -> Declared:
        return declared(self._place(name), name, temp=not self._owner(name)._outputs[name].stage_out)

    def sub_workflow_file(self, job: Job) -> str:
        name = job.entry.text("file")
        if not (path := self._planning_file(name, job.entry.origin_of("file"))):
            cure = "Put it beside this file, or give its path in the replica catalog."
            raise job.entry.refused("file", f"the sub-workflow {excerpt(name)} is not found", cure)
        return path

    def _owner(self, name: str) -> "Workflow":
        """The outermost workflow in which the name means this same file."""
        if self._caller and (use := self._caller.job.uses.get(name)):
            outer = self._caller.workflow._owner(name)
            if use.kind == "output" or (name not in self._outputs and name in outer._outputs):
                return outer
        return self

    def _place(self, name: str) -> str:
        owner = self._owner(name)
        if use := owner._outputs.get(name):
            return os.path.join(OUTPUT_FOLDER if use.stage_out else SCRATCH_FOLDER, *owner.lineage, name)
        if (replica := self.catalogs.replica(name)) and "checksum" in replica[0].entry:
            self._remarks.add(replica[0].entry.origin_of("checksum"), "the catalog's checksums are not compared")
        return self.catalogs.location(name) or self._unlisted(name)

    def _unlisted(self, name: str) -> str:
        places = [os.path.join(self._folder, name), os.path.join(self._folder, "input", name)]
        if self._caller:
            places.append(self._caller.workflow._unlisted(name))
        return next(filter(os.path.exists, places), places[0])

    def _is_absent(self, name: str) -> bool:
        place = self._place(name)
        return os.path.isabs(place) and not os.path.exists(place)

    def _planning_files(self, job: Job) -> list[str]:
        """Those that may be a sub-workflow's catalogs, or name them."""
        found = []
        for name, use in job.files("input").items():
            if use.for_planning or name.endswith(".properties"):
                if path := self._planning_file(name, use.origin):
                    found.append(path)
                else:
                    self._remarks.add(use.origin, f"{excerpt(name)} is not found, so planning goes without it")
        return found

    def _planning_file(self, name: str, origin: str) -> str | None:
        """Catalogs hold absolute paths, which go stale when a workflow is moved, so the folder is tried as well."""
        if name in self._owner(name)._outputs:
            raise Refused(
                f"{origin}: a job writes {excerpt(name)}, but a sub-workflow is planned before anything runs.",
                "Run that job first, then remove it from the workflow.",
            )
        return next(filter(os.path.isfile, [self.catalogs.location(name) or "", self._unlisted(name)]), None)

    def _refuse_missing_outputs(self, caller: Job) -> None:
        for name, use in caller.files("output").items():
            if name not in self._outputs:
                problem = f"no job of the sub-workflow {caller.id} writes {excerpt(name)}"
                raise Refused(f"{use.origin}: {problem}.", "Name it as an output of one of them, or remove it here.")


def declared(place: str, name: str, temp: bool = False) -> Declared:
    return Declared((os.fsencode(place),), (os.fsencode(name),), temp)


def _checked(workflow: Entry) -> Entry:
    if (version := workflow.text("pegasus")).partition(".")[0] != "5":
        raise workflow.refused(
            "pegasus", f"this is version {excerpt(version)} of the format", "Write it for Pegasus 5."
        )
    if not workflow.nodes("jobs"):
        raise workflow.refused("jobs", "there are no jobs", "Name the workflow's own file, not one of its catalogs.")
    workflow.allow(_KEYS)
    return workflow


def _read_jobs(workflow: Entry) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for job in map(Job, workflow.entries("jobs", "a job")):
        if (first := jobs.setdefault(job.id, job)) is not job:
            raise job.entry.refused("id", f"the job at {first.entry.origin} has the id {job.id} too", "Change one.")
    return jobs


def _outputs(jobs: dict[str, Job]) -> dict[str, Use]:
    outputs: dict[str, Use] = {}
    for job in jobs.values():
        for name, use in job.files("output").items():
            if (first := outputs.setdefault(name, use)) is not use:
                problem = f"{excerpt(name)} is also the output of another job, at {first.origin}"
                raise Refused(f"{use.origin}: {problem}.", "Give each output its own name.")
    return outputs
