"""`dask_run COUNT SLOTS` prints the seconds that dask-jobqueue needs to run /bin/true so often, in one Slurm job."""

import subprocess
import sys
import time

from dask.distributed import Client
from dask_jobqueue import SLURMCluster

LOOPBACK = "127.0.0.1"


def main(count: str, slots: str) -> None:
    cluster = SLURMCluster(
        cores=int(slots),
        processes=int(slots),
        memory="2GB",
        scheduler_options={"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
        worker_extra_args=["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"],
    )
    with cluster, Client(cluster) as client:
        start = time.perf_counter()
        cluster.scale(jobs=1)
        codes = client.gather(client.map(subprocess.call, ["/bin/true"] * int(count), pure=False))
        if codes != [0] * int(count):
            sys.exit("tasks failed")
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
