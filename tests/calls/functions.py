"""For calls. A resident process imports this, so it imports little."""

import os
import time


def same(value):
    return value


def mark(name):
    """Leaves a line in a file for each time that it is called."""
    with open(str(name), "a") as file:
        file.write(f"{os.getpid()}\n")
    return name


def gated(name="started", gate="go"):
    mark(name)
    while not os.path.exists(gate):
        time.sleep(0.01)
    return name


def go(gate="go"):
    mark(gate)


def times_marked(name):
    with open(str(name)) as file:
        return len(file.readlines())
