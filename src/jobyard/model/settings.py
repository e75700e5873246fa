"""Settings as users write them, in `config.toml` or as options. Keys bear the names of their options."""

from msgspec import Struct


class ServerSettings(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    listen: str = "none"  # HOST:PORT, for workers on other hosts
    local_worker: bool = True
    lease: str = "5m"


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    """What is left out is detected."""

    name: str | None = None
    cpus: float | None = None
    mem: str | None = None
    gpu_ids: str | None = None  # separated by commas
    resource: dict[str, int] = {}
    label: dict[str, str] = {}
    prolog: str = ""
    scratch: str | None = None  # the folder under which tasks get their TMPDIR
    join: str | None = None  # the path of an invitation


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    server: ServerSettings = ServerSettings()
    worker: WorkerSettings = WorkerSettings()  # of the local worker
