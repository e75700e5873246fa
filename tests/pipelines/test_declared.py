"""What is recorded of declared files, and what follows when they are not there."""

import os

import pytest

from tests.pipelines.site import sha256
from tests.support.yard import alive, eventually


@pytest.mark.parametrize("sandbox", ["", "--sandbox"])
def test_sizes_checksums_and_phases_are_recorded(site, sandbox):
    data = os.urandom(1_300_000)
    site.write("data", data), site.write("ref/a", "12"), site.write("ref/deep/b", "345")
    options = f"{sandbox} --in data --in ref --out new/copy --out tree"
    [attempt] = site.bash(options, "cp data new/copy; cp -r ref tree")
    (file_in, folder_in), (file_out, folder_out) = attempt["inputs"], attempt["outputs"]
    assert file_in == {"path": "data", "bytes": len(data), "sha256": sha256(data)}
    assert file_out == file_in | {"path": "new/copy"}
    assert folder_in["bytes"] == 5
    assert folder_out == folder_in | {"path": "tree"}
    phases = {phase["name"]: phase for phase in attempt["phases"]}
    assert list(phases) == ["stage-in", "command", "stage-out"] + ["publish"] * bool(sandbox)
    assert all(phase["wall_seconds"] > 0 for phase in phases.values())
    assert {phases[name]["bytes"] for name in phases if name != "command"} == {len(data) + 5 if sandbox else 0}


@pytest.mark.parametrize("sandbox", ["", "--sandbox"])
def test_a_missing_input_fails_before_the_command(site, sandbox):
    [attempt] = site.run(f"{sandbox} --in absent", "touch", site.folder / "ran", expect=None)
    assert (attempt["cause"], site.has("ran")) == ("start", False)
    assert "no such input: absent" in site.why()


def test_missing_outputs_fail_without_a_long_wait_for_each(site):
    attempts = site.run("--array 1-30 -j 1 --out {task}.out", "true", expect=1)
    assert {each["cause"] for each in attempts} == {"output"}
    assert sum(each["phases"][-1]["wall_seconds"] for each in attempts) < 30
    assert "was not made" in site.why()


@pytest.mark.parametrize("name", ["old/file", "old"])
def test_an_output_left_untouched_fails_and_one_written_alike_does_not(site, name):
    site.write("old/file", "same\n")
    [attempt] = site.run(f"--out {name}", "true", expect=1)
    assert (attempt["cause"], attempt["error"]) == ("output", f"output {name} was left untouched")
    site.bash(f"--out {name}", "echo same > old/file")


def test_an_output_that_shows_up_late_counts(site):
    job = site.begin("--out late", "echo $$ > pid")
    [pid] = site.await_file("pid")
    eventually(lambda: not alive(pid))
    site.write("draft", "at last").rename(site.folder / "late")
    site("wait", job)
    assert site.attempts(job)[0]["outputs"][0]["sha256"] == sha256(b"at last")
