"""Each call is a task: with a record, a verdict and output of its own, under the usual limits."""

import os
import signal
import sys
import time
from concurrent.futures import BrokenExecutor, CancelledError, wait

import psutil
import pytest

import jobyard
from tests.calls.functions import gated, go, mark, same, times_marked
from tests.support.hosts import frozen, invite, listen
from tests.support.yard import alive, eventually


def causes(pool):
    return [(int(attempt.task), attempt.cause) for attempt in pool.job.attempts()]


def test_a_calls_record_is_there_when_its_future_resolves(pool, yard):
    pool.submit(same, 1).result()
    [attempt] = pool.job.attempts()
    assert (attempt.task, attempt.cause, attempt.host, [each.name for each in attempt.phases]) == (
        *("1", "ok", "here"),
        ["init"],
    )
    assert attempt.peak_memory_bytes > 1 << 20
    pool.submit(divmod, 1, 0).exception()
    assert [(task["item"], task["state"]) for task in yard.lines("tasks", "last")] == [
        ("same", "succeeded"),
        ("divmod", "failed"),
    ]
    why = yard("why", "last").stdout
    assert b"ZeroDivisionError" in why and b"replay" not in why and b"retry" not in why
    assert b"executor" in yard("submit", "--after", "last", "--", "true", expect=2).stderr
    assert b"executor" in yard("retry", "last", expect=2).stderr
    assert b"no task" in yard("logs", "last.3", expect=2).stderr


def test_what_a_call_prints_is_its_own(executor, yard):
    def chatter(number):
        if number % 3 == 0:
            print(number)
            os.write(2, b"%d!" % number)

    pool = executor(1, initializer=print, initargs=["loading"])
    list(pool.map(chatter, range(1, 901)))
    printed = {int(each.task): (each.stdout_bytes, each.stderr_bytes) for each in pool.job.attempts()}
    expected = {n: (len(str(n)) + 1,) * 2 if n % 3 == 0 else (0, 0) for n in range(1, 901)}
    assert printed == expected | {1: (0, len("loading\n"))}
    assert yard("logs", "last.300").stdout == b"300\n"


@pytest.mark.parametrize(
    ("death", "verdict"),
    [("os.kill(os.getpid(), 9)", "signal"), ("os._exit(3)", "exit"), ("os._exit(0)", "output")],
)
def test_a_call_that_kills_its_process_fails_alone(executor, death, verdict):
    def work(number):
        mark(number)
        return eval(death, {"os": os}) if number in (150, 151, 299) else number

    pool = executor(1)
    every = [pool.submit(work, number) for number in range(300)]
    failures = {number: future.exception().verdict for number, future in enumerate(every) if future.exception()}
    assert failures == dict.fromkeys((150, 151, 299), verdict)
    assert [times_marked(number) for number in range(300)] == [1] * 300
    assert [task for task, _ in causes(pool)] == list(range(1, 301))


def test_a_process_that_dies_while_idle_costs_no_call(executor):
    pool = executor(1)
    os.kill(pid := pool.submit(os.getpid).result(), signal.SIGKILL)
    eventually(lambda: not alive(pid))
    assert pool.submit(os.getpid).result() != pid
    assert causes(pool) == [(1, "ok"), (2, "ok")]


def test_retries_cover_exceptions_and_crashes(executor):
    def third_time_lucky():
        mark("tries")
        return [lambda: 1 / 0, os.abort, lambda: "done"][times_marked("tries") - 1]()

    pool = executor(retries=2)
    assert pool.submit(third_time_lucky).result() == "done"
    assert causes(pool) == [(1, "exit"), (1, "signal"), (1, "ok")]


def test_the_time_limit_is_each_calls_own_and_leaves_out_initialising(executor):
    pool = executor(1, time="1s", initializer=time.sleep, initargs=[1.2])
    every = [pool.submit(time.sleep, seconds) for seconds in (0.3, 0.3, 0.3, 0.3, 60, 0)]
    assert [getattr(future.exception(), "verdict", "ok") for future in every] == ["ok"] * 4 + ["time", "ok"]


def test_a_call_over_its_memory_runs_again_with_more(executor):
    def hog():
        ballast = b"x" * (150 << 20)
        time.sleep(1)
        return len(ballast)

    pool = executor(mem="128M..256M")
    assert pool.submit(hog).result() == 150 << 20
    assert causes(pool) == [(1, "memory"), (1, "ok")]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"initializer": open, "initargs": ["weights.bin"]}, "FileNotFoundError"),
        ({"initializer": time.sleep, "initargs": [60], "init_time": "0.3s"}, "--init-time"),
        ({"setup": "exit 4"}, "--setup"),
    ],
)
def test_processes_that_never_get_ready_break_the_executor(executor, options, complaint):
    pool = executor(**options)
    pool.job.alter(start="1h")
    every = [pool.submit(same, number) for number in range(50)]
    pool.job.alter(start="0s")
    for future in every:
        with pytest.raises(BrokenExecutor, match=complaint):
            future.result()
    with pytest.raises(BrokenExecutor, match=complaint):
        pool.submit(same, 1)
    assert len(causes(pool)) <= 3


def test_one_failure_to_initialise_costs_no_call(executor):
    pool = executor(initializer=lambda: mark("starts") and times_marked("starts") == 1 and sys.exit(1))
    assert list(pool.map(same, range(5))) == list(range(5))


def test_there_is_one_process_until_it_is_ready_and_then_twice_as_many_as_are(executor, yard):
    def await_processes(count):
        eventually(lambda: os.path.exists("starts") and times_marked("starts") >= count)
        assert yard.hosts()["here"]["cpus_used"] == count / 8
        return yard.await_file("starts")

    pool = executor(cpus=0.125, initializer=lambda: gated("starts", f"go.{os.getpid()}"))
    every = [pool.submit(gated, "calls") for _ in range(100)]
    for count in (1, 2, 4):
        for pid in await_processes(count):
            go(f"go.{pid}")
    for pid in await_processes(8):
        go(f"go.{pid}")
    pool.job.cancel()
    assert all(future.cancelled() for future in wait(every).done)


def test_a_busy_executor_gives_a_process_up_to_another_job(pool, yard):
    results = pool.map(time.sleep, [0.01] * 100_000)
    eventually(lambda: pool.job.status().counts["running"] == 2)
    assert yard("run", "--", "echo", "turn").stdout == b"turn\n"
    assert {each.cause for each in pool.job.attempts()} == {"ok"}
    results.close()


def test_calls_are_paused_while_their_worker_has_no_lease(executor, yard):
    listen(yard, "--lease", "1s")
    yard.add_worker("far", "--cpus", 1, "--join", invite(yard))
    pool = executor()
    results = pool.map(gated, "ab")
    [pid] = yard.await_file("a")
    with frozen(yard.server_pid()):
        eventually(lambda: psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED)
        go()
    assert list(results) == ["a", "b"]


@pytest.mark.parametrize("calls", [0, 1])
def test_an_idle_executors_job_can_be_cancelled_and_its_server_stopped(pool, yard, calls):
    list(pool.map(same, range(calls)))
    yard("server", "stop")
    yard("cancel", pool.job.id, expect=None)
    yard("wait", pool.job.id)


def test_calls_that_wait_for_each_other_come_to_run_at_once_after_many_quick_ones(pool):
    list(pool.map(same, range(1000)))
    assert list(pool.map(gated, "ab", "ba")) == ["a", "b"]


def test_a_call_does_not_wait_for_ever_behind_one_that_was_taken_for_quick(executor, yard):
    pool = executor(initializer=time.sleep, initargs=[0.3])
    list(pool.map(same, range(100)))
    first = pool.submit(gated, "a", "b")
    yard.await_file("a")
    assert (pool.submit(mark, "b").result(), first.result()) == ("b", "a")


def test_no_process_is_started_that_would_be_ready_only_after_the_work(executor):
    pool = executor(initializer=time.sleep, initargs=[2])
    list(pool.map(time.sleep, [0.001] * 20))
    pool.shutdown()
    assert [phase.name for attempt in pool.job.attempts() for phase in attempt.phases] == ["init"]


def test_an_idle_executor_gives_way_to_other_work(pool, yard):
    list(pool.map(gated, "ab", "ba"))
    assert yard("run", "--cpus", 2, "--", "echo", "both").stdout == b"both\n"
    assert pool.submit(same, 1).result() == 1


def test_cancelling_the_job_cancels_its_futures_and_stops_their_processes(executor, yard):
    pool = executor(1)
    every = [pool.submit(gated, name) for name in "abc"]
    [pid] = yard.await_file("a")
    yard("cancel", pool.job.id)
    for future in every:
        with pytest.raises(CancelledError):
            future.result()
    assert not alive(pid)
    with pytest.raises(jobyard.Broken, match="cancelled"):
        pool.submit(same, 1)


def test_a_child_that_a_call_forks_answers_for_nothing(pool):
    def fork():
        if not (child := os.fork()):
            sys.exit(5)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert [pool.submit(fork).result(), pool.submit(same, 1).result()] == [5, 1]


def test_a_job_shows_as_a_table_in_which_text_stays_text(yard):
    with jobyard.Client() as client:
        items = ["<b>$x$", *map(str, range(20)), "\udcff"]
        job = client.submit("[ {item} != 15 ]", shell=True, each=items, name="a & b")
        job.wait()
        html = job._repr_html_()
    html.encode()
    assert "a &amp; b: 1 failed, 21 succeeded" in html
    assert html.index("<td>15</td>") < html.index("&lt;b&gt;<span>$</span>x")
    assert "and 12 more tasks" in html


def test_tasks_that_are_handed_out_behind_another_are_listed_as_waiting(executor):
    pool = executor(1)
    list(pool.map(same, range(500)))  # so that batches are large
    every = [pool.submit(gated), *(pool.submit(same, number) for number in range(99))]
    eventually(lambda: os.path.exists("started") and pool.job.status().total == 600)
    assert [(task.task, task.attempts) for task in pool.job.tasks("running")] == [("501", 1)]
    assert [task.attempts for task in pool.job.tasks("waiting")] == [0] * 99
    assert [task.state for task in pool.job.tasks()][500:] == ["running"] + ["waiting"] * 99
    go()
    wait(every)
