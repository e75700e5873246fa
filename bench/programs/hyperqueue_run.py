"""`hyperqueue_run COUNT SLOTS FOLDER` prints the seconds that HyperQueue needs to run /bin/true so often."""

import os
import socket
import sys
import tempfile
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


class Progress(Exception):
    """Breaks out of HyperQueue's wait, which looks only once a second, with its first reading."""


def progress(client, job_id: int) -> dict:
    def report(jobs: dict) -> None:
        raise Progress(jobs[job_id])

    try:
        client.connection.wait_for_jobs([job_id], report)
    except Progress as reading:
        return reading.args[0]
    sys.exit("HyperQueue reported no progress")


def run(client, count: int, folder: str) -> float:
    job = Job(default_workdir=folder)
    for _ in range(count):
        job.program(["/bin/true"], stdout=None, stderr=None)
    description = job._build(client)  # not timed: `hq submit --array` would not pay for it
    start = time.perf_counter()
    job_id = client.connection.submit_job(description)
    while not (seen := progress(client, job_id))["completed"]:
        time.sleep(0.02)
    if seen["finished"] != count:
        sys.exit(f"tasks failed: {seen}")
    return time.perf_counter() - start


def main(count: str, slots: str, folder: str) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("HyperQueue's server listens on every interface, so it runs only where loopback is the only one")
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the server prints a banner
    with tempfile.TemporaryDirectory(dir=folder) as home, LocalCluster(home, WorkerConfig(cores=int(slots))) as cluster:
        client = cluster.client()
        run(client, 1, home)  # the worker has connected
        print(run(client, int(count), home), file=result, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
