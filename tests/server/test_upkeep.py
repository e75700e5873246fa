"""`backup`, `doctor` and `completion`."""

import os

import pytest

from jobyard.server.handlers.upkeep import SLICE_BYTES
from tests.support.yard import JOBYARD, Yard, eventually

LARGE = ("head", "-c", "200000", "/dev/urandom")


def remarks(yard, expect=0):
    return [(each["subject"], each["state"]) for each in yard.objects_in(yard("doctor", "--json", expect=expect))]


def test_a_copy_made_under_load_opens_beside_its_original_and_finishes_the_work(yard, tmp_path):
    printed = yard("run", "--", "head", "-c", 2 * SLICE_BYTES + 1, "/dev/urandom").stdout
    job = yard.submit("--array", "1-3000", "--", "echo", "{task}")
    eventually(lambda: yard.counts(job).get("succeeded"))
    yard("backup", tmp_path / "copy")
    with Yard(tmp_path / "copy", yard.folder) as copy:
        assert copy("logs", 1).stdout == printed
        for each in (copy, yard):
            each("wait", job)
            assert each("logs", job).stdout.split() == [b"%d" % task for task in range(1, 3001)]
        assert ("store", "ok") in remarks(copy)
    assert set(yard.causes(job)) == {"ok"}
    assert (tmp_path / "copy").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("folder", [".", "no/such/parent", "{home}/inside"])
def test_a_backup_that_cannot_be_made_leaves_nothing(yard, folder):
    assert b"folder" in yard("backup", folder.format(home=yard.home), expect=2).stderr
    assert not os.listdir(yard.folder) and not (yard.home / "inside").exists()


def test_the_doctor_finds_lost_output_and_an_open_home(yard):
    yard("run", "--", *LARGE)
    assert {state for _, state in remarks(yard)} <= {"ok", "warning"}
    os.truncate(yard.home / "packs" / "1" / "output", 10)
    yard.home.chmod(0o755)
    assert {("store", "fault"), ("home", "fault")} <= set(remarks(yard, expect=1))


def test_the_doctor_says_why_there_is_no_server(yard):
    yard.configure("[server]\nlease = 'soon'\n")
    assert b"config.toml cannot be used" in yard("doctor", expect=1).stdout


@pytest.mark.parametrize(
    ("words", "expected"), [("jobyard rese", b"reservation"), ("jobyard run --each-r", b"--each-row")]
)
def test_bash_completes_commands_and_options(yard, words, expected):
    line = f"""eval "$(jobyard completion bash)"; COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}
        _jobyard_completion {JOBYARD}; echo "${{COMPREPLY[@]}}" """
    assert yard.shell(line).stdout.split() == [expected]
