"""Stands in for a logger: a temperature each minute for six hours, out of order and some of them twice."""

import argparse
import random
from datetime import datetime, timedelta
from pathlib import Path

MINUTES = 360
REPEATS = 40
CLOCK = "%H:%M:%S"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sample")
parser.add_argument("start", help="as 08:30:00")
parser.add_argument("heated", choices=["yes", "no"])
parser.add_argument("output", type=Path)
arguments = parser.parse_args()

chance = random.Random(arguments.sample)
start = datetime.strptime(arguments.start, CLOCK)
usual = 37 if arguments.heated == "yes" else 20

lines = [f"{start + timedelta(minutes=minute):{CLOCK}}\t{chance.gauss(usual, 0.5):.2f}\n" for minute in range(MINUTES)]
lines += chance.sample(lines, REPEATS)
chance.shuffle(lines)
arguments.output.write_text("".join(lines))
