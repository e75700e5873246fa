"""The public Python API. The command line uses nothing else."""

from jobyard.client.client import Client, DryRun
from jobyard.client.job import Job, Update
from jobyard.model.errors import JobyardError, Refused, Unreachable

__all__ = ["Client", "DryRun", "Job", "JobyardError", "Refused", "Unreachable", "Update"]
