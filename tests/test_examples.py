"""The example pipeline, run as a reader would run it."""

import codecs
import shutil
from pathlib import Path

import pytest

from tests.support.yard import eventually

EXAMPLE = Path(__file__).parent.parent / "examples" / "pipeline"
SAMPLES = ["007", "012", "023", "040", "105"]
STEPS = ["record", "clean", "average"]

# By sample: whether it was heated, the minutes from its start until noon, and its temperature.
SUMMARY = {
    "007": ("no", 240, 20),
    "012": ("yes", 210, 37),
    "023": ("no", 165, 20),
    "040": ("yes", 120, 37),
    "105": ("no", 255, 20),
}


@pytest.fixture(autouse=True)
def example(yard):
    shutil.copytree(EXAMPLE, yard.folder, ignore=shutil.ignore_patterns("results"), dirs_exist_ok=True)


def run(yard, expect=0):
    """Returns the tasks that really ran."""
    yard("run", "-f", "pipeline.yaml", expect=expect)
    return {attempt["task"] for attempt in yard.attempts("last") if attempt["cause"] != "cached"}


def tasks_of(*samples, steps=STEPS):
    return {f"{step}/{sample}" for step in steps for sample in samples}


def summary(yard):
    _, *rows = map(str.split, (yard.folder / "results" / "summary.tsv").read_text().splitlines())
    return {sample: (heated, int(readings), round(float(degrees))) for sample, heated, readings, degrees in rows}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def save_as_on_windows(path):
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))


def test_it_runs_and_frees_its_temps(yard):
    assert run(yard) == tasks_of(*SAMPLES) | {"summary"}
    assert summary(yard) == SUMMARY
    eventually(lambda: not any(yard.folder.glob("results/raw/*")))


def test_a_second_run_redoes_nothing(yard):
    run(yard)
    assert run(yard) == set()
    assert summary(yard) == SUMMARY


def test_only_a_mended_sample_is_redone(yard):
    edit(yard.folder / "samples.tsv", "09:15:00", "9.15")
    run(yard, expect=1)
    assert yard.counts("last") == {"succeeded": 12, "failed": 1, "skipped": 3}

    edit(yard.folder / "samples.tsv", "9.15", "09:15:00")
    assert run(yard) == tasks_of("023") | {"summary"}
    assert summary(yard) == SUMMARY


def test_only_a_changed_sample_is_redone(yard):
    run(yard)
    edit(yard.folder / "samples.tsv", "08:00:00\tno", "11:00:00\tyes")
    assert run(yard) == tasks_of("007") | {"summary"}
    assert summary(yard) == SUMMARY | {"007": ("yes", 60, 37)}


def test_a_changed_script_redoes_its_step_and_what_that_changes(yard):
    run(yard)
    edit(yard.folder / "average.py", ":.1f", ":.3f")
    assert run(yard) == tasks_of(*SAMPLES, steps=["average"]) | {"summary"}


def test_it_runs_when_saved_with_crlf_and_a_bom(yard):
    save_as_on_windows(yard.folder / "pipeline.yaml")
    save_as_on_windows(yard.folder / "samples.tsv")
    run(yard)
    assert summary(yard) == SUMMARY

    argv = {attempt["task"]: attempt["argv"] for attempt in yard.attempts("last")}
    assert argv["record/007"] == ["python3", "record.py", "007", "08:00:00", "no", "results/raw/007.tsv"]
    assert argv["average/007"][2:4] == ["--until", "12:00:00"]


STEPS_WITH_LOOKALIKES = """\
  arguments:
    command: [echo, 12:00:00, no, 007, 1.10, 1e3]
  items:
    each: [12:00:00, no, 007]
    command: echo {item}
  variables:
    env: {NOON: 12:00:00, ANSWER: no, AGENT: 007}
    shell: |
      echo "$NOON" "$ANSWER" \\
        "$AGENT"
  options:
    time: 12:00:00
    cache: no
    command: true
"""


@pytest.mark.parametrize("on_windows", [False, True])
def test_values_that_look_like_numbers_and_flags_arrive_as_written(yard, on_windows):
    job_file = yard.folder / "pipeline.yaml"
    job_file.write_text(job_file.read_text() + STEPS_WITH_LOOKALIKES)
    if on_windows:
        save_as_on_windows(job_file)
    run(yard)

    assert yard("logs", "last.arguments").stdout == b"12:00:00 no 007 1.10 1e3\n"
    assert yard("logs", "last.items").stdout == b"12:00:00\nno\n007\n"
    assert yard("logs", "last.variables").stdout == b"12:00:00 no 007\n"
    assert [attempt["time_limit_seconds"] for attempt in yard.attempts("last.options")] == [12 * 3600]
    assert run(yard) == {"options"}
