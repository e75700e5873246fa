"""A home that an earlier version wrote opens whole. `make.sh` says what is in it."""

import shutil
from pathlib import Path

import pytest

from jobyard.store.database import VERSION


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_its_records_are_there_and_its_work_goes_on(yard, version):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{version}.tar.gz"), yard.home, filter="data")
    assert [(each["task"], each["exit_code"]) for each in yard.attempts(1)] == [("S1", 0), ("S2", 3)]
    assert b"oops" in yard("why", 1).stdout
    assert yard("logs", 2).stdout == b"".join(b"%d\n" % number for number in range(1, 20001))
    assert {each["project"]: each["attempts"] for each in yard.lines("usage", "--by", "project")}["p"] == 2
    assert [each["weight"] for each in yard.lines("queue", "list") if each["name"] == "night"] == [2]
    assert [each["name"] for each in yard.lines("service", "list")] == ["clock"]
    assert [each["cpus"] for each in yard.lines("reservation", "list")] == [0.5]
    yard("release", 3)
    yard("wait", 3, 4)
    assert yard("logs", 3).stdout + yard("logs", 4).stdout == b"1\n2\n3\nlast\n"
    assert b"the database is sound" in yard("doctor").stdout
