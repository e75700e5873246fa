"""Which variables describe a host, or a job of its scheduler, and so must not travel to another."""

from collections.abc import Mapping

_OF_THE_HOST = {
    *b"HOSTNAME HOST XDG_RUNTIME_DIR TMPDIR".split(),
    *b"CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK".split(),
}
_SCHEDULER_PREFIXES = tuple(b"SLURM_ SLURMD_ SBATCH_ SALLOC_ SRUN_ PMI_ PMIX_ SGE_ PBS_ LSB_ _CONDOR_".split())
# Names so plain that they are Grid Engine's only inside one of its jobs.
_GRID_ENGINE = {
    *b"JOB_ID JOB_NAME JOB_SCRIPT REQNAME REQUEST RESTARTED ENVIRONMENT".split(),
    *b"NSLOTS NHOSTS NQUEUES QUEUE PE PE_HOSTFILE TMP ARC".split(),
}


def describing_host(env: Mapping[bytes, bytes]) -> set[bytes]:
    named = _OF_THE_HOST | _GRID_ENGINE if b"SGE_JOB_SPOOL_DIR" in env else _OF_THE_HOST
    return {name for name in env if name in named or name.startswith(_SCHEDULER_PREFIXES)}
