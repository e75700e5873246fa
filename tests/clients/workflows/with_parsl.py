import sys

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import GridEngineProvider


@parsl.python_app
def square(number):
    import os

    return number**2, os.environ["JOB_ID"]


if __name__ == "__main__":
    provider = GridEngineProvider(worker_init=f"export PATH={sys.prefix}/bin:$PATH; {sys.argv[1]}", max_blocks=1)
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
        squares, jobs = zip(*(future.result() for future in [square(number) for number in range(10)]), strict=True)
        print("sum", sum(squares), "in job", *set(jobs))
