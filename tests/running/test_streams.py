"""A task's input and output, whether kept or sent to files."""

import hashlib
import os
import random
import re
from pathlib import Path

import pytest

from tests.running.tasks import AWAIT_GO, go, only_attempt, python, sh
from tests.support.yard import eventually

FAILS_ONCE = "echo {task}.$JOBYARD_ATTEMPT; echo err{task}.$JOBYARD_ATTEMPT >&2; [ $JOBYARD_ATTEMPT = 2 ]"


def peak_memory(pid):
    """0 once it has ended."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) << 10 if found else 0


def digest_and_peak(command):
    digest, peak = hashlib.sha256(), 0
    while data := command.stdout.read(1 << 20):
        digest.update(data)
        peak = max(peak, peak_memory(command.pid))
    assert command.wait() == 0
    return digest.digest(), peak


def test_200_megabytes_come_back_exactly_and_are_never_all_in_memory(yard):
    source, expected = random.Random(1), hashlib.sha256()
    for _ in range(200):
        expected.update(source.randbytes(1 << 20))
    write = python("""
        import random, sys
        source = random.Random(1)
        for _ in range(200):
            sys.stdout.buffer.write(source.randbytes(1 << 20))
    """)
    ran, run_peak = digest_and_peak(yard.start("run", *write))
    kept, logs_peak = digest_and_peak(yard.start("logs", 1))
    assert ran == kept == expected.digest()
    assert max(run_peak, logs_peak, *(peak_memory(process.pid) for process in yard.processes())) < 120 << 20
    yard("forget", 1)  # pytest keeps the folders of its last few runs


def test_reopening_stderr_loses_nothing(yard):
    thrice = sh("echo one >&2; echo two >/dev/stderr; echo three >&2")
    yard("run", *thrice)
    yard("run", "--stderr", "err", *thrice)
    assert yard("logs", 1, "--stderr").stdout == (yard.folder / "err").read_bytes() == b"one\ntwo\nthree\n"


def test_a_reader_that_leaves_ends_tasks_and_logs_at_once_and_in_silence(yard):
    many = yard.submit("--hold", "--array", "1-100000000", "--", "true")  # too many to list within the test's patience
    yard("run", "--", "seq", 500_000)
    for command in (f"tasks {many}", f"tasks {many} --json", "logs last"):
        done = yard.shell(f"jobyard {command} | head -1")
        assert (done.stdout.count(b"\n"), done.stderr) == (1, b"")


def test_a_submitter_without_stdin_gives_its_task_an_empty_one(yard):
    for _server in ("starts", "is up"):
        done = yard.shell("jobyard run -- cat <&-")
        assert (done.stdout, done.stderr) == (b"", b"")


def test_stream_files_are_found_from_the_tasks_directory_and_their_folders_made(yard):
    (yard.folder / "d").mkdir()
    (yard.folder / "d" / "in1").write_text("given")
    files = ("--stdin", "in{task}", "--stdout", "o/ut/{task}", "--stderr", "e/{task}")
    done = yard("run", "--array", 1, "--cwd", "d", *files, *sh("cat; echo oops >&2"))
    assert [(yard.folder / "d" / name).read_text() for name in ("o/ut/1", "e/1")] == ["given", "oops\n"]
    assert done.stdout == done.stderr == yard("logs", 1).stdout == b""


def test_both_streams_may_share_a_file_which_each_attempt_starts_afresh(yard):
    yard("run", "--array", 1, "--retries", 1, "--stdout", "both", "--stderr", "both", *sh(FAILS_ONCE))
    assert sorted((yard.folder / "both").read_text().split()) == ["1.2", "err1.2"]


@pytest.mark.parametrize(
    ("option", "path", "reason"),
    [
        ("--stdin", "/dev/stdin", "give a file"),
        ("--stdin", "absent", "No such file"),
        ("--stdin", ".", "Is a directory"),
        ("--stdout", "/dev/null/x", "folder"),
    ],
)
def test_a_stream_that_cannot_be_opened_keeps_the_task_from_starting(yard, option, path, reason):
    yard("run", option, path, "--", "touch", "ran", expect=126)
    attempt = only_attempt(yard)
    assert attempt["cause"] == "start"
    assert path in attempt["error"]
    assert reason in attempt["error"]
    assert not (yard.folder / "ran").exists()


def test_dev_stdout_is_the_tasks_own_so_stderr_can_join_it(yard):
    done = yard("run", "--stderr", "/dev/stdout", *sh("echo 1; echo 2 >&2; echo 3"))
    assert (done.stdout, done.stderr) == (b"1\n2\n3\n", b"")


def test_a_named_pipe_that_nobody_drains_does_not_put_a_task_beyond_its_limits(yard):
    os.mkfifo(yard.folder / "pipe")
    with open(yard.folder / "pipe", "r+b", buffering=0) as pipe:
        yard("run", "--time", "0.5s", "--stdout", "pipe", "--", "yes", expect=None)
        assert yard.causes(1) == ["time"]
        assert pipe.read(4) == b"y\ny\n"


@pytest.mark.parametrize("command", ["echo", "yes"])
def test_a_task_whose_output_file_is_full_does_not_succeed(yard, command):
    assert yard("run", "--stdout", "/dev/full", "--", command, expect=None).returncode != 0
    assert "No space left" in only_attempt(yard)["error"]


def test_a_failure_keeps_its_last_words_even_when_stderr_goes_to_a_file(yard):
    yard("run", "--stderr", "err", *sh("seq 5000 >&2; exit 3"), expect=3)
    assert only_attempt(yard)["last_words"] == "4998\n4999\n5000"


def test_output_written_by_a_process_that_outlives_the_shell_is_kept(yard):
    assert yard("run", "--shell", "echo late > >(sleep 0.1; cat)").stdout == b"late\n"


def test_large_outputs_of_tasks_that_run_at_once_are_never_interleaved(yard):
    done = yard("run", "--array", "1-4", *sh("yes {task} | head -c 1500000"))
    blocks = {done.stdout[at : at + 1_500_000] for at in range(0, len(done.stdout), 1_500_000)}
    assert blocks == {b"%d\n" % task * 750_000 for task in (1, 2, 3, 4)}


def test_output_comes_as_tasks_end_or_with_keep_order_as_they_were_given(yard):
    job = yard.submit("--array", "1-2", *sh(f"if [ {{task}} = 1 ]; then {AWAIT_GO}; fi; echo {{task}}"))
    as_ended, in_order = yard.start("attach", job), yard.start("attach", job, "-k")
    assert as_ended.stdout.readline() == b"2\n"
    go(yard)
    assert (as_ended.stdout.read(), in_order.stdout.read()) == (b"1\n", b"1\n2\n")


def test_an_array_shows_only_the_attempts_that_decided_its_tasks(yard):
    decided = [b"%d.2" % task for task in range(1, 61)]
    retried = ("--array", "1-60", "--retries", 1, *sh(FAILS_ONCE))
    assert yard("run", "-k", *retried).stdout.split() == decided
    done = yard("run", *retried)
    assert sorted(done.stdout.split()) == sorted(decided)
    assert sorted(done.stderr.split()) == sorted(b"err" + line for line in decided)


def test_logs_gives_the_latest_attempt_or_the_one_asked_for(yard):
    yard("run", "--array", "1-2", "--retries", 1, *sh(FAILS_ONCE))
    assert yard("logs", 1).stdout == b"1.2\n2.2\n"
    assert yard("logs", 1, "--attempt", 1).stdout == b"1.1\n2.1\n"
    assert yard("logs", "1.2", "--attempt", 1, "--stderr").stdout == b"err2.1\n"
    assert b"no attempt 3" in yard("logs", "1.2", "--attempt", 3, expect=2).stderr


def test_a_silent_latest_attempt_hides_the_output_of_the_one_before(yard):
    yard("run", "--retries", 1, *sh("[ $JOBYARD_ATTEMPT = 2 ] || { echo stale; false; }"))
    assert yard("logs", 1).stdout == b""


@pytest.mark.parametrize(("array", "address"), [("1", "1"), ("1-2", "1.2")])
def test_logs_follows_a_running_task_from_its_unfinished_line_to_its_end(yard, array, address):
    yard.submit("--array", array, *sh(f"printf early; {AWAIT_GO}; echo ' late'"))
    follower = yard.start("logs", address, "--follow")
    assert follower.stdout.read(5) == b"early"
    go(yard)
    assert (follower.stdout.read(), follower.wait()) == (b" late\n", 0)


def test_status_shows_the_last_line_of_a_tasks_progress_and_no_earlier_attempts(yard):
    report = 'if [ $JOBYARD_ATTEMPT = 1 ]; then printf "epoch 1\\nepoch 2\\n" >>"$JOBYARD_PROGRESS"; fi'
    job = yard.submit(*sh(f"{report}; echo >began$JOBYARD_ATTEMPT; {AWAIT_GO}"))
    eventually(lambda: yard.status(job)["running"] == [{"task": "1", "host": "here", "progress": "epoch 2"}])
    yard("requeue", job)
    yard.await_file("began2")
    assert [task["progress"] for task in yard.status(job)["running"]] == [""]
