"""Where and how a run was made, and whether its figures can be compared with others."""

import os
import platform
import sys
from datetime import date
from pathlib import Path

import jobyard
from bench.harness import SLOTS, Plan, timed
from jobyard.worker.survey import machine


def describe(plan: Plan) -> str:
    line = (
        f"Jobyard {jobyard.__version__}, {date.today()}: {SLOTS} cores of {machine().cpu_model or platform.machine()}, "
        f"{_file_system(plan)}, Python {platform.python_version()}. "
        f"Rounds: {plan.rounds}. Load at the start: {os.getloadavg()[0]:.1f}."
    )
    return line + "".join(f"\nNOT COMPARABLE: {flaw}." for flaw in flaws(plan))


def flaws(plan: Plan) -> list[str]:
    found = {
        f"the work is scaled by {plan.scale:g}": plan.scale != 1,
        "the homes are in memory, not on a disk": _file_system(plan) in ("tmpfs", "ramfs"),
        "Jobyard is not a regular install": not Path(jobyard.__file__).is_relative_to(sys.prefix),
    }
    return [flaw for flaw, present in found.items() if present]


def _file_system(plan: Plan) -> str:
    return timed("df", "--output=fstype", plan.folder).output.split()[-1].decode()
