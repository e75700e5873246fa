"""Finished work outlives a worker that shares the home, even when no server was there to hear of it."""

import hashlib
import os

import pytest

from jobyard.wire import unconfirmed
from tests.hosts.test_deaths import LAUNCHER, WORKER, kill_at_once
from tests.support.hosts import (
    amended,
    await_host,
    frozen,
    history,
    invite,
    let_go,
    listen,
    port_of,
    started,
    submit_gated,
)
from tests.support.relay import Relay
from tests.support.yard import eventually

NOTE_RUN = "echo $JOBYARD_TASK >> runs"


def kept_files(yard):
    return sorted(yard.home.glob("unconfirmed/*/*.reports"))


def kept_records(yard):
    return [record for path in kept_files(yard) for report in unconfirmed.read(path)[1] for record in report.records]


def finish_without_a_server(yard, tasks, then):
    yard.configure(f"[worker]\ncpus = {tasks}")
    job = submit_gated(yard, "--array", f"1-{tasks}", first=NOTE_RUN, then=then)
    for task in range(1, tasks + 1):
        started(yard, task)
    yard.kill_server()
    let_go(yard)
    eventually(lambda: len(kept_records(yard)) == tasks)
    return job


def test_tasks_that_finished_while_the_server_was_down_do_not_run_again_when_their_worker_is_killed(yard):
    job = finish_without_a_server(yard, 3, then="echo said $JOBYARD_TASK; [ $JOBYARD_TASK != 2 ]")
    kill_at_once(yard, [WORKER, LAUNCHER])
    yard("wait", job, expect=1)
    assert sorted(yard.causes(job)) == ["exit", "ok", "ok"]
    assert sorted(yard.await_file("runs")) == ["1", "2", "3"]
    assert yard("logs", job).stdout == b"said 1\nsaid 2\nsaid 3\n"
    eventually(lambda: not kept_files(yard))


@pytest.mark.parametrize("killed", [[WORKER, LAUNCHER], []], ids=["dead worker", "living worker"])
def test_large_output_arrives_whole_and_once(yard, killed):
    (yard.folder / "noise").write_bytes(noise := os.urandom(30 << 20))
    job = finish_without_a_server(yard, 1, then="cat noise")
    kill_at_once(yard, killed)
    yard("wait", job)
    eventually(lambda: not kept_files(yard))
    assert hashlib.sha256(yard("logs", job).stdout).digest() == hashlib.sha256(noise).digest()
    assert yard.causes(job) == ["ok"]


def test_a_task_runs_again_if_part_of_its_output_is_damaged(yard):
    job = finish_without_a_server(yard, 1, then="head -c 10000000 /dev/zero")
    kill_at_once(yard, [WORKER, LAUNCHER])
    first, _, *_ = kept_files(yard)
    os.truncate(first, 1 << 20)
    yard("wait", job)
    assert (yard.causes(job), len(yard("logs", job).stdout), kept_files(yard)) == (["lost", "ok"], 10**7, [])


def test_records_are_kept_while_the_server_is_frozen_and_dropped_once_it_confirms(yard):
    job = submit_gated(yard)
    started(yard)
    with frozen(yard.server_pid()):
        let_go(yard)
        eventually(lambda: kept_records(yard))
    yard("wait", job)
    eventually(lambda: not kept_files(yard))


def test_a_task_that_finished_on_a_host_that_is_cut_off_is_not_lost_with_it(yard):
    listen(yard, "--lease", "4s")
    invitation = invite(yard)
    with Relay(port_of(invitation)) as link:
        yard.add_worker("far", "--join", amended(invitation, port=link.port))
        job = submit_gated(yard)
        started(yard)
        link.cut()
        let_go(yard)
        await_host(yard, "far", "unreachable")
        yard("wait", job)
    assert history(yard, job) == [("far", "ok")]
