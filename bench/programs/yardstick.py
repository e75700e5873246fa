"""`yardstick FORM COUNT SLOTS` prints the seconds that Python needs to run /bin/true so often, and do nothing else."""

import os
import sys
import time

ARGV = [b"/bin/true"]
ENV = dict(os.environb)  # given `os.environ` itself, posix_spawn would decode and encode it each time


def reap() -> None:
    if os.wait4(-1, 0)[1]:
        sys.exit("a child failed")


def one_process(count: int, slots: int) -> None:
    """Keeps a child in flight for each slot."""
    for started in range(count):
        if started >= slots:
            reap()
        os.posix_spawn(ARGV[0], ARGV, ENV)
    for _ in range(min(count, slots)):
        reap()


def process_per_slot(count: int, slots: int) -> None:
    """Each runs its share, one child at a time."""
    for slot in range(slots):
        if os.fork() == 0:
            one_process(len(range(slot, count, slots)), slots=1)
            os._exit(0)
    for _ in range(slots):
        reap()


if __name__ == "__main__":
    form, count, slots = sys.argv[1:]
    start = time.perf_counter()
    {"one-process": one_process, "process-per-slot": process_per_slot}[form](int(count), int(slots))
    print(time.perf_counter() - start)
