"""Who gets which resources, and when."""

import pytest

from jobyard.model.errors import Refused
from jobyard.model.spec import Ladder
from tests.simulator import soak
from tests.simulator.world import GIB


def cards(job):
    return sorted(execution.allocation.gpu_ids for execution in job.executions)


def test_a_higher_priority_goes_first_and_stops_nothing(yard):
    yard.add_worker("c1")
    low, high = yard.submit(3), yard.submit(3, priority=1)
    yard.run_until_idle()
    order = sorted(low.executions + high.executions, key=lambda each: each.started)
    assert [each.allocation.job for each in order] == [low.id, *[high.id] * 3, low.id, low.id]


def test_room_gathers_for_a_large_task_of_higher_priority(yard):
    yard.add_worker("c1", cpus=4)
    yard.submit(100, seconds=lambda execution: 1 + execution.position % 4)
    large = yard.submit_task(cpus=4000, priority=1)
    yard.advance(5.5)
    assert large.state == "succeeded"


def test_only_tasks_that_end_in_time_pass_a_large_one(yard):
    yard.add_worker("c1", cpus=2)
    yard.submit_task(seconds=100, time=Ladder(120, 120))
    large = yard.submit_task(cpus=2000)
    endless, long, short = [yard.submit_task(time=limit) for limit in (None, Ladder(200, 200), Ladder(60, 60))]
    yard.advance(2)
    assert [each.state for each in (large, endless, long, short)] == ["waiting", "waiting", "waiting", "succeeded"]
    yard.run_until_idle()
    assert large.executions[0].started < min(endless.executions[0].started, long.executions[0].started)


@pytest.mark.parametrize("cpus", [2, 4])
def test_a_small_job_does_not_wait_out_a_huge_one(yard, cpus):
    yard.add_worker("c1", cpus=cpus)
    yard.submit(20_000, seconds=0.01)
    yard.advance(1)
    small = yard.submit(3, seconds=0.01)
    yard.advance(1)
    assert small.counts == {"succeeded": 3}


def test_jobs_that_hold_the_same_go_in_the_order_of_their_submission(yard):
    yard.add_worker("c1")
    tasks = [yard.submit_task() for _ in range(5)]
    yard.run_until_idle()
    starts = [task.executions[0].started for task in tasks]
    assert starts == sorted(starts)


def test_short_tasks_go_back_from_behind_a_long_one(yard):
    yard.add_worker("c1", cpus=2)
    job = yard.submit(500, seconds=lambda execution: 100 if execution.position == 100 else 0.001)
    yard.advance(2)
    assert job.counts == {"running": 1, "succeeded": 499}


def test_max_running_holds_across_hosts_and_can_be_altered(yard):
    yard.add_workers(2, cpus=4)
    job = yard.submit(40, seconds=10, max_running=3)
    assert job.counts["running"] == 3
    job.steer("alter", max_running=6)
    assert job.counts["running"] == 6
    job.steer("alter", max_running=1)
    yard.advance(11)
    assert job.counts["running"] == 1


def test_whole_gpus_are_handed_out_by_id(yard):
    yard.add_worker("c1", cpus=8, gpu_ids=("2", "3", "5", "7", "8"))
    job = yard.submit(3, gpus=2000)
    yard.advance(0.5)
    assert cards(job) == [("2", "3"), ("5", "7")]


def test_fractions_share_a_card_so_that_whole_ones_stay_whole(yard):
    yard.add_worker("c1", cpus=8, gpu_ids=("0", "1"))
    halves, whole = yard.submit(2, gpus=500), yard.submit(1, gpus=1000)
    yard.advance(0.5)
    assert (cards(halves), cards(whole)) == ([("0",), ("0",)], [("1",)])


def test_a_card_is_skipped_while_an_outside_process_holds_it(yard):
    host = yard.add_worker("c1", cpus=8, gpu_ids=("0", "1"))
    host.occupy_gpus("0")
    yard.advance(1)
    job = yard.submit(2, gpus=1000, seconds=100)
    yard.advance(1)
    assert cards(job) == [("1",)]
    host.occupy_gpus()
    yard.advance(1)
    assert cards(job) == [("0",), ("1",)]


@pytest.mark.parametrize(
    "needs", [{"where": "site == 'lab'"}, {"resource": (("licence", 1),)}, {"mem": Ladder(20 * GIB, 20 * GIB)}]
)
def test_needs_that_no_host_meets_are_refused_or_wait_for_one_that_does(yard, needs):
    yard.add_worker("c1")
    with pytest.raises(Refused, match="nothing was submitted"):
        yard.submit(1, **needs)
    job = yard.submit(3, wait_for_hosts=True, **needs)
    yard.add_worker("c2", mem=32 * GIB, named=(("licence", 1),), labels=(("site", "lab"),))
    yard.run_until_idle()
    assert [task.story for task in job.tasks] == [[("c2", "ok")]] * 3


def test_a_start_time_is_kept_across_a_restart(yard):
    yard.add_worker("c1")
    start = yard.now + 100
    task = yard.submit_task(start=start)
    yard.restart_server()
    yard.run_until_idle()
    assert task.executions[0].started == pytest.approx(start, abs=0.01)


def test_room_that_was_kept_for_a_higher_priority_is_freed_when_that_job_is_cancelled(yard):
    yard.add_worker("c1", cpus=2)
    yard.submit_task(seconds=100)
    large = [yard.submit_task(cpus=2000, priority=1) for _ in range(2)]
    small = yard.submit_task()
    large[0].steer("cancel")
    assert small.state == "waiting"
    large[1].steer("cancel")
    assert small.state == "running"


@pytest.mark.parametrize("seed", [20731, 20940])
def test_a_task_that_falls_overdue_does_not_change_what_may_backfill(seed):
    assert soak.run(seed).world.witness.executions
