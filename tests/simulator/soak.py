"""Runs many seeds on all cores: `python -m tests.simulator.soak [SEEDS]`, or `--replay SEED` for one."""

import argparse
import os
import sys
import time
from multiprocessing import get_context

from tests.simulator.chaos import Chaos
from tests.simulator.crowd import Crowd
from tests.simulator.league import League

SHOWN = 10  # failures


def run(seed):
    """Seeds take turns: one user's yard, and a shared one. Every tenth also plays out a league of peers."""
    if seed % 10 == 9:
        League.run(seed // 10)
    return (Chaos, Crowd)[seed % 2].run(seed // 2)


def failure_of(seed):
    try:
        run(seed)
    except Exception as error:
        return seed, f"{type(error).__name__}: {error}"
    return None


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="?", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--replay", type=int, metavar="SEED", help="run this seed alone, and show where it fails")
    options = parser.parse_args(arguments)
    if options.replay is not None:
        run(options.replay)
        print(f"Seed {options.replay} passes.")
        return 0
    began, seeds = time.monotonic(), range(options.first, options.first + options.seeds)
    with get_context("fork").Pool(options.processes) as pool:
        failures = sorted(filter(None, pool.imap_unordered(failure_of, seeds, chunksize=20)))
    for seed, error in failures[:SHOWN]:
        print(f"Seed {seed}: {error[:400]}\n  python -m tests.simulator.soak --replay {seed}")
    print(f"{len(seeds) - len(failures):,} of {len(seeds):,} seeds passed in {time.monotonic() - began:.0f}s.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
