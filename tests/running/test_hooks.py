"""--setup, --pre, --post, --cleanup and --notify."""

import pytest

from tests.running.tasks import AWAIT_GO, ONE_AT_A_TIME, await_words, go, only_attempt, script, sh, words
from tests.support.yard import alive


def phases(attempt):
    return [(phase["name"], phase["exit_code"]) for phase in attempt["phases"]]


def test_setup_runs_once_and_what_it_exports_or_unsets_reaches_every_task(yard):
    script(yard.folder / "bin" / "tool", '#!/bin/sh\necho "$MODULE ${GONE-unset} ${LOCAL-unset}"\n')
    setup = "echo once >>setups; echo chatter; export MODULE=loaded PATH=$PWD/bin:$PATH; unset GONE; LOCAL=1; cd /"
    done = yard("run", "--array", "1-5", *ONE_AT_A_TIME, "--setup", setup, "--", "tool", env=yard.env | {"GONE": "1"})
    assert (done.stdout, done.stderr) == (b"loaded unset unset\n" * 5, b"chatter\n")
    assert words(yard, "setups") == ["once"]
    assert yard("run", *sh("echo ${MODULE-unset}")).stdout == b"unset\n"


def test_a_file_that_setup_sources_is_given_no_arguments(yard):
    """Conda's `activate` would take one for the name of an environment."""
    script(yard.folder / "activate", 'export CHOSEN="${1-base}"\n')
    assert yard("run", "--setup", "source ./activate", *sh("echo $CHOSEN")).stdout == b"base\n"


def test_a_failed_setup_fails_every_task_with_its_words_and_starts_none(yard):
    setup = "echo no such module >&2; false"
    yard("run", "--array", "1-3", *ONE_AT_A_TIME, "--setup", setup, "--", "touch", "ran", expect=1)
    told = [(each["cause"], each["error"], each["last_words"]) for each in yard.attempts(1)]
    assert told == [("start", "--setup failed with exit code 1", "no such module")] * 3
    assert not (yard.folder / "ran").exists()


def test_a_setup_can_be_cancelled(yard):
    job = yard.submit("--setup", "echo $$ >pid; sleep 300", "--", "touch", "ran")
    [pid] = yard.await_file("pid")
    yard("cancel", job)
    yard("wait", job, expect=1)
    assert yard.causes(job) == ["cancelled"]
    assert not alive(pid)
    assert not (yard.folder / "ran").exists()


@pytest.mark.parametrize(
    ("failing", "ran"),
    [
        ("nothing", ["pre", "command", "post", "cleanup"]),
        ("pre", ["pre", "cleanup"]),
        ("command", ["pre", "command", "cleanup"]),
        ("post", ["pre", "command", "post", "cleanup"]),
        ("cleanup", ["pre", "command", "post", "cleanup"]),
    ],
)
def test_a_failure_skips_the_later_phases_but_cleanup_whose_own_is_only_recorded(yard, failing, ran):
    def line(phase):
        return f"echo {phase}; exit {4 * (phase == failing)}"

    hooks = ("--pre", line("pre"), "--post", line("post"), "--cleanup", line("cleanup"))
    done = yard("run", *hooks, *sh(line("command")), expect=0 if failing in ("nothing", "cleanup") else 4)
    assert done.stdout.decode().split() == ran
    assert phases(only_attempt(yard)) == [(phase, 4 * (phase == failing)) for phase in ran]


def test_hooks_share_the_tasks_placeholders_and_tmpdir(yard):
    hooks = ("--pre", 'echo {task} >"$TMPDIR/f"', "--post", 'cat "$TMPDIR/f"', "--cleanup", "echo {task}")
    assert yard("run", "-k", "--array", "1-2", *hooks, "--", "true").stdout == b"1\n1\n2\n2\n"


def test_what_pre_starts_in_the_background_lasts_as_long_as_the_attempt(yard):
    yard("run", "--pre", "sleep 300 & echo $! >pid", *sh("kill -0 $(cat pid)"))
    assert not alive(*words(yard, "pid"))


def test_cleanup_follows_a_cancel_a_time_limit_and_a_missing_program(yard):
    cleanup = ("--cleanup", "echo $JOBYARD_JOB >>cleaned")
    job = yard.submit(*cleanup, *sh("echo >ready; sleep 300"))
    yard.await_file("ready")
    yard("cancel", job)
    yard("wait", job, expect=1)
    yard("run", *cleanup, "--time", "0.1s", "--", "sleep", 300, expect=None)
    yard("run", *cleanup, "--", "no-such-program", expect=127)
    assert words(yard, "cleaned") == ["1", "2", "3"]
    assert [yard.causes(job) for job in (1, 2, 3)] == [["cancelled"], ["time"], ["start"]]


def test_a_cleanup_that_hangs_is_ended_and_the_task_still_succeeds(yard):
    yard("run", "--time", "1s", "--grace", "0.1s", "--cleanup", "sleep 300", "--", "true")
    assert phases(only_attempt(yard)) == [("command", 0), ("cleanup", None)]


def test_notify_runs_once_each_time_the_job_ends_and_is_told_how(yard):
    notify = "echo $JOBYARD_JOB:$JOBYARD_STATE >>notices; false"
    yard("run", "--array", "1-3", "--notify", notify, *sh("[ -e go ]"), expect=1)
    assert await_words(yard, "notices", 1) == ["1:failed"]
    go(yard)
    yard("retry", 1)
    yard("wait", 1)
    assert await_words(yard, "notices", 2) == ["1:failed", "1:succeeded"]
    assert yard.counts(1) == {"succeeded": 3}


def test_notify_follows_a_cancel(yard):
    job = yard.submit("--notify", "echo $JOBYARD_STATE >notices", *sh(AWAIT_GO))
    yard("cancel", job)
    assert yard.await_file("notices") == ["cancelled"]
