"""A yard behind Grid Engine's commands."""

import re
import subprocess

from tests.support.yard import PATIENCE, eventually


class Shims:
    """They come first on the yard's PATH, and its HOME is a new folder."""

    def __init__(self, yard, root):
        self.yard = yard
        self.folder, self.bin, self.home = yard.folder, root / "shims", root / "user"
        self.home.mkdir()
        yard("shims", self.bin)
        yard.env |= {"PATH": f"{self.bin}:{yard.env['PATH']}", "HOME": str(self.home)}
        (self.home / ".sge_request").write_text("-v TEST_MARK\n")

    def with_host(self, *options, name="gehost", cpus=8):
        self.yard("server", "start", "--no-local-worker")
        self.yard.add_worker(name, "--cpus", cpus, *options)
        return self

    def __call__(self, command, *arguments, expect=0, **options):
        options = {"env": self.yard.env, "cwd": self.folder, "timeout": PATIENCE, "input": ""} | options
        argv = [*self.yard.prefix, self.bin / command, *map(str, arguments)]
        done = subprocess.run(argv, capture_output=True, text=True, errors="surrogateescape", **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert expect in (None, done.returncode), f"exit {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def submit(self, *options, script="true"):
        """From the working folder, with the name `job`. Returns the id."""
        done = self("qsub", "-terse", "-cwd", "-N", "job", *options, input=script)
        assert done.stderr == ""
        return int(done.stdout.splitlines()[0].partition(".")[0])

    def output_of(self, script, *options):
        job = self.submit("-sync", "y", "-j", "y", *options, script=script)
        return (self.folder / f"job.o{job}").read_text()

    def states(self, job):
        return [row[4] for row in map(str.split, self("qstat").stdout.splitlines()[2:]) if row[0] == str(job)]

    def await_states(self, job, *states):
        eventually(lambda: self.states(job) == list(states))

    def accounted(self, job, key):
        return re.findall(rf"(?m)^{key} +(\S+)", self("qacct", "-j", job).stdout)
