"""Joins the table of samples with their means."""

import argparse
import csv
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("samples", type=Path)
parser.add_argument("means", type=Path, help="a folder with a file for each sample")
parser.add_argument("output", type=Path)
arguments = parser.parse_args()

with arguments.samples.open(encoding="utf-8-sig", newline="") as samples, arguments.output.open("w") as output:
    print("sample", "heated", "readings", "degrees", sep="\t", file=output)
    for row in csv.DictReader(samples, delimiter="\t"):
        readings, degrees = (arguments.means / f"{row['sample']}.tsv").read_text().split()
        print(row["sample"], row["heated"], readings, degrees, sep="\t", file=output)
