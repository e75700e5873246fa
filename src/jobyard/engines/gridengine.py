"""Grid Engine, through qsub, qstat and qdel."""

import asyncio
import math
import os
import pwd
import re
from collections.abc import Sequence
from contextlib import suppress
from string import Template

from jobyard.engines.engine import Engine, EngineError, Submission, id_in, in_short, mebibytes
from jobyard.model.pools import Listed

_NOT_BY_DEFAULT = ("-b", "n", "-sync", "n", "-m", "n", "-r", "n")  # whatever a `.sge_request` says
_LINGER_SECONDS = 5  # of qsub, between looks for its job


class GridEngine(Engine):
    async def submit(self, job: Submission) -> str:
        # No -V, since `qstat -j` shows a job's variables to everybody. No `-w e`, which rejects mem_free.
        argv = ["-terse", "-C", "", "-S", "/bin/bash", "-notify", *_NOT_BY_DEFAULT, *self._requests(job)]
        argv += ["-N", job.name, "-wd", "/", "-j", "y", "-o", job.plain_log]
        for option, value in (("-q", job.queue), ("-p", -job.demotion), ("-hold_jid", job.after)):
            argv += [option, str(value)] if value else []
        qsub = asyncio.create_task(self.run("qsub", *argv, job.script))
        try:
            # A `-sync y` in a `.sge_request` outranks our `-sync n`, and qsub is then silent until the job ends.
            while not (await asyncio.wait([qsub], timeout=_LINGER_SECONDS))[0]:
                with suppress(EngineError):
                    if ids := [each.engine_id for each in await self.jobs(job.name) if each.name == job.name]:
                        return ids[0]
        finally:
            qsub.cancel()
        return id_in(qsub.result(), r"(?:Your job )?([0-9]+)(?: \(.*submitted)?", "qsub")

    async def jobs(self, prefix: str) -> list[Listed]:
        from xml.etree import ElementTree  # which would slow the start of every server

        printed = await self.run("qstat", "-u", pwd.getpwuid(os.getuid()).pw_name, "-s", "a", "-xml")
        whole = re.search(r"<job_info\b.*</job_info>", printed, re.DOTALL)
        try:
            rows = ElementTree.fromstring(whole[0] if whole else "").iter("job_list")
        except ElementTree.ParseError:
            raise EngineError(f"qstat printed no list of jobs: {in_short(printed)}") from None
        jobs = [[row.findtext(field, "") for field in ("JB_name", "JB_job_number", "state")] for row in rows]
        ours = [(name, id, state) for name, id, state in jobs if name.startswith(prefix)]
        errors = await self._errors([id for _, id, state in ours if "E" in state])
        return [
            Listed(name, id, "error", errors.get(id, state))
            if "E" in state
            else Listed(name, id, "queued" if "q" in state else "running", "held" * ("h" in state))
            for name, id, state in ours
        ]

    async def cancel(self, ids: Sequence[str]) -> None:
        await self.run("qdel", *ids)

    def _requests(self, job: Submission) -> list[str]:
        """Sites have their own names for slots, memory and GPUs, so the user's arguments may place each size."""
        slots, own = job.cpus or 1, self.settings.arguments
        sizes = {
            "cpus": slots,
            "mem": f"{mebibytes(job.mem or 0)}M",
            "mem_per_cpu": f"{mebibytes((job.mem or 0) / slots)}M",
            "gpus": job.gpus or 0,
        }
        used = {name for argument in own for name in Template(argument).get_identifiers()}
        requests = ["-pe", "smp", str(slots)] if slots > 1 and "-pe" not in own else []
        if job.mem and not used & {"mem", "mem_per_cpu"}:
            requests += ["-l", f"mem_free={sizes['mem_per_cpu']}"]  # h_vmem would limit address space
        if job.gpus and "gpus" not in used:
            requests += ["-l", f"gpu={job.gpus}"]
        if job.time:
            requests += ["-l", f"h_rt={math.ceil(job.time)}"]
        return requests + [Template(argument).safe_substitute(sizes) for argument in own]

    async def _errors(self, ids: list[str]) -> dict[str, str]:
        """Why those jobs could not start."""
        printed = ""
        if ids:
            with suppress(EngineError):
                printed = await self.run("qstat", "-j", ",".join(ids))
        blocks = re.split(r"^job_number:\s*", printed, flags=re.MULTILINE)[1:]
        found = ((block.split()[0], re.search(r"^error reason.*?\]: (.*)", block, re.MULTILINE)) for block in blocks)
        return {id: reason[1] for id, reason in found if reason}
