"""A worker that falls silent: its task never runs in two places at once, and has one outcome."""

from itertools import groupby

import psutil
import pytest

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
from tests.support.yard import alive, eventually

TICKING = "(until [ -e go ]; do echo $JOBYARD_HOST >> ticks; sleep 0.02; done) & :"


@pytest.fixture
def link(yard):
    """To the server from the host `far`."""
    listen(yard, "--lease", "3s")
    invitation = invite(yard)
    with Relay(port_of(invitation)) as relay:
        relay.worker = yard.add_worker("far", "--cpus", 1, "--join", amended(invitation, port=relay.port))
        yield relay


def start_ticking(yard, *options):
    job = submit_gated(yard, *options, first=TICKING, then="echo $JOBYARD_HOST")
    yard.await_file("ticks")
    return job, psutil.Process(started(yard))


def turns(yard):
    """The hosts on which the task has made progress, in order."""
    return [host for host, _ in groupby(yard.await_file("ticks"))]


def test_a_task_cut_off_past_its_lease_moves_and_the_first_attempt_never_goes_on(yard, link):
    job, first = start_ticking(yard)
    yard.add_worker("near")
    link.cut()
    started(yard, attempt=2)
    assert first.status() == psutil.STATUS_STOPPED
    assert "lease" in yard.hosts()["far"]["reason"]
    eventually(lambda: "near" in turns(yard))
    link.heal()
    eventually(lambda: not alive(first.pid))
    await_host(yard, "far", "up")
    let_go(yard)
    yard("wait", job)
    assert turns(yard) == ["far", "near"]
    assert history(yard, job) == [("far", "lost"), ("near", "ok")]
    assert yard("logs", job).stdout == b"near\n"


def test_a_task_that_nobody_else_took_goes_on_where_it_was_paused(yard, link):
    job, task = start_ticking(yard)
    link.cut()
    eventually(lambda: yard.counts(job) == {"waiting": 1})
    assert task.status() == psutil.STATUS_STOPPED
    link.heal()
    let_go(yard)
    yard("wait", job)
    assert history(yard, job) == [("far", "ok")]
    assert not (yard.folder / "started.1.2").exists()


def test_a_no_rerun_task_runs_on_while_cut_off_and_its_late_record_settles_it(yard, link):
    job, task = start_ticking(yard, "--no-rerun")
    yard.add_worker("near")
    link.cut()
    eventually(lambda: yard.counts(job) == {"held": 1})
    assert b"outcome unknown" in yard("why", job).stdout
    let_go(yard)
    eventually(lambda: not alive(task.pid))
    link.heal()
    eventually(lambda: yard.counts(job) == {"succeeded": 1})
    assert history(yard, job) == [("far", "ok")]
    assert (turns(yard), yard("logs", job).stdout) == (["far"], b"far\n")


def test_a_task_cancelled_while_cut_off_is_killed_when_the_link_heals(yard, link):
    job, task = start_ticking(yard)
    link.cut()
    yard("cancel", job)
    yard("wait", job, expect=1)
    link.heal()
    eventually(lambda: not alive(task.pid))
    assert yard.counts(job) == {"cancelled": 1}


def test_the_launcher_of_a_frozen_worker_pauses_its_task_in_time(yard, link):
    job, first = start_ticking(yard)
    yard.add_worker("near")
    with frozen(link.worker.pid):
        eventually(lambda: "near" in turns(yard))
        assert first.status() == psutil.STATUS_STOPPED
    eventually(lambda: not alive(first.pid))
    let_go(yard)
    yard("wait", job)
    assert turns(yard) == ["far", "near"]


def test_a_frozen_host_that_wakes_cannot_change_the_outcome(yard, link):
    job = submit_gated(yard, then="[ $JOBYARD_HOST = near ]")
    first = started(yard)
    yard.add_worker("near")
    with frozen(link.worker.pid, psutil.Process(first).ppid(), first):
        let_go(yard)
        yard("wait", job)
    await_host(yard, "far", "up")
    yard("run", "--where", "host == 'far'", "--", "true")  # so all that it had to report has arrived
    assert yard.counts(job) == {"succeeded": 1}
    assert history(yard, job) == [("far", "lost"), ("near", "ok")]


def test_a_frozen_worker_on_the_servers_host_keeps_its_task_past_any_lease(yard, link):
    near = yard.add_worker("near")
    job = submit_gated(yard, "--where", "host == 'near'")
    task = started(yard)
    with frozen(near.pid):
        link.cut()
        eventually(lambda: "lease" in yard.hosts()["far"]["reason"])  # so a lease has passed
        let_go(yard)
        eventually(lambda: not alive(task))
    yard("wait", job)
    assert history(yard, job) == [("near", "ok")]
