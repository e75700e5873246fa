"""The launch record."""

import os
import resource
import shutil
import signal
import time

from jobyard.model.records import RUSAGE_FIELDS
from tests.running.tasks import only_attempt, python, sh


def test_a_record_says_what_ran_where_and_how_it_ended(yard):
    before = time.time()
    line = "echo $$ >pid; printf abc; echo oops >&2; sleep 0.1; exit 3"
    yard("run", "--mem", "1G", "--time", "1h", *sh(line), env=yard.env | {"TOKEN": "hunter2"}, umask=0o027, expect=3)
    attempt = only_attempt(yard)
    expected = {
        "job": 1,
        "task": "1",
        "attempt": 1,
        "host": "here",
        "cause": "exit",
        "blame": "job",
        "exit_code": 3,
        "signal": None,
        "last_words": "oops",
        "command": f"sh -c '{line}'",
        "executable": shutil.which("sh"),
        "cwd": str(yard.folder),
        "umask": 0o027,
        "cpus": 1,
        "memory_limit_bytes": 1 << 30,
        "time_limit_seconds": 3600,
        "stdout_bytes": 3,
        "stderr_bytes": 5,
        "leftover_processes": 0,
    }
    assert {key: attempt[key] for key in expected} == expected
    assert before <= attempt["started_at"] <= time.time() - attempt["wall_seconds"]
    assert attempt["wall_seconds"] >= 0.1
    assert "TOKEN" in attempt["environment"]
    assert "hunter2" not in str(attempt)
    assert attempt["soft_limits"]["RLIMIT_NOFILE"] == resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    [phase] = attempt["phases"]
    assert [str(phase["pid"])] == yard.await_file("pid")
    assert tuple(phase["rusage"]) == RUSAGE_FIELDS
    assert (attempt["machine"]["hostname"], attempt["machine"]["uid"]) == (os.uname().nodename, os.getuid())
    assert 0 < attempt["conditions"]["mem_available_bytes"] <= attempt["machine"]["mem_bytes"]


def test_a_signal_is_told_from_an_exit_code_that_looks_like_one(yard):
    yard("run", "--array", "1-2", *sh("[ {task} = 1 ] && kill -TERM $$; exit 143"), expect=1)
    endings = [(each["cause"], each["exit_code"], each["signal"]) for each in yard.attempts(1)]
    assert endings == [("signal", None, signal.SIGTERM), ("exit", 143, None)]


def test_usage_includes_a_process_that_nobody_waited_for(yard):
    orphan = python("""
        import os, time
        reading, writing = os.pipe()
        if os.fork() == 0:
            kept = b"x" * (60 << 20)
            while time.process_time() < 0.3:
                pass
        else:
            os.close(writing)
            os.read(reading, 1)
    """)
    yard("run", *orphan)
    attempt = only_attempt(yard)
    assert attempt["cpu_seconds"] >= 0.3
    assert 60 << 20 < attempt["peak_memory_bytes"] < 100 << 20
    assert not attempt["peak_memory_is_bound"]


def test_a_small_task_is_not_said_to_have_used_its_launchers_memory(yard):
    yard("run", "--param", "seconds=0,0.5", "--", "sleep", "{seconds}")
    instant, measured = yard.attempts(1)
    assert instant["peak_memory_is_bound"] or instant["peak_memory_bytes"] < 8 << 20
    assert not measured["peak_memory_is_bound"]
    assert 0 < measured["peak_memory_bytes"] < 8 << 20
