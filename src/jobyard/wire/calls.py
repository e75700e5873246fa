"""What an executor asks about its job of calls. Each is safe to repeat."""

from msgspec import Raw, Struct

from jobyard.model.ranges import Ranges
from jobyard.model.records import Record
from jobyard.model.spec import JobSpec
from jobyard.wire.requests import Command, Request


class BeginCalls(Command):
    """Submits a job whose one step is open, and has no tasks yet."""

    spec: JobSpec


class AboutCalls(Request):
    job: int


class AddCalls(AboutCalls):
    first: int
    rows: Raw


class WriteBlobs(AboutCalls):
    blocks: list[tuple[bytes, int, bytes]]  # each with its blob's key, and its offset in that


class SealCalls(AboutCalls):
    pass


class WithdrawCalls(AboutCalls):
    """Cancels those that have not started. Answered with those of them that are cancelled."""

    tasks: Ranges


class StartedCalls(AboutCalls):
    """Answered with those that are running."""


class CollectCalls(AboutCalls):
    """Answered once more tasks have ended than the client knows of, or after a while."""

    cursor: int
    ended: int
    oldest: int  # the position below which the client needs to hear of none


class Dropped(Struct):
    """Tasks that ended, though no attempt decided them."""

    tasks: Ranges
    note: str


class Harvest(Struct):
    records: list[Record]  # each decided its task
    dropped: list[Dropped]
    cursor: int
    ended: int
    open: bool
    finished: bool = False  # there is nothing more to hear


class FetchResults(AboutCalls):
    """Those that were too large for their records."""

    tasks: Ranges
    cursor: tuple[int, int, int] = (0, 0, -1)


class ResultPage(Struct):
    pieces: list[tuple[int, bytes]]  # each with its task's position
    cursor: tuple[int, int, int] | None


class DiscardCalls(AboutCalls):
    blobs: list[bytes] | None  # None for all
    results: Ranges
