"""The Slurm and the Grid Engine that the tests use, and the rate of their own job arrays."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.harness import CHECKOUT, PATIENCE, timed, verify, wait_until

SLURM, GRID_ENGINE = "Slurm", "Grid Engine"
_DAEMONS = {SLURM: "/usr/sbin/slurmctld", GRID_ENGINE: "/usr/lib/gridengine/sge_qmaster"}
_POLL_SECONDS = 0.25


class Scheduler:
    def __init__(self, name: str) -> None:
        self.name = name
        self.kind = name.lower().replace(" ", "")
        self._script = CHECKOUT / "tests" / "engines" / f"{self.kind}.sh"
        self.prefix = (self._script, "exec") if name == GRID_ENGINE else ()  # it has namespaces of its own
        self.env = dict(re.findall(r"export (\w+)=(.*)", timed(self._script, "env").output.decode()))

    def why_missing(self) -> str | None:
        if not os.path.exists(_DAEMONS[self.name]):
            return f"not installed: see {self._script.relative_to(CHECKOUT)}"
        return "needs root" if os.geteuid() else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """One that is up already is left up."""
        was_up = subprocess.run([self._script, "status"]).returncode == 0
        try:
            timed(self._script, "start")
            yield
        finally:
            if not was_up:
                timed(self._script, "stop")

    def array_rate(self, folder: Path, count: int) -> float:
        """It may use all eight slots that the host claims. Each task leaves a mark, for want of accounts to check."""
        marks = folder / f"{self.kind}.marks"
        script = marks.with_suffix(".sh")
        script.write_text(f"#!/bin/sh\n/bin/true && printf . >>'{marks}'\n")
        marks.write_text("")
        start = time.perf_counter()
        if self.name == SLURM:
            id = self._run("sbatch", "--parsable", f"--array=1-{count}", "--output=/dev/null", script).strip()
            listing, cancelling = ("squeue", "--noheader", "--format=%F"), ("scancel", id)
        else:
            id = self._run("qsub", "-terse", "-t", f"1-{count}", "-j", "y", "-o", "/dev/null", script).partition(".")[0]
            listing, cancelling = ("qstat",), ("qdel", id)

        def ended() -> bool:
            time.sleep(_POLL_SECONDS)
            return not re.search(rf"^\s*{id}\b", self._run(*listing), re.MULTILINE)

        try:
            wait_until("the array has ended", ended, PATIENCE)
        except BaseException:
            self._run(*cancelling)
            raise
        seconds = time.perf_counter() - start
        verify(f"the tasks of {self.name}'s array", marks.read_text(), "." * count)
        return count / seconds

    def _run(self, *argv: object) -> str:
        return timed(*self.prefix, *argv, env=os.environ | self.env).output.decode()
