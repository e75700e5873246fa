"""The public Python API. The command line uses nothing else."""

from importlib import import_module

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from jobyard.client.calls.executor import Executor as Executor
    from jobyard.client.calls.executor import register_joblib as register_joblib
    from jobyard.client.calls.outcomes import Broken as Broken
    from jobyard.client.calls.outcomes import CallFailed as CallFailed
    from jobyard.client.client import Client as Client
    from jobyard.client.job import Job as Job
    from jobyard.client.job import Update as Update
    from jobyard.client.prepared import PlannedTask as PlannedTask
    from jobyard.client.prepared import Prepared as Prepared
    from jobyard.model.errors import JobyardError as JobyardError
    from jobyard.model.errors import Refused as Refused
    from jobyard.model.errors import Unreachable as Unreachable

_MODULES = {
    "jobyard.client.calls.executor": ("Executor", "register_joblib"),
    "jobyard.client.calls.outcomes": ("Broken", "CallFailed"),
    "jobyard.client.client": ("Client",),
    "jobyard.client.job": ("Job", "Update"),
    "jobyard.client.prepared": ("PlannedTask", "Prepared"),
    "jobyard.model.errors": ("JobyardError", "Refused", "Unreachable"),
}


def __getattr__(name: str) -> object:
    """Each is loaded on first use, so that no program pays for a part that it does without."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
