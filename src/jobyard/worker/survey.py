"""Finds out what this host has that a worker may really use."""

import getpass
import math
import os
import re

import psutil

from jobyard.launch import cgroups
from jobyard.launch.tree import read_proc
from jobyard.model.records import Machine
from jobyard.model.resources import Offer
from jobyard.model.settings import WorkerSettings
from jobyard.model.units import MILLI
from jobyard.worker import gpus

_LONGEST_ROOT = 40  # a socket made in a task's TMPDIR must fit 107 bytes
_SCHEDULER_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")


def scratch_root(settings: WorkerSettings) -> bytes:
    if settings.scratch:
        return os.fsencode(os.path.abspath(settings.scratch))
    inherited = os.environb.get(b"TMPDIR", b"")
    usable = os.path.isabs(inherited) and len(inherited) <= _LONGEST_ROOT and os.access(inherited, os.W_OK)
    return inherited if usable else b"/tmp"


def offer(settings: WorkerSettings) -> Offer:
    cpus = min(len(os.sched_getaffinity(0)), math.ceil(cgroups.cpu_limit(cgroups.folders("cpu")) or 1 << 30))
    mem = min(psutil.virtual_memory().total, cgroups.memory_limit(cgroups.folders("memory")) or 1 << 62)
    return Offer(
        round((settings.cpus or cpus) * MILLI),
        settings.mem_bytes() or mem,
        os.uname().machine,
        gpus.detect() if settings.gpu_ids is None else gpus.split(settings.gpu_ids),
        tuple(sorted(settings.resource.items())),
        tuple(sorted(settings.label.items())),
    )


def store_bytes(settings: WorkerSettings, root: bytes) -> int:
    """By default a tenth of the scratch space, which may be memory."""
    if (chosen := settings.store_bytes()) is not None:
        return chosen
    return psutil.disk_usage(os.fsdecode(root)).total // 10 if os.path.isdir(root) else 0


def machine(requisition: str = "") -> Machine:
    uname = os.uname()
    cpu = dict(
        re.findall(r"^(model name|cpu MHz)\s*: (.*)$", read_proc("cpuinfo").decode(errors="replace"), re.MULTILINE)
    )
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # in a container, the uid may have no name
        user = str(os.getuid())
    return Machine(
        uname.nodename,
        f"{uname.sysname} {uname.release} {uname.version} {uname.machine}",
        cpu.get("model name", ""),
        os.cpu_count() or 1,
        float(cpu.get("cpu MHz", 0)),
        psutil.virtual_memory().total,
        psutil.swap_memory().total,
        psutil.boot_time(),
        user,
        os.getuid(),
        os.getgid(),
        {name: os.environ[name] for name in _SCHEDULER_IDS if name in os.environ},
        requisition,
    )
