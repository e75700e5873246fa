"""Stands in for NVML. The file `$CARDS` holds each card's UUID, with the pids that use it, or null if it is broken."""

import json
import os
from pathlib import Path
from types import SimpleNamespace


class NVMLError(Exception):
    pass


def _cards():
    try:
        return json.loads(Path(os.environ["CARDS"]).read_text())
    except FileNotFoundError:
        raise NVMLError("Driver Not Loaded") from None


def nvmlInit():
    _cards()


def nvmlDeviceGetCount():
    return len(_cards())


def nvmlDeviceGetHandleByIndex(index):
    uuid, pids = list(_cards().items())[index]
    if pids is None:
        raise NVMLError("GPU is lost")
    return uuid


def nvmlDeviceGetUUID(handle):
    return handle


def nvmlDeviceGetComputeRunningProcesses(handle):
    return [SimpleNamespace(pid=pid) for pid in _cards()[handle]]
