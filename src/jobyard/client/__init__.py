"""The public Python API. The command line uses nothing else."""

from jobyard.client.client import Client
from jobyard.client.job import Job, Update
from jobyard.client.prepared import PlannedTask, Prepared
from jobyard.model.errors import JobyardError, Refused, Unreachable

__all__ = ["Client", "Job", "JobyardError", "PlannedTask", "Prepared", "Refused", "Unreachable", "Update"]
