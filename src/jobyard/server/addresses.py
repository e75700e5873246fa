"""From `7`, `7.S031` or `last` to the tasks that it means."""

import os

from msgspec import Struct

from jobyard.core.events import Selection
from jobyard.model.codec import Text
from jobyard.model.errors import Refused
from jobyard.model.items import TASK
from jobyard.model.ranges import Ranges
from jobyard.model.stored import JobState, Step
from jobyard.store.store import Store

NOTICE = "notify"  # `7.notify` is the job's latest notice


class Part(Struct):
    """The tasks of one step from `start` up to `stop`."""

    step: Step
    start: int
    stop: int


class Target(Struct):
    job: JobState
    name: Text
    parts: list[Part]
    whole: bool

    @property
    def id(self) -> int:
        return self.job.job.id

    @property
    def size(self) -> int:
        return sum(part.stop - part.start for part in self.parts)

    def selection(self) -> Selection:
        """A whole job includes its notices."""
        parts = [whole_step(step) for step in self.job.steps] if self.whole else self.parts
        return {part.step.id: Ranges.between(part.start, part.stop) for part in parts}


def whole_step(step: Step) -> Part:
    return Part(step, 0, sum(step.counts.values()))


def resolve(store: Store, address: str) -> Target:
    job_part, dot, task = address.partition(".")
    if job_part == "last":
        id = store.reader.newest_job()
    elif job_part.isascii() and job_part.isdigit() and len(job_part) < 19:
        id = int(job_part)
    else:
        raise Refused(f"`{address}` is not a job.", "Give a job's id (7), a task (7.3), or `last`.")
    if id is None or (name := store.reader.job_name(id)) is None:
        raise Refused(
            f"There is no job {job_part}." if id is not None else "There is no job yet.",
            "`jobyard status` lists the jobs.",
        )
    job = store.reader.job_state(id)
    work = [step for step in job.steps if not step.notice]
    if not dot:
        return Target(job, name, [whole_step(step) for step in work], whole=True)
    for step in work:
        if (position := store.reader.position(step.id, os.fsencode(task))) is not None:
            return Target(job, name, [Part(step, position, position + 1)], whole=False)
    for notices in (whole_step(step) for step in job.steps if step.notice):
        if task == NOTICE and notices.stop:
            return Target(job, name, [Part(notices.step, notices.stop - 1, notices.stop)], whole=False)
    raise Refused(f"Job {id} has no task `{task}`.", f"`jobyard tasks {id}` lists its tasks.")


def task_name(store: Store, step: int, position: int) -> Text:
    notice = store.reader.spec(step).spec.notice
    return Text(NOTICE) if notice else Text.of(store.reader.values(step, position)[TASK])
