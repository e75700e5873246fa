"""`parsl_run COUNT SLOTS` prints the seconds that Parsl needs to run /bin/true so often, in one Slurm job."""

import sys
import time

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SimpleLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def true():  # a bash_app would start a shell as well
    import subprocess

    return subprocess.call(["/bin/true"])


def main(count: str, slots: str) -> None:
    provider = SlurmProvider(cores_per_node=int(slots), exclusive=False, launcher=SimpleLauncher(), max_blocks=1)
    executor = HighThroughputExecutor(
        address="127.0.0.1", provider=provider, max_workers_per_node=int(slots), prefetch_capacity=100
    )
    # Its log, which is at debug level by default, is off; and it looks for work to be done ten times a second.
    with parsl.load(parsl.Config([executor], initialize_logging=False, strategy_period=0.1)):
        start = time.perf_counter()
        futures = [true() for _ in range(int(count))]
        if any(future.result() != 0 for future in futures):
            sys.exit("tasks failed")
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
