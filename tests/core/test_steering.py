"""What users do to submitted work, and what follows a job's end."""

import pytest

from jobyard.core.events import Closing
from jobyard.model.errors import Refused
from tests.simulator.work import Work


def test_hold_lets_a_started_task_finish_and_takes_the_others_back(yard):
    yard.add_worker("c1")
    job = yard.submit(1000, seconds=0.005)
    yard.advance(0.5)
    job.steer("hold")
    assert yard.run_until_idle() < 0.02
    assert job.counts == {"succeeded": len(job.executions), "held": 1000 - len(job.executions)}
    job.steer("release")
    yard.run_until_idle()
    assert len(job.executions) == job.counts["succeeded"] == 1000


def test_retry_reopens_only_what_did_not_succeed_with_a_fresh_budget(yard):
    yard.add_worker("c1")
    job = yard.submit(3, ends=lambda execution: int(execution.position == 1 and execution.number < 4), retries=1)
    job.tasks[2].steer("cancel")
    yard.run_until_idle()
    assert job.steer("retry") == 2
    yard.run_until_idle()
    assert [(task.state, len(task.attempts)) for task in job.tasks] == [("succeeded", n) for n in (1, 4, 1)]


def test_max_failures_cancels_the_rest_and_counts_anew_after_a_retry(yard):
    yard.add_worker("c1")
    job = yard.submit(1000, seconds=0.001, ends=lambda execution: int(execution.position >= 100), max_failures=3)
    for _ in range(2):
        yard.run_until_idle()
        assert job.counts == {"succeeded": 100, "failed": 3, "cancelled": 897}
        assert job.tasks[-1].note == "--max-failures 3 was reached"
        job.steer("retry")


@pytest.mark.parametrize("sound", range(6))
def test_no_batch_is_on_its_way_when_max_failures_is_reached(yard, sound):
    yard.network.latency = 0.05
    yard.add_worker("c1")
    job = yard.submit(1000, seconds=0.0001, ends=lambda execution: int(execution.position >= sound), max_failures=3)
    yard.run_until_idle()
    assert job.counts["failed"] == 3


def test_max_failures_applies_as_soon_as_it_is_altered_to_what_has_been_reached(yard):
    yard.add_worker("c1")
    job = yard.submit(10, seconds=10, ends=lambda execution: int(execution.position == 0))
    yard.advance(15)
    job.steer("alter", max_failures=1)
    assert job.counts == {"failed": 1, "running": 1, "cancelled": 8}


def test_a_drained_host_finishes_its_task_and_takes_no_other_until_it_is_resumed(yard):
    yard.add_worker("c1")
    job = yard.submit(2)
    yard.advance(0.5)
    yard.steer_host("drain", "c1")
    yard.advance(10)
    assert job.counts == {"succeeded": 1, "waiting": 1}
    yard.steer_host("resume", "c1")
    yard.run_until_idle()
    assert job.counts == {"succeeded": 2}


def test_a_notice_is_sent_each_time_a_job_ends(yard):
    yard.add_worker("c1")
    job = yard.submit(2, ends=lambda execution: int(execution.number <= execution.position), notice=Work())
    yard.run_until_idle()
    job.steer("retry")
    yard.run_until_idle()
    told = [(each.variables["JOBYARD_STATE"], each.variables["JOBYARD_FAILED"]) for each in job.notices]
    assert told == [("failed", "1"), ("succeeded", "0")]


def test_the_server_stops_under_running_tasks_only_by_force_and_they_run_again(yard):
    yard.add_worker("c1")
    task = yard.submit_task(seconds=10)
    yard.advance(1)
    with pytest.raises(Refused, match="running 1 task"):
        yard.tell(Closing(force=False))
    yard.tell(Closing(force=True))
    yard.advance(100)
    assert task.state == "waiting"
    yard.restart_server()
    yard.run_until_idle()
    assert task.story == [("c1", "preempted"), ("c1", "ok")]
