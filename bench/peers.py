"""The yardstick, and the other tools that run commands. Each returns tasks a second, or for a pipeline its seconds."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from bench.figures import Skipped
from bench.harness import CHECKOUT, SLOTS, Plan, timed, verify

PROGRAMS = Path(__file__).parent / "programs"
XARGS, PARALLEL, HYPERQUEUE = "xargs -P", "GNU parallel", "HyperQueue"
MAKE, SNAKEMAKE = "make -j", "Snakemake"
RAY, DASK = "Ray", "Dask"

_COMMANDS = {
    XARGS: "xargs",
    PARALLEL: "parallel",
    MAKE: "make",
    SNAKEMAKE: str(CHECKOUT / "build" / "snakemake" / "bin" / "snakemake"),
}
_CALLERS_PYTHON = str(CHECKOUT / "build" / "callers" / "bin" / "python")
_CALLERS_MODULES = {RAY: "ray", DASK: "distributed"}
_LOOPBACK_ALONE = (
    *("unshare", "--net", "--uts", *(["--map-root-user"] if os.geteuid() else [])),
    *("sh", "-ec", 'hostname localhost; ip link set lo up; exec "$@"', "sh"),
)


def sort_out(contenders: dict[str, Callable]) -> tuple[dict[str, Callable], list[Skipped]]:
    """The peers that can run here, and those that cannot."""
    reasons = {peer: _why_missing(peer) for peer in contenders}
    present = {peer: measure for peer, measure in contenders.items() if not reasons[peer]}
    return present, [Skipped(peer, reason) for peer, reason in reasons.items() if reason]


def numbered_lines(count: int) -> bytes:
    return b"".join(b"data/sample-%07d.txt\n" % number for number in range(count))


def verify_lines(who: str, output: bytes, expected: bytes) -> None:
    verify(f"the output of {who}", sorted(output.splitlines()), sorted(expected.splitlines()))


def yardstick(form: str, count: int) -> float:
    return count / float(timed(sys.executable, PROGRAMS / "yardstick.py", form, count, SLOTS).output)


def xargs(program: str, lines: bytes, prints: bytes) -> float:
    """It keeps no record, but its exit code says whether every task succeeded."""
    seconds, output = timed("xargs", "-P", SLOTS, "-n", 1, program, feed=lines)
    verify_lines(XARGS, output, prints)
    return lines.count(b"\n") / seconds


def parallel(plan: Plan, program: str, lines: bytes, prints: bytes) -> float:
    log, count = plan.folder / "joblog", lines.count(b"\n")
    seconds, output = timed("parallel", "--plain", "--jobs", SLOTS, "--joblog", log, program, feed=lines)
    verify_lines(PARALLEL, output, prints)
    verify("the tasks in the job log", len(log.read_bytes().splitlines()[1:]), count)
    return count / seconds


def hyperqueue(plan: Plan, count: int) -> float:
    argv = (sys.executable, PROGRAMS / "hyperqueue_run.py", count, SLOTS, plan.folder)
    return count / float(timed(*_LOOPBACK_ALONE, *argv).output)


def make(folder: Path) -> float:
    """The flags of a make that runs the benchmarks must not reach this one."""
    env = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    return timed(_COMMANDS[MAKE], "-j", SLOTS, cwd=folder, env=env).seconds


def snakemake(folder: Path) -> float:
    env = os.environ | {"XDG_CACHE_HOME": str(folder / ".cache")}
    return timed(_COMMANDS[SNAKEMAKE], "--cores", SLOTS, cwd=folder, env=env).seconds


def calls(executor: str, work: dict[str, int], **options) -> dict[str, float]:
    """The seconds of each kind of work. An executor that listens on ports gets a network of its own."""
    python = (*_LOOPBACK_ALONE, _CALLERS_PYTHON) if executor in _CALLERS_MODULES else (sys.executable,)
    printed = timed(*python, PROGRAMS / "calls.py", executor, json.dumps(work), **options).output
    return json.loads(printed.splitlines()[-1])


def _why_missing(peer: str) -> str | None:
    if peer in _COMMANDS:
        return None if _works(_COMMANDS[peer], "--version") else "not installed"
    module = _CALLERS_MODULES.get(peer)
    if not (_works(_CALLERS_PYTHON, "-c", f"import {module}") if module else find_spec("hyperqueue")):
        return "not installed"
    return None if _works(*_LOOPBACK_ALONE, "true") else "no network namespace"


def _works(*argv: str) -> bool:
    return bool(shutil.which(argv[0])) and subprocess.run(argv, capture_output=True).returncode == 0
