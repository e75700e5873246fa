"""What is passed on of the environment of `pool add`, which may itself have run inside a scheduler's job."""

import re
from collections.abc import Mapping

from jobyard.model.environments import describing_host

# These say where the scheduler is, and whom to charge.
_OF_THE_SITE = re.compile(
    rb"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT)|SBATCH_(ACCOUNT|PARTITION|QOS|RESERVATION|CONSTRAINT|WCKEY)"
    rb"|SGE_(ROOT|CELL|CLUSTER_NAME|ARCH|QMASTER_PORT|EXECD_PORT)|PBS_(DEFAULT|SERVER|CONF_FILE|EXEC|HOME)"
    rb"|LSB_DEFAULT\w+"
)
# These would filter a listing, or a cancellation; or they belong to one shell or one task.
_OF_THE_MOMENT = re.compile(rb"(SQUEUE|SCANCEL|JOBYARD)_\w+|_|PWD|OLDPWD|SHLVL|SHELLOPTS|BASHOPTS|UID|EUID|PPID")


def for_workers(env: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    dropped = describing_host(env)
    return {name: value for name, value in env.items() if name not in dropped and not _OF_THE_MOMENT.fullmatch(name)}


def for_commands(env: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    return for_workers(env) | {name: value for name, value in env.items() if _OF_THE_SITE.fullmatch(name)}
