"""A yard that also knows about the files in its working folder."""

import hashlib
import os
import shlex
import stat

from tests.support.yard import Yard, eventually


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def until(path):
    """A shell line that waits for a file."""
    return f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.02; done"


def contents(folder):
    """Of the files under it, by their paths within it."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Site(Yard):
    def write(self, name, content, mode=None):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))
        if mode is not None:
            path.chmod(mode)
        return path

    def script(self, name, body):
        return self.write(name, f"#!/bin/sh\n{body}\n", 0o755)

    def read(self, name):
        return (self.folder / name).read_text()

    def has(self, name):
        return os.path.lexists(self.folder / name)

    def mode(self, name):
        return stat.S_IMODE((self.folder / name).stat().st_mode)

    def run(self, options, *command, expect=0, **popen):
        """Runs a job to its end, and returns its attempts."""
        self("run", *shlex.split(options), *(("--", *command) if command else ()), expect=expect, **popen)
        return self.attempts("last")

    def bash(self, options, line, **more):
        return self.run(f"{options} --shell", line, **more)

    def begin(self, options, line):
        """Submits a bash line."""
        return self.submit(*shlex.split(options), "--shell", "--", line)

    def redone(self, options, *command, **more):
        """Runs a job, and returns the tasks that the cache did not serve."""
        return {each["task"] for each in self.run(options, *command, **more) if each["cause"] != "cached"}

    def foreseen(self, options, *command):
        """The tasks that a dry run names, with its reasons."""
        done = self("submit", "--dry-run", "--json", *shlex.split(options), *(("--", *command) if command else ()))
        return {task["task"]: task["reason"] for task in self.objects_in(done)}

    def why(self, address="last"):
        return self("why", address).stdout.decode()

    def states(self, address):
        return {task["task"]: task["state"] for task in self.lines("tasks", address)}

    def await_gone(self, name):
        eventually(lambda: not self.has(name))

    def await_no_staging(self):
        eventually(
            lambda: not any(name.startswith(".jobyard") for _, names, _ in os.walk(self.folder) for name in names)
        )
