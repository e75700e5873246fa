"""A disk that takes no more refuses new work, and loses nothing that was acknowledged."""

import errno
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from jobyard.formats.submission import build
from jobyard.wire.requests import Submit
from tests.support.hosts import let_go, require_unshare, started, submit_gated, until_open
from tests.support.wire import Line
from tests.support.yard import Yard, alive, eventually


@contextmanager
def failing_writes(yard):
    pid = yard.server_pid()
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@pytest.fixture
def cramped(tmp_path):
    """A yard whose home is on a file system of 16 MB. Only its own processes have that mounted."""
    (disk := tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=16m none {disk}"
    require_unshare("-rm", "sh", "-c", mount)
    inside = ["unshare", "-rm", "sh", "-c", f"{mount} && echo mounted && exec cat"]
    with subprocess.Popen(inside, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        keeper.stdout.readline()
        with Yard(Path(f"/proc/{keeper.pid}/root{disk}") / "home", tmp_path / "work") as yard:
            yard.env["JOBYARD_HOME"] = str(disk / "home")
            yard.prefix = ["nsenter", f"--target={keeper.pid}", "-U", "-m", "--preserve-credentials"]
            yard.prefix += ["env", f"--chdir={yard.folder}"]
            yield yard


def fill(yard):
    """Returns the file that takes up the room."""
    ballast = yard.home.parent / "ballast"
    with ballast.open("ab", buffering=0) as file, pytest.raises(OSError) as full:
        while True:
            file.write(bytes(1 << 16))
    assert full.value.errno == errno.ENOSPC
    return ballast


def test_a_failed_commit_acknowledges_nothing_and_loses_nothing(yard):
    job = submit_gated(yard, then="echo result")
    task = started(yard)
    with failing_writes(yard):
        assert b"disk may be full" in yard("submit", "--", "true", expect=2).stderr
        yard("cancel", job, expect=2)
        let_go(yard)
        eventually(lambda: not alive(task))
        assert yard.counts(job) == {"running": 1}
        assert yard.status("last")["id"] == job
    yard("wait", job)
    assert (yard.causes(job), yard("logs", job).stdout) == (["ok"], b"result\n")
    yard("run", "--", "true")


def test_commits_that_fail_now_and_then_run_no_task_twice(yard):
    (yard.folder / "names").touch()
    line = f"{until_open(200)}; echo $JOBYARD_TASK | tee -a names"
    job = yard.submit("--array", "0-599", "--", "sh", "-c", line)
    for share in range(3):
        (yard.folder / f"open.{share}").touch()
        with failing_writes(yard):
            yard("submit", "--", "true", expect=2)
        eventually(lambda share=share: yard.counts(job).get("succeeded", 0) > share * 200 + 100)
    yard("wait", job)
    assert sorted(map(int, yard.await_file("names"))) == list(range(600))
    assert list(map(int, yard("logs", job).stdout.split())) == list(range(600))


def test_a_submission_that_was_done_is_not_refused_when_it_is_repeated_on_a_full_disk(yard):
    yard("server", "start")
    submit = Submit("the same id", build(["true"], {"hold": True}).spec)
    with Line.client(yard) as line:
        job = line.ask(submit)
        with failing_writes(yard):
            yard("submit", "--", "true", expect=2)
            assert line.ask(submit) == job


def test_a_stop_that_cannot_be_committed_is_refused_and_the_server_goes_on(yard):
    yard("server", "start")
    with failing_writes(yard):
        yard("server", "stop", expect=2)
    yard("run", "--", "true")


def test_on_a_full_disk_running_work_finishes_and_forgetting_makes_room(cramped):
    yard = cramped
    yard("run", "--", "head", "-c", "6000000", "/dev/zero")
    job = submit_gated(yard, then="echo result")
    started(yard)
    fill(yard)
    assert b"forget" in yard("submit", "--", "true", expect=2).stderr
    assert yard.counts(job) == {"running": 1}
    let_go(yard)
    yard("wait", job)
    assert (yard.causes(job), yard("logs", job).stdout) == (["ok"], b"result\n")
    yard("forget", 1)
    yard("run", "--", "true")


def test_output_that_does_not_fit_waits_at_the_worker_until_there_is_room(cramped):
    yard = cramped
    job = submit_gated(yard, then="head -c 5000000 /dev/urandom | tee copy")
    task = started(yard)
    ballast = fill(yard)
    let_go(yard)
    eventually(lambda: not alive(task) and not (yard.home / "reserve").exists())
    yard("submit", "--", "true", expect=2)
    assert yard.counts(job) == {"running": 1}
    ballast.unlink()
    yard("wait", job)
    assert yard("logs", job).stdout == (yard.folder / "copy").read_bytes()
    assert yard.causes(job) == ["ok"]


def test_a_job_whose_output_can_never_fit_can_be_cancelled_and_forgotten(cramped):
    yard = cramped
    job = yard.submit("--", "sh", "-c", "head -c 40000000 /dev/zero; echo $$ > pid; sleep 300")
    [task] = yard.await_file("pid")
    eventually(lambda: not (yard.home / "reserve").exists())
    yard("cancel", job)
    yard("wait", job, expect=1, timeout=20)
    assert not alive(task)
    yard("forget", job)
    yard("run", "--", "true")


def test_a_server_starts_on_a_full_disk_to_show_and_forget_jobs(cramped):
    yard = cramped
    yard("run", "--", "head", "-c", "6000000", "/dev/zero")
    yard("server", "stop")
    fill(yard)
    assert yard.counts(1) == {"succeeded": 1}
    yard("submit", "--", "true", expect=2)
    yard("forget", 1)
    yard("run", "--", "true")
