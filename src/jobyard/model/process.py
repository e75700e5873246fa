"""Names a process in a way that a reused pid or a reboot cannot confuse."""

import os

from msgspec import Struct


class ProcessId(Struct, frozen=True):
    host: str
    boot: str
    pid: int
    started: int  # clock ticks after boot
    namespace: int = 0  # of pids: containers share a boot, and yet cannot see each other

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        return cls(os.uname().nodename, _boot_id(), pid, _start_time(pid) or 0, _namespace())

    def alive(self) -> bool:
        """True if it can be seen running, from here."""
        return self._in_sight() and self.started == _start_time(self.pid)

    def gone(self) -> bool:
        """True if it can be seen to have ended. One on another host, or in another container, is neither."""
        if self._in_sight():
            return not self.alive()
        return self.host == os.uname().nodename and self.boot != _boot_id()

    def _in_sight(self) -> bool:
        return self.boot == _boot_id() and self.namespace in (0, _namespace())


def stat_fields(pid: int) -> list[bytes]:
    """/proc/PID/stat from its third field, the state; empty if there is no such process."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b")")[2].split()
    except OSError:
        return []


def _start_time(pid: int) -> int | None:
    fields = stat_fields(pid)
    return int(fields[19]) if fields and fields[0] != b"Z" else None


def _namespace() -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:  # the kernel has none
        return 0


def _boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        return file.read().decode().strip()
