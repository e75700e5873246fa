"""Which variables describe a host, or a job of its scheduler, and so must not travel to another."""

from collections.abc import Mapping

_OF_THE_HOST = {b"HOSTNAME", b"HOST", b"XDG_RUNTIME_DIR", b"CUDA_VISIBLE_DEVICES", b"TMPDIR"}
_SCHEDULER_PREFIXES = (b"SLURM_", b"SLURMD_", b"SBATCH_", b"SALLOC_", b"SRUN_", b"SGE_", b"PBS_", b"LSB_", b"_CONDOR_")
# Names so plain that they are Grid Engine's only inside one of its jobs.
_GRID_ENGINE = {
    *b"JOB_ID JOB_NAME JOB_SCRIPT REQNAME REQUEST RESTARTED ENVIRONMENT".split(),
    *b"NSLOTS NHOSTS NQUEUES QUEUE PE PE_HOSTFILE TMP".split(),
}


def describing_host(env: Mapping[bytes, bytes]) -> set[bytes]:
    named = _OF_THE_HOST | _GRID_ENGINE if b"SGE_JOB_SPOOL_DIR" in env else _OF_THE_HOST
    return {name for name in env if name in named or name.startswith(_SCHEDULER_PREFIXES)}
