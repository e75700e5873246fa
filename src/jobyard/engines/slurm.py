"""Slurm, through sbatch, squeue and scancel."""

import math
import os
import re
from collections.abc import Mapping, Sequence

from jobyard.engines.engine import Engine, Submission, id_in, mebibytes
from jobyard.model.pools import Listed

# Any other state, one of a later Slurm included, counts as still there.
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}
_WAITING = {"PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED"}
_HELD = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_HOPELESS = re.compile(
    r"PartitionTimeLimit|PartitionConfig|BadConstraints|Invalid(Account|QOS)|DependencyNeverSatisfied"
    r"|(Assoc|QOS)Max\w+PerJob\w*|launch.failed.requeued.held"
)
# Among arguments that each follow a NUL.
_SIZE = re.compile(
    r"\0--exclusive[^\0]*"
    r"|\0(-[cGnN]\0?|--(cpus-per|gpus?|gres|mem|mincpus|nodes|ntasks)(-[\w-]+)?[=\0])[^\0]+"
)


class Slurm(Engine):
    async def submit(self, job: Submission) -> str:
        sizes = {
            "cpus-per-task": job.cpus,
            "mem": job.mem and f"{mebibytes(job.mem)}M",
            "gres": job.gpus and f"gpu:{job.gpus}",  # --gpus needs the cons_tres plugin
            "time": job.time and math.ceil(job.time / 60),
            "nice": job.demotion,
        }
        # Of two mentions of an option the later wins, so the user's stand between these and those.
        essentials = {
            "job-name": job.name,
            "output": job.plain_log,
            "open-mode": "append",
            "chdir": "/",
            "partition": job.queue,
            "dependency": job.after and f"afterany:{job.after}",
        }
        own = self.settings.arguments if job.is_worker else _less_sizes(self.settings.arguments)
        argv = ["--nodes=1", "--ntasks=1", *_options(sizes), *own, *_options(essentials)]
        printed = await self.run("sbatch", *argv, "--parsable", "--no-requeue", job.script)
        return id_in(printed, r"(?:Submitted batch job )?([0-9]+)(?:;\S+| on cluster \S+)?", "sbatch")

    async def jobs(self, prefix: str) -> list[Listed]:
        """Never by id: squeue fails for a job that it has forgotten."""
        everything = (f"--user={os.getuid()}", "--all", "--states=all", *self._cluster())
        printed = await self.run("squeue", *everything, "--noheader", "--format=%i|%j|%T|%r")
        rows = re.findall(rf"^\s*([0-9]+)\|({re.escape(prefix)}[^|\n]*)\|(\w+)\|(.*)$", printed, re.MULTILINE)
        return [_listed(*row) for row in rows if row[2] not in _ENDED]

    async def cancel(self, ids: Sequence[str]) -> None:
        await self.run("scancel", *self._cluster(), *ids)

    def _cluster(self) -> list[str]:
        """Jobs that go to another cluster are to be looked for there."""
        named = re.findall(r"(?:^|\0)(?:-M\0?|--clusters?[=\0])([^\0]+)", "\0".join(self.settings.arguments))
        return [f"--clusters={cluster}" for cluster in named[-1:]]


def _options(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value]


def _less_sizes(arguments: Sequence[str]) -> list[str]:
    return _SIZE.sub("", "\0".join(["", *arguments])).split("\0")[1:]


def _listed(id: str, name: str, state: str, reason: str) -> Listed:
    reason = "" if (reason := reason.strip()) == "None" else reason
    if state in _HELD or (state == "PENDING" and _HOPELESS.fullmatch(reason)):
        return Listed(name, id, "error", f"Slurm will not start it ({reason or state})")
    return Listed(name, id, "queued", reason) if state in _WAITING else Listed(name, id, "running")
