"""Starts a program as a shell would, and says why when it cannot."""

import errno
import os
import re
import shutil
import stat
import time

from jobyard.launch import libc
from jobyard.launch.troubles import SCARCITY, cannot_run, first_bytes

_TRIES = 5
_SLASH = ord("/")  # looking for a bytes object in another raises and catches an exception within
_INTERPRETER = re.compile(rb"#![ \t]*([^ \t\n\0]+)")
_OWN_TOOLS = (b"bash", b"prlimit")  # Jobyard's to find, whatever the task's PATH


class Starter:
    def __init__(self, limit_options: list[bytes], own_group: bool) -> None:
        self._limit_options = limit_options
        self._own_group = own_group  # so that a task's `kill 0` spares the launcher
        self.found: dict[tuple[bytes, bytes], bytes] = {}  # as a shell's hash table; cleared for each batch

    def start(
        self, argv: list[bytes], search: bytes, envp: libc.Strings, stdio: tuple[int, int, int]
    ) -> tuple[int, bytes]:
        """Returns the pid, and the program's path. `search` is the task's PATH."""
        tries, program = 0, argv[0]
        while True:
            path = self.find(program, search)
            try:
                if path is None:
                    raise FileNotFoundError(errno.ENOENT, "")
                return self._spawn(path, argv, envp, stdio), path
            except OSError as error:
                tries += 1
                stale = self.found.pop((program, search), None) and tries == 1
                if error.errno in (*SCARCITY, errno.ETXTBSY) and tries < _TRIES:
                    time.sleep(0.01 * 2**tries)
                elif not stale:
                    raise cannot_run(program, path, error) from None

    def _spawn(self, path: bytes, argv: list[bytes], envp: libc.Strings, stdio: tuple[int, int, int]) -> int:
        if self._limit_options and (wrapper := self.find(b"prlimit", b"/usr/local/bin")):
            _require_runnable(path)
            path, argv = wrapper, [wrapper, *self._limit_options, b"--", path, *argv[1:]]
        try:
            return libc.spawn(path, libc.strings(argv), envp, stdio, self._own_group)
        except OSError as error:
            if error.errno != errno.ENOEXEC or b"\0" in first_bytes(path):
                raise
        script = [b"/bin/sh", b"--", path, *argv[1:]]  # text with no #! line
        return libc.spawn(script[0], libc.strings(script), envp, stdio, self._own_group)

    def find(self, program: bytes, search: bytes) -> bytes | None:
        if _SLASH in program:
            return program
        if path := self.found.get((program, search)):
            return path
        folders = search + b":" + os.fsencode(os.defpath) if program in _OWN_TOOLS else search
        path = shutil.which(program, path=os.fsdecode(folders))
        if path and all(folder.startswith(b"/") for folder in folders.split(b":")):
            self.found[program, search] = path  # with a relative folder in PATH, it depends on the task's directory
        return path


def _require_runnable(path: bytes) -> None:
    """Fail as the kernel would. Left to the wrapper, the failure would look like the task's own exit code."""
    _require_executable(path)
    if interpreter := _INTERPRETER.match(first_bytes(path)):
        _require_executable(interpreter[1])


def _require_executable(path: bytes) -> None:
    if not (stat.S_ISREG(os.stat(path).st_mode) and os.access(path, os.X_OK)):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
