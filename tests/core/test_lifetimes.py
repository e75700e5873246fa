"""A pool's worker lives only so long."""

import pytest

from jobyard.model.errors import Refused
from jobyard.model.spec import Ladder


def causes(task):
    return [cause for _, cause in task.story]


def test_a_task_starts_only_where_its_time_fits_what_is_left(yard):
    pool = yard.add_pool(time=1000)
    job = yard.submit(3, seconds=390, time=Ladder(400, 400))
    assert yard.run_until_idle() < 3 * 390 + 20  # the old worker makes way at once
    assert [task.story for task in job.tasks] == [[("hpc-node0", "ok")]] * 2 + [[("hpc-node1", "ok")]]
    assert len(pool.submissions) == 2


def test_a_short_task_has_the_time_that_a_long_one_cannot_use(yard):
    yard.add_worker("c1", ends_at=yard.now + 1000)
    long, short = yard.submit(1, time=Ladder(2000, 2000)), yard.submit(1)
    yard.advance(5)
    assert short.counts == {"succeeded": 1}
    assert (long.reason.cause, long.reason.summary) == ("time", "no worker has enough time left for them")


def test_a_time_that_no_worker_has_is_refused(yard):
    yard.add_pool(time=3600)
    with pytest.raises(Refused, match="No worker lives long enough for a --time of 1h"):
        yard.submit(1, time=Ladder(3600, 3600))


def test_a_time_doubles_no_further_than_a_worker_lives(yard):
    yard.add_pool(time=1000)
    task = yard.submit_task(seconds=5000, time=Ladder(400, 10_000))
    yard.run_until_idle()
    assert (task.state, [each.order.limits.time for each in task.executions]) == ("failed", [400, 800, 970])


def test_a_worker_that_was_slow_to_start_still_takes_the_task_that_it_was_sent_for(yard):
    pool = yard.add_pool(time=1000, start_seconds=100)
    task = yard.submit_task(seconds=500, time=Ladder(950, 950))
    yard.run_until_idle()
    assert (task.state, len(pool.submissions)) == ("succeeded", 1)


def test_a_task_that_uses_up_a_whole_life_fails_as_time(yard):
    yard.add_pool(time=1000)
    task = yard.submit_task(seconds=5000)
    yard.run_until_idle()
    assert (task.state, causes(task)) == ("failed", ["time"])


def test_a_task_that_had_only_the_end_of_a_life_runs_again_free_on_a_new_worker(yard):
    yard.add_pool(time=1000)
    yard.submit_task(seconds=600)
    late = yard.submit_task(seconds=600)
    yard.run_until_idle()
    assert late.story == [("hpc-node0", "preempted"), ("hpc-node1", "ok")]


def test_a_no_rerun_task_of_unknown_length_does_not_start_late_in_a_life(yard):
    yard.add_pool(time=1000)
    yard.submit_task(seconds=600)
    late = yard.submit_task(seconds=600, no_rerun=True)
    yard.run_until_idle()
    assert late.story == [("hpc-node1", "ok")]


def test_tasks_known_to_be_long_do_not_start_late_in_a_life(yard):
    yard.add_pool(time=1000)
    job = yard.submit(3, seconds=600)
    yard.run_until_idle()
    assert [causes(task) for task in job.tasks] == [["ok"]] * 3


def test_a_job_that_is_too_long_for_what_is_left_does_not_hold_up_the_next(yard):
    yard.add_worker("c1", ends_at=yard.now + 1000)
    yard.submit(2, seconds=600)
    yard.advance(610)
    short = yard.submit(1, priority=-1)
    yard.advance(5)
    assert short.counts == {"succeeded": 1}


def test_a_checkpointing_task_is_signalled_before_each_end_and_so_outlives_many_workers(yard):
    yard.add_pool(time=1000)
    task = yard.submit_task(seconds=3000, checkpoint_at=5000, time=Ladder(9000, 9000), stops_in=5)
    yard.run_until_idle()
    assert causes(task) == ["preempted"] * 3 + ["ok"]
    assert sum(each.age for each in task.executions) == pytest.approx(3000, abs=1)


def test_a_task_that_never_saves_anything_does_not_use_up_workers_for_ever(yard):
    yard.add_pool(time=1000)
    task = yard.submit_task(seconds=3000, checkpoint_at=5000, saves=False)
    yard.run_until_idle(within=10_000)
    assert task.state == "failed"


def test_an_end_is_remembered_across_a_restart(yard):
    yard.add_pool(time=1000)
    task = yard.submit_task(seconds=1500, checkpoint_at=5000)
    yard.advance(500)
    yard.restart_server()
    yard.run_until_idle()
    assert causes(task) == ["preempted", "ok"]


def test_a_service_moves_from_one_worker_to_the_next(yard):
    yard.add_pool(time=1000)
    service = yard.add_service("db", autostart=True)
    yard.advance(6500)
    assert (service.info.state, causes(service.tasks[0])) == ("available", ["preempted"] * 6)


def test_room_stops_gathering_for_a_task_once_too_little_time_is_left_for_it(yard):
    yard.add_worker("c1", cpus=2, ends_at=yard.now + 1000)
    yard.submit(1, seconds=900)
    yard.submit(1, cpus=2000, time=Ladder(800, 800))
    small = yard.submit(1)
    yard.advance(100)
    assert small.reason.cause == "priority"
    yard.advance(100)
    assert small.counts == {"succeeded": 1}
