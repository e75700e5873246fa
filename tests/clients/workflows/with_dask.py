import os

import dask
from dask_jobqueue import SGECluster
from distributed import Client, KilledWorker

dask.config.set({"distributed.scheduler.allowed-failures": 0})
loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
worker = {"cores": 1, "memory": "1GB", "nanny": False, "worker_extra_args": ["--host", "127.0.0.1", "--no-dashboard"]}

with (
    SGECluster(scheduler_options=loopback, resource_spec="m_mem_free=1G", **worker) as cluster,
    Client(cluster) as client,
):
    cluster.scale(jobs=1)
    total = client.submit(sum, client.map(lambda number: number**2, range(10))).result()
    print("sum", total, "in job", client.submit(lambda: os.environ["JOB_ID"]).result())
    try:
        client.submit(lambda: os._exit(7)).result()
    except KilledWorker:
        print("noticed KilledWorker")
    cluster.scale(jobs=2)
    client.wait_for_workers(1)  # which closing must delete
