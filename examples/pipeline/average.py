"""Writes how many readings came before a time of day, and their mean."""

import argparse
from datetime import time
from pathlib import Path
from statistics import mean

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--until", type=time.fromisoformat, required=True, help="as 12:00:00")
parser.add_argument("readings", type=Path)
parser.add_argument("output", type=Path)
arguments = parser.parse_args()

readings = (line.split("\t") for line in arguments.readings.read_text().splitlines())
degrees = [float(value) for taken, value in readings if time.fromisoformat(taken) < arguments.until]
if not degrees:
    raise SystemExit(f"{arguments.readings} has no reading before {arguments.until}")
arguments.output.write_text(f"{len(degrees)}\t{mean(degrees):.1f}\n")
