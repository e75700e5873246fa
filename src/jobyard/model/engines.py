"""How a pool's workers are asked of its engine. The core stores this, and never reads it."""

from typing import Literal

from msgspec import Struct

from jobyard.model.codec import Text

EngineKind = Literal["slurm", "gridengine", "ssh", "command"]
DEFAULT_TIMEOUT = 30


class EngineSettings(Struct, frozen=True, omit_defaults=True):
    kind: EngineKind
    arguments: tuple[Text, ...] = ()  # for sbatch, qsub or ssh
    setup: Text | None = None  # a bash line that runs before the worker
    worker_command: Text | None = None  # a bash line in place of `jobyard worker`
    submit: Text | None = None  # the three lines of a `command` pool
    list: Text | None = None
    cancel: Text | None = None
    timeout: float = DEFAULT_TIMEOUT  # of each of the engine's commands
    env: dict[bytes, bytes] = {}  # as of `pool add`, since the server may have been started from any shell
    cwd: bytes = b"/"

    @property
    def on_a_cluster(self) -> bool:
        """Its workers see the home, and the server's host may well be a login node."""
        return self.kind != "ssh"
