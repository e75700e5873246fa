"""Tasks outlive the server."""

import hashlib
import os
import random
import signal

import psutil

from tests.support.hosts import (
    frozen,
    history,
    invite,
    let_go,
    listen,
    started,
    submit_gated,
    until_open,
)
from tests.support.yard import alive, eventually


def test_every_task_runs_exactly_once_through_twenty_kills_of_the_server(yard):
    kills, share, chance = 20, 100, random.Random(20)
    names = yard.folder / "names"
    names.touch()
    # Each kill opens the way for another share of the tasks, so that the job cannot end before the last.
    line = f"{until_open(share)}; echo $JOBYARD_TASK >> names"
    job = yard.submit("--array", f"0-{(kills + 1) * share - 1}", "--", "sh", "-c", line)
    client = yard.client()
    for kill in range(kills):
        pid, moment = client.start_server().pid, kill * share + chance.randrange(share // 2)
        (yard.folder / f"open.{kill}").touch()
        eventually(lambda moment=moment: names.read_text().count("\n") > moment)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda pid=pid: not alive(pid))
    (yard.folder / f"open.{kills}").touch()
    yard("wait", job)
    assert sorted(map(int, names.read_text().split())) == list(range((kills + 1) * share))
    assert yard.causes(job) == ["ok"] * (kills + 1) * share


def test_large_output_written_while_the_server_is_away_arrives_whole(yard):
    job = submit_gated(yard, then="head -c 100000000 /dev/urandom | tee copy")
    task = started(yard)
    [worker] = yard.processes("jobyard.worker")
    yard.kill_server()
    let_go(yard)
    eventually(lambda: not alive(task))
    assert worker.memory_info().rss < 100_000_000
    yard("wait", job)
    assert (
        hashlib.sha256(yard("logs", job).stdout).digest()
        == hashlib.sha256((yard.folder / "copy").read_bytes()).digest()
    )
    assert yard.causes(job) == ["ok"]


def test_a_server_frozen_past_the_lease_calls_no_worker_lost(yard):
    listen(yard, "--lease", "3s")
    invitation = invite(yard)
    yard.add_worker("far", "--join", invitation, "--cpus", 1)
    job = submit_gated(yard)
    task = psutil.Process(started(yard))
    yard.add_worker("spare", "--cpus", 1)
    with frozen(yard.server_pid()):
        eventually(lambda: task.status() == psutil.STATUS_STOPPED)
    let_go(yard)
    yard("wait", job)
    assert history(yard, job) == [("far", "ok")]


def test_a_task_whose_worker_died_with_the_server_runs_again(yard):
    job = submit_gated(yard)
    first = started(yard)
    everything = yard.processes("jobyard.server") + yard.processes("jobyard.worker")
    everything += yard.processes("jobyard.worker.launcher")
    with frozen(*(process.pid for process in everything)):
        for process in everything:
            process.kill()
    yard("server", "start")
    started(yard, attempt=2)
    assert not alive(first)
    let_go(yard)
    yard("wait", job)
    assert yard.causes(job) == ["lost", "ok"]
