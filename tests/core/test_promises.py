"""Crashes and partitions at chosen moments. The simulator itself objects if a promise is broken on the way."""

import pytest

from jobyard.core.events import LeaseSet
from jobyard.model.errors import Refused
from jobyard.model.spec import Ladder


def cut_off(yard, name, seconds):
    yard.network.partition(name)
    yard.advance(seconds)
    yard.network.heal(name)


def test_a_task_that_ends_while_the_server_is_down_is_not_run_again(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=20)
    yard.advance(15)
    yard.server.crash()
    yard.advance(3000)
    yard.server.start()
    yard.run_until_idle()
    assert task.story == [("c1", "ok")]


@pytest.mark.parametrize("mishap", ["fails", "crash before", "crash after"])
@pytest.mark.parametrize("moment", [0, 0.5], ids=["as it is handed out", "as its record comes in"])
def test_a_task_runs_once_whatever_befalls_a_commit(yard, mishap, moment):
    yard.add_worker("c1")
    job = yard.draft(1)
    yard.server.request(job.submission)
    if moment:
        yard.advance(moment)
    yard.server.next_commit = mishap
    yard.advance(5)
    yard.restart_server()
    yard.run_until_idle()
    assert (job.tasks[0].story, len(job.executions)) == ([("c1", "ok")], 1)


def test_a_server_that_stalls_calls_no_worker_lost(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=100)
    yard.add_worker("c2")
    yard.server.stall(500)
    yard.run_until_idle()
    assert task.story == [("c1", "ok")]


def test_a_task_that_is_cut_off_pauses_before_it_runs_elsewhere_and_is_killed_later(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=200)
    yard.add_worker("c2")
    cut_off(yard, "c1", 100)
    yard.run_until_idle()
    assert task.story == [("c1", "lost"), ("c2", "ok")]
    assert task.executions[0].age <= 60
    assert task.attempts[0].record.wall == task.executions[0].age  # the late record is accounted


def test_a_lost_task_that_nobody_else_was_given_goes_on_where_it_paused(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=200)
    yard.advance(1)
    cut_off(yard, "c1", 100)
    assert task.story == [("c1", "lost")]
    assert yard.run_until_idle() == pytest.approx(140, abs=3)
    assert task.story == [("c1", "ok")]


def test_a_late_record_settles_a_no_rerun_task(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=90, no_rerun=True)
    yard.add_worker("c2")
    cut_off(yard, "c1", 100)
    assert (task.state, task.executions[0].ending) == ("held", 0)
    yard.run_until_idle()
    assert task.story == [("c1", "ok")]


def test_no_rerun_cannot_be_taken_from_a_running_task_since_it_would_not_pause(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=200, no_rerun=True)
    with pytest.raises(Refused, match="running as --no-rerun"):
        task.steer("alter", no_rerun=False)


def test_a_no_rerun_task_that_a_requeue_never_reached_is_not_run_beside_itself(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=200, no_rerun=True)
    yard.add_worker("c2")
    yard.network.partition("c1")
    task.steer("requeue")
    yard.advance(100)
    assert (task.state, len(task.executions)) == ("held", 1)


def test_a_worker_that_never_heard_of_a_shorter_lease_gets_its_longer_one(yard):
    host = yard.add_worker("c1")
    task = yard.submit_task(seconds=200)
    yard.add_worker("c2")
    yard.tell(LeaseSet(5))
    host.worker.connection.cut()
    yard.run_until(lambda: not host.worker.agent.welcomed and host.worker.connection)
    yard.network.partition("c1", ["down"])
    yard.advance(55)
    assert task.story == []
    yard.advance(20)
    assert task.story == [("c1", "lost")]


def test_a_shorter_lease_applies_once_the_worker_has_heard_of_it(yard):
    host = yard.add_worker("c1")
    task = yard.submit_task(seconds=200)
    yard.tell(LeaseSet(5))
    host.worker.connection.cut()
    yard.advance(5)
    cut_off(yard, "c1", 7)
    assert task.story == [("c1", "lost")]


def test_a_task_that_turns_up_does_not_go_on_beyond_max_running(yard):
    yard.add_worker("c1")
    job = yard.submit(2, seconds=200, max_running=1, hold=True)
    job.tasks[1].steer("release")
    yard.add_worker("c2")
    yard.network.partition("c1")
    yard.advance(1)
    yard.steer_host("drain", "c2")
    yard.advance(100)
    job.tasks[1].steer("hold")
    job.tasks[0].steer("release")
    yard.steer_host("resume", "c2")
    job.tasks[1].steer("release")
    yard.network.heal("c1")
    yard.run_until_idle()
    assert job.counts == {"succeeded": 2}


def test_a_task_whose_launcher_died_does_not_turn_up_when_that_report_is_repeated(yard):
    host = yard.add_worker("c1")
    task = yard.submit_task(seconds=200)
    yard.advance(1)
    urgent = yard.submit_task(seconds=200, priority=1)
    yard.network.partition("c1", ["down"])
    host.worker.kill_launcher(*host.worker.launchers)
    yard.advance(1)
    host.worker.connection.cut()
    yard.network.heal("c1")
    yard.run_until_idle()
    assert (task.story, urgent.story) == ([("c1", "lost"), ("c1", "ok")], [("c1", "ok")])


def test_time_frozen_counts_against_no_limit(yard):
    host = yard.add_worker("c1")
    task = yard.submit_task(seconds=20, time=Ladder(30, 30))
    yard.advance(10)
    host.freeze()
    yard.advance(1000)
    host.freeze(False)
    yard.advance(5)
    yard.run_until_idle()
    assert task.story == [("c1", "ok")]


def test_a_no_rerun_task_that_turns_up_unstarted_does_not_start_beyond_max_running(yard):
    host = yard.add_worker("c1")
    host.freeze()
    job = yard.submit(2, seconds=200, max_running=1, no_rerun=True)
    yard.add_worker("c2")
    yard.advance(100)
    late = job.tasks[0]
    assert late.state == "held"
    host.freeze(False)  # it reads its order at last, and is back before the launcher loses patience
    yard.run_until_idle()
    assert (len(late.attempts), job.counts) == (1, {"succeeded": 2})
