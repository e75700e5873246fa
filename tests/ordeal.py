"""`python -m tests.ordeal [TASKS [SEED]]`: real tasks, while processes are killed, a link is cut and the disk fills."""

import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.hosts import amended, invite, port_of
from tests.support.relay import Relay
from tests.support.yard import Yard, eventually

LEASE = 3
WATCHED = ("jobyard.server", "jobyard.worker", "jobyard.worker.launcher")
MOST_GROWTH_BYTES, MOST_GROWTH_FILES = 48 << 20, 16  # beyond what the same kind of process has when it is new


class Ordeal:
    def __init__(self, yard, relay, invitation, seed):
        self.yard, self._relay, self._invitation = yard, relay, invitation
        self._chance, self._far = random.Random(seed), None
        self.faults, self.samples = Counter(), defaultdict(list)
        self._client = yard.client()

    def run(self, tasks):
        job = self._client.job(self.yard.submit("--array", f"1-{tasks}", "--", "/bin/echo", "{task}"))
        faults = [self.kill_server, self.kill_worker, self.kill_launcher, self.cut_link, self.fill_disk]
        while not (status := job.status()).settled:
            if self._far is None or self._far.poll() is not None:
                options = ("--name", "far", "--cpus", 1, "--join", self._invitation)
                self._far = self.yard.start("worker", *options, stdout=None, stderr=subprocess.DEVNULL)
            self.sample()
            time.sleep(self._chance.uniform(0.5, 3))
            # The third quarter is calm, so that a leak has time to show.
            if not 0.5 < status.counts["succeeded"] / tasks < 0.75:
                fault = (
                    faults[self.faults.total()] if self.faults.total() < len(faults) else self._chance.choice(faults)
                )
                self.faults[fault.__name__] += 1
                fault()
        return job

    def sample(self):
        for module in WATCHED:
            for process in self.yard.processes(module):
                with suppress(psutil.Error):
                    if time.time() - process.create_time() > 1:
                        self.samples[module].append((process.memory_info().rss, process.num_fds()))

    def kill_server(self):
        self._kill_one("jobyard.server")

    def kill_worker(self):
        self._kill_one("jobyard.worker")

    def kill_launcher(self):
        self._kill_one("jobyard.worker.launcher")

    def cut_link(self):
        self._relay.cut()
        time.sleep(self._chance.uniform(0, 2 * LEASE))
        self._relay.heal()

    def fill_disk(self):
        """For the server, whose every write then fails."""
        pid = self._client.start_server().pid
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
        time.sleep(self._chance.uniform(0, LEASE))
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)

    def _kill_one(self, module):
        if processes := self.yard.processes(module):
            with suppress(ProcessLookupError):
                os.kill(self._chance.choice(processes).pid, signal.SIGKILL)


def check_outcomes(job, tasks):
    """Returns the attempts by cause."""
    causes, successes = Counter(), bytearray(tasks + 1)
    for attempt in job.attempts():
        causes[attempt.cause] += 1
        successes[int(attempt.task)] += attempt.cause == "ok"
    assert successes[1:] == b"\1" * tasks, f"tasks by their number of successes: {Counter(successes[1:])}; {causes}"
    assert b"".join(job.logs()) == b"".join(b"%d\n" % task for task in range(1, tasks + 1))
    return causes


def check_flat(samples):
    for module, taken in samples.items():
        (least_bytes, most_bytes), (least_files, most_files) = (
            (min(each), max(each)) for each in zip(*taken, strict=True)
        )
        print(f"{module}: {least_bytes >> 20} to {most_bytes >> 20} MB, {least_files} to {most_files} descriptors")
        assert most_bytes - least_bytes < MOST_GROWTH_BYTES and most_files - least_files < MOST_GROWTH_FILES


def main(tasks=1_000_000, seed=0):
    with tempfile.TemporaryDirectory() as folder, Yard(Path(folder, "home"), Path(folder, "work")) as yard:
        yard("server", "start", "--listen", "127.0.0.1:0", "--lease", LEASE)
        with Relay(port_of(invitation := invite(yard))) as relay:
            ordeal, began = Ordeal(yard, relay, amended(invitation, port=relay.port), seed), time.monotonic()
            job = ordeal.run(tasks)
            print(f"{tasks:,} tasks in {time.monotonic() - began:.0f} s, through {dict(ordeal.faults)}")
            print(f"attempts: {dict(check_outcomes(job, tasks))}")
            check_flat(ordeal.samples)
            for worker in yard.processes("jobyard.worker"):
                if "far" in "".join(worker.cmdline()):
                    worker.terminate()
            yard("server", "stop")
            eventually(lambda: not yard.processes())
            (yard.home / "jobyard.log").unlink()  # or it is printed
    print("None was lost, none has two outcomes, and no process is left.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
