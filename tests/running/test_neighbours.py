"""Hooks, pipes and processes that stand next to a task, and must neither harm it nor be harmed."""

import os
import sys

from tests.support.yard import alive, eventually


def test_post_sees_the_whole_of_a_stream_file_even_through_an_enlarged_pipe(yard):
    flood = "import fcntl, os; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(1, bytes(1 << 20)); os._exit(0)"
    options = ("--array", "1-20", "--stdout", "{task}", "--post", "[ $(wc -c <{task}) = 1048576 ]")
    yard("run", *options, "--", sys.executable, "-S", "-c", flood)
    assert yard.counts(1) == {"succeeded": 20}


def test_pre_cannot_use_up_the_commands_stdin(yard):
    (yard.folder / "in").write_text("all of it")
    assert yard("run", "--stdin", "in", "--pre", "cat", "--post", "cat", "--", "wc", "-c").stdout == b"9\n"


def test_a_named_pipe_is_not_taken_for_an_empty_stdin(yard):
    os.mkfifo(yard.folder / "pipe")
    assert b"it is a pipe" in yard("run", "--stdin", "pipe", "--", "cat", expect=126).stderr


def test_replay_spares_the_processes_that_it_inherits(yard):
    yard("run", "--", "printf", "b\\na\\n")
    yard.shell("exec jobyard replay 1 > >(sort >sorted)")
    assert yard.await_file("sorted") == ["a", "b"]


def test_a_worker_spares_the_processes_that_it_inherits(yard):
    yard("server", "start")
    worker = "sleep 300 >/dev/null 2>&1 & echo $! >neighbour; exec jobyard worker --name extra"
    yard.shell(f"bash -c '{worker}' >/dev/null 2>&1 & echo $! >worker")
    eventually(lambda: "extra" in yard.hosts())
    [pid] = yard.await_file("worker")
    yard.shell(f"kill {pid}")
    eventually(lambda: not alive(pid))
    assert alive(*yard.await_file("neighbour"))
