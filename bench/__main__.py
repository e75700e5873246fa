"""`python -m bench [NAME...]`. Exits 1 if a benchmark could not be verified; a missed target is only reported."""

import argparse
import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench import report, setting
from bench.harness import CHECKOUT, Plan
from bench.suite import BENCHMARKS

RESULTS = CHECKOUT / "build" / "bench.md"
PAGE = CHECKOUT / "docs" / "performance.md"


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(BENCHMARKS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="shrinks the work, to try a benchmark out")
    parser.add_argument("--publish", action="store_true", help=f"also write the table into {PAGE.name}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    if arguments.rounds < 1 or arguments.scale <= 0:
        parser.error("--rounds and --scale must be above 0")
    if arguments.publish and arguments.names:
        parser.error("only a run of all benchmarks can be published")
    return arguments


def measure(names: list[str], plan: Plan) -> report.Results:
    results = {}
    for name in names:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        start = time.monotonic()
        try:
            results[name] = list(BENCHMARKS[name](plan))
        except Exception:  # the others are still worth having
            traceback.print_exc()
        else:
            print(report.as_text(results[name]), f"  ({time.monotonic() - start:.0f} s)", sep="\n", flush=True)
    return results


def main() -> None:
    arguments = read_arguments()
    names = arguments.names or list(BENCHMARKS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped on the way out
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    RESULTS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=RESULTS.parent) as folder:  # /tmp is often in memory
        plan = Plan(Path(folder), arguments.rounds, arguments.scale)
        flaws = setting.flaws(plan)
        if arguments.publish and flaws:
            sys.exit(f"Such a run cannot be published: {'; '.join(flaws)}.")
        print(heading := setting.describe(plan))
        results = measure(names, plan)
    table = report.as_markdown(heading, results)
    RESULTS.write_text(table)
    print(f"\n{heading}\n{report.summary(results)} The table is in {os.path.relpath(RESULTS)}.")
    if broken := [name for name in names if name not in results]:
        sys.exit(f"These went wrong, and have no figures: {', '.join(broken)}.")
    if arguments.publish:
        report.publish(table, PAGE)


if __name__ == "__main__":
    main()
