"""When an attempt ends, however it ends, all that it started is gone."""

import signal

from tests.running.tasks import ONE_AT_A_TIME, await_words, only_attempt, python, sh, words
from tests.support.yard import alive

TWO_SLEEPS = "sleep 300 & echo $! >>pids; setsid sleep 300 & echo $! >>pids"


def test_cancel_ends_even_a_process_in_a_session_of_its_own(yard):
    job = yard.submit(*sh(f"{TWO_SLEEPS}; wait"))
    sleeps = await_words(yard, "pids", 2)
    yard("cancel", job)
    yard("wait", job, expect=1)
    assert not any(map(alive, sleeps))
    assert yard.causes(job) == ["cancelled"]


def test_a_task_past_its_time_fails_whether_it_dies_exits_well_or_ignores_the_signal(yard):
    react = "case {task} in 2) trap 'exit 0' TERM ;; 3) trap '' TERM ;; esac; sleep 300 & wait"
    yard("run", "--array", "1-3", "--time", "1s", "--grace", "1s", *sh(react), expect=1)
    attempts = yard.attempts(1)
    endings = [(each["cause"], each["exit_code"], each["signal"]) for each in attempts]
    assert endings == [("time", None, signal.SIGTERM), ("time", 0, None), ("time", None, signal.SIGKILL)]
    assert all(each["wall_seconds"] >= least for each, least in zip(attempts, (1, 1, 2), strict=True))
    assert yard.counts(1) == {"failed": 3}


def test_a_cancel_that_races_the_start_leaves_nothing_behind(yard):
    client = yard.client()
    for _ in range(30):
        job = client.submit(["sleep", "60"], env={"TEST_MARK": yard.mark}, grace=1)
        job.cancel()
        assert job.wait(timeout=30) is False
        assert job.status().state == "cancelled"
    assert yard.processes("sleep") == []
    assert yard.hosts()["here"]["cpus_used"] == 0


def test_the_grace_lets_a_handler_finish_with_what_it_starts(yard):
    job = yard.submit(*sh("trap 'sleep 0.2 && echo saved; exit 5' TERM; sleep 300 & echo >ready; wait"))
    yard.await_file("ready")
    yard("cancel", job)
    yard("wait", job, expect=1)
    assert yard("logs", job).stdout == b"saved\n"
    assert only_attempt(yard)["exit_code"] == 5


def test_a_task_that_has_stopped_itself_still_hears_its_sigterm(yard):
    yard("run", "--time", "0.3s", "--grace", "1h", *sh("kill -STOP $$"), expect=128 + signal.SIGTERM)
    assert yard.causes(1) == ["time"]


def test_a_tree_that_keeps_forking_and_ignores_sigterm_is_ended_whole(yard):
    breed = "trap '' TERM; breed() { while :; do (setsid sleep 300 &); echo . >>born; sleep 0.01; done; }"
    job = yard.submit("--grace", "0.1s", *sh(f"{breed}; breed & breed & breed"))
    await_words(yard, "born", 20)
    yard("cancel", job)
    yard("wait", job, expect=1)
    assert yard.processes("sleep") == yard.processes("sh") == []


def test_what_a_successful_command_leaves_running_is_ended_and_counted(yard):
    yard("run", *sh(TWO_SLEEPS))
    assert not any(map(alive, words(yard, "pids")))
    attempt = only_attempt(yard)
    assert (attempt["cause"], attempt["leftover_processes"]) == ("ok", 2)


def test_a_leftover_that_keeps_changing_its_pid_is_gone_before_the_next_task(yard):
    hop = python("""
        import fcntl, os, signal, time
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails while a process of the first task lives
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while os.environ["JOBYARD_TASK"] == "1" and os.fork() == 0:
            time.sleep(0.002)
        os._exit(0)
    """)
    yard("run", "--array", "1-2", *ONE_AT_A_TIME, "--grace", "0.1s", *hop)
    assert yard.causes(1) == ["ok", "ok"]
