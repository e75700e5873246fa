"""Any other scheduler, through the user's own three bash lines."""

import math
import shlex
from collections.abc import Sequence

from jobyard.engines.engine import Engine, Submission, id_in, mebibytes
from jobyard.model.pools import Listed

_RUNNING = {"r", "run", "running"}


class Command(Engine):
    async def submit(self, job: Submission) -> str:
        seconds = math.ceil(job.time or 0)
        printed = await self._line(
            "--submit",
            self.settings.submit,
            name=job.name,
            script=job.script,
            log=job.log,
            cpus=job.cpus or 1,
            mem_mb=mebibytes(job.mem) if job.mem else "",
            gpus=job.gpus or 0,
            seconds=seconds or "",
            minutes=math.ceil(seconds / 60) or "",
            priority="" if job.priority is None else job.priority,
            queue=job.queue,
        )
        return id_in(printed, r"(\w[\w.@/\[\]-]{0,199})", "the --submit line")

    async def jobs(self, prefix: str) -> list[Listed]:
        """Each is a line `ID NAME [STATE]`."""
        printed = await self._line("--list", self.settings.list, prefix=prefix)
        rows = [words for line in printed.splitlines() if len(words := line.split()) > 1]
        return [
            Listed(name, id, "running" if state and state[0].lower() in _RUNNING else "queued", " ".join(state))
            for id, name, *state in rows
            if name.startswith(prefix)
        ]

    async def cancel(self, ids: Sequence[str]) -> None:
        """One job that cannot be cancelled must not spare the others."""
        line = f"for id in {shlex.join(ids)}; do (eval {shlex.quote(self.settings.cancel or '')}) || failed=$?; done"
        await self._line("--cancel", f"{line}; exit $failed", failed=0)

    async def _line(self, option: str, line: str | None, **values: object) -> str:
        """The values are variables of the shell, so they stay text, and are not passed on to the job."""
        variables = " ".join(f"{name}={shlex.quote(str(value))}" for name, value in values.items())
        return await self.run("bash", "-o", "pipefail", "-c", f"{variables}; {line}", title=f"the {option} line")
