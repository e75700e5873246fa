"""A handle on one job, or on one task of it."""

from collections.abc import Iterator
from typing import Literal, Unpack

from msgspec import Struct

from jobyard.client.link import Link, new_id
from jobyard.formats.options import PolicyOptions
from jobyard.formats.submission import amend
from jobyard.model.codec import Text
from jobyard.model.records import Stream
from jobyard.model.replay import Replay
from jobyard.model.spec import Amendment
from jobyard.model.tasks import State
from jobyard.model.views import AttemptInfo, Explanation, JobStatus, Piece, TaskInfo
from jobyard.wire import requests


class Update(Struct):
    """Output that is new, and how the job stood when it was read."""

    pieces: list[Piece]
    status: JobStatus


class Job:
    def __init__(self, link: Link, id: int, task: str | None = None) -> None:
        self._link = link
        self.id = id
        self.task = task
        self.address = Text(id if task is None else f"{id}.{task}")

    def __repr__(self) -> str:
        return f"<Job {self.address}>"

    def _repr_html_(self) -> str:
        from jobyard.client import notebook

        return notebook.table(self)

    def status(self) -> JobStatus:
        return self._link.ask(requests.Status(self.address), JobStatus)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until it ends or can go no further without the user; True if every task succeeded.

        Raises TimeoutError if that takes longer than `timeout` seconds.
        """
        # The first question starts a server if there is none, and is answered however short the timeout.
        status = None if timeout is None and self._link.connected else self.status()
        if not (status and status.settled):
            if timeout is not None and timeout <= 0:
                raise TimeoutError
            status = self._link.ask(requests.Wait(self.address), JobStatus, timeout=timeout, start=False)
        return status.state == "succeeded"

    def tasks(self, state: State | None = None) -> Iterator[TaskInfo]:
        cursor: requests.Cursor | None = ()
        while cursor is not None:
            page = self._link.ask(requests.Tasks(self.address, state, cursor), requests.TaskPage)
            yield from page.entries
            cursor = page.cursor

    def attempts(self) -> Iterator[AttemptInfo]:
        """The attempts that have ended, in task order."""
        cursor: requests.Cursor | None = ()
        while cursor is not None:
            page = self._link.ask(requests.Attempts(self.address, cursor), requests.AttemptPage)
            yield from page.entries
            cursor = page.cursor

    def logs(self, *, stderr: bool = False, attempt: int | None = None, follow: bool = False) -> Iterator[bytes]:
        """The exact bytes of each task's latest attempt, in task order."""
        for update in self._read(requests.Output(self.address, ("stderr" if stderr else "stdout",), attempt, follow)):
            if update.pieces:
                yield b"".join([piece.data for piece in update.pieces])

    def follow(self, *, keep_order: bool = False, tag: bool = False) -> Iterator[Update]:
        """Output and progress until the job settles: whole tasks as they end, or a single task live."""
        both: tuple[Stream, ...] = ("stdout", "stderr")
        return self._read(requests.Output(self.address, both, follow=True, in_order=keep_order, tags=tag, live=True))

    def why(self) -> Explanation:
        return self._link.ask(requests.Why(self.address), Explanation)

    def recollect(self, attempt: int | None = None) -> Replay:
        """What it takes to run an attempt again: by default the latest, of this task or of the first that failed."""
        return self._link.ask(requests.Recollect(self.address, attempt), Replay)

    def export(self, format: Literal["wfformat", "kickstart"]) -> Iterator[bytes]:
        """The run as WfCommons JSON, or as Kickstart invocation records."""
        from jobyard.formats import export

        if format == "kickstart":
            return export.kickstart(self.status(), self.attempts())
        parents = self._link.ask(requests.Parents(self.address), list[tuple[Text, list[Text]]])
        return export.wfformat(self.status(), self.attempts(), {task: list(each) for task, each in parents})

    # Each of these returns the number of tasks that it affected.

    def cancel(self) -> int:
        return self._steer("cancel")

    def hold(self) -> int:
        """Keep tasks from starting. Those that have started go on."""
        return self._steer("hold")

    def release(self) -> int:
        return self._steer("release")

    def requeue(self) -> int:
        """Stop running tasks and run them again, without using up a retry."""
        return self._steer("requeue")

    def retry(self, **options: Unpack[PolicyOptions]) -> int:
        """Run failed and cancelled tasks again, with fresh budgets. Options change the whole step."""
        return self._steer("retry", amend(options))

    def alter(self, **options: Unpack[PolicyOptions]) -> int:
        """Change needs, limits or pacing for the attempts still to start."""
        return self._steer("alter", amend(options))

    def forget(self) -> None:
        """Erase an ended job with its environment, records and output; or the records and output of one task."""
        self._link.ask(requests.Forget(new_id(), self.address), int)

    def _steer(self, action: requests.Action, amendment: Amendment | None = None) -> int:
        return self._link.ask(requests.Steer(new_id(), action, self.address, amendment or Amendment()), int)

    def _read(self, request: requests.Output) -> Iterator[Update]:
        while True:
            page = self._link.ask(request, requests.OutputPage, start=request.seen is None)
            yield Update(page.pieces, page.status)
            if page.cursor is None:
                return
            request.cursor, request.seen = page.cursor, page.status.counts
