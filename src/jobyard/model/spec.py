"""What a submission asks for. Every front end translates to these."""

import os
import shlex

from msgspec import Struct

from jobyard.model.codec import Text
from jobyard.model.items import Items, Row
from jobyard.model.templates import Template, fill
from jobyard.model.units import MILLI

DEFAULT_QUEUE = "default"


class Ladder(Struct, frozen=True, array_like=True):
    """A limit that starts at `first` and may double up to `last`."""

    first: float
    last: float


class Policy(Struct, frozen=True, omit_defaults=True):
    """How a step is scheduled and judged: all that the core knows of it, and all that `alter` may change.

    Fields bear the names of their options.
    """

    cpus: int = MILLI  # thousandths
    gpus: int = 0  # thousandths
    mem: Ladder | None = None  # bytes
    time: Ladder | None = None  # seconds
    resource: tuple[tuple[str, int], ...] = ()  # sorted by name
    where: str = ""
    wait_for_hosts: bool = False
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    max_running: int | None = None
    max_failures: int | None = None
    start: float = 0  # seconds since the epoch
    retries: int = 0
    no_rerun: bool = False
    requeue_on: frozenset[str] = frozenset()  # endings: "99", "SIGSEGV", "memory"
    hold_on: frozenset[str] = frozenset()
    checkpoint_at: float | None = None
    grace: float = 10


class Amendment(Struct, frozen=True):
    """New values for some of a policy's fields."""

    fields: tuple[str, ...] = ()
    values: Policy = Policy()


class Program(Struct, frozen=True, omit_defaults=True):
    """What each task of a step runs. Relative paths start at `cwd`, and that at the submitter's directory."""

    argv: tuple[Template, ...]
    line: Template | None = None  # for showing only: the shell line that `argv` runs, if it is one
    variables: tuple[tuple[bytes, Template], ...] = ()  # `--env`, and the values that shell lines refer to
    cwd: Template = ()
    make_cwd: bool = False
    stdin: Template | None = None
    stdout: Template | None = None
    stderr: Template | None = None
    setup: bytes = b""  # these four are bash lines
    pre: bytes = b""
    post: bytes = b""
    cleanup: bytes = b""

    def show(self, values: Row) -> Text:
        """One task's command, as it would be typed."""
        if self.line is not None:
            return Text.of(fill(self.line, values))
        return Text(shlex.join(os.fsdecode(fill(word, values)) for word in self.argv))


def bash(line: bytes) -> list[bytes]:
    """The arguments that run a shell line."""
    return [b"bash", b"--norc", b"-o", b"pipefail", b"-c", b"--", line]


class StepSpec(Struct, frozen=True, omit_defaults=True):
    command: Text  # as typed, placeholders and all
    items: Items
    program: Program
    policy: Policy
    name: str = ""  # empty in a job of one step
    hold: bool = False
    notice: bool = False  # `--notify`: runs in the courier when the other steps have ended, and counts for nothing


class Context(Struct, frozen=True):
    """What tasks inherit from their submitter."""

    cwd: bytes
    env: dict[bytes, bytes]
    umask: int
    limits: dict[str, int]  # soft limits, by their names in the `resource` module; -1 is unlimited
    user: str
    host: str


class JobSpec(Struct, frozen=True):
    name: Text
    context: Context
    steps: tuple[StepSpec, ...]


class Page(Struct, frozen=True, array_like=True):
    """Consecutive rows of a step whose items are `Rows`."""

    step: int  # an index into the job's steps
    first: int  # the position of its first row
    rows: bytes  # an encoded list of rows
    keys: list[bytes] = []  # each row's key, if the step has a key column
