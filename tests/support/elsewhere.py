"""Namespaces that stand in for other hosts."""

import copy
import subprocess

import psutil

from tests.support.hosts import require_unshare

APART = ("--map-root-user", "--pid", "--fork", "--mount-proc", "--uts")


class Elsewhere:
    """Has its own name, processes and `local` folder. It shares the other files, and the network."""

    def __init__(self, name, local):
        require_unshare(*APART, "true")
        local.mkdir()
        self.local = local
        line = 'hostname "$0" && mount -t tmpfs none "$1" && echo up && read'
        self._process = subprocess.Popen(
            ["unshare", *APART, "--kill-child", "bash", "-c", line, name, local],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._process.stdout.readline() == b"up\n"
        [self._init] = psutil.Process(self._process.pid).children()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.vanish()

    def vanish(self):
        """With all that runs there."""
        if self._process.poll() is None:
            self._process.communicate()

    def seat(self, yard, folder=None):
        """The same home, used from this host."""
        there = copy.copy(yard)
        spaces = ("--user", "--preserve-credentials", "--pid", "--mount", "--uts")
        there.prefix = ["nsenter", f"--target={self._init.pid}", *spaces, "env", "-C", str(folder or yard.folder)]
        return there

    def path(self, name):
        """Of a file in its `local` folder, as seen from the test."""
        return type(self.local)(f"/proc/{self._init.pid}/root{self.local}") / name


def couriers(yard):
    return yard.processes("jobyard.worker", "courier")
