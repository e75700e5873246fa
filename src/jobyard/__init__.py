"""Jobyard runs many commands on a laptop, a few machines or a cluster, and knows why each one failed."""

from importlib import import_module

TYPE_CHECKING = False  # `typing` is slow to import, and every process passes through here
if TYPE_CHECKING:
    from jobyard.client import (
        Broken,
        CallFailed,
        Client,
        Executor,
        Job,
        JobyardError,
        Refused,
        Unreachable,
        register_joblib,
    )

__all__ = [
    "Broken",
    "CallFailed",
    "Client",
    "Executor",
    "Job",
    "JobyardError",
    "Refused",
    "Unreachable",
    "register_joblib",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """Load the client on first use, so that servers and launchers never pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'jobyard' has no attribute {name!r}")
    return getattr(import_module("jobyard.client"), name)
