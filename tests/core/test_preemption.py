"""Tasks of a preemptible queue are evicted only where that helps, and at the least cost."""

import pytest

from jobyard.model.spec import Ladder


@pytest.fixture
def yard(yard):
    yard.add_queue("night", preemptible=True)
    yard.add_queue("urgent", priority=1)
    return yard


def evicted(*jobs):
    return [sum(attempt.cause == "preempted" for attempt in job.attempts) for job in jobs]


def test_an_urgent_task_evicts_one_that_then_runs_again_free_of_charge(yard):
    yard.add_worker("c1", cpus=4)
    night = yard.submit(4, seconds=100, queue="night")
    urgent = yard.submit(1, queue="urgent")
    yard.advance(2)
    assert urgent.counts == {"succeeded": 1}
    yard.run_until_idle()
    assert (night.counts, evicted(night)) == ({"succeeded": 4}, [1])


@pytest.mark.parametrize("options", [{"queue": "default"}, {"queue": "night", "no_rerun": True}])
def test_other_queues_and_no_rerun_tasks_are_never_evicted(yard, options):
    yard.add_worker("c1")
    safe = yard.submit(1, seconds=100, **options)
    yard.submit(1, queue="urgent")
    yard.run_until_idle()
    assert evicted(safe) == [0]


def test_nothing_is_evicted_unless_the_claimant_can_then_start(yard):
    yard.add_workers(2, cpus=2)
    for host in yard.hosts:
        yard.submit(1, seconds=100, where=f"host == '{host}'")
    night = yard.submit(2, seconds=50, queue="night")
    yard.submit(1, cpus=2000, queue="urgent")
    yard.run_until_idle()
    assert evicted(night) == [0]


def test_nor_for_a_claimant_that_something_else_holds_back(yard):
    yard.add_worker("c1", cpus=4)
    yard.add_queue("urgent", priority=1, max_cpus_per_user=2000)
    night = yard.submit(4, seconds=100, queue="night")
    yard.submit(5, seconds=100, queue="urgent", user="ann")  # whom it does not trust
    yard.submit(5, seconds=100, queue="urgent", max_running=1)
    yard.submit(5, seconds=100, queue="urgent")
    yard.advance(50)
    assert evicted(night) == [2]


def test_as_few_as_possible_are_evicted(yard):
    yard.add_worker("c1", cpus=4)
    wide = yard.submit(1, cpus=2000, seconds=100, queue="night")
    yard.advance(10)
    narrow = yard.submit(2, seconds=100, queue="night")
    yard.submit(1, cpus=2000, queue="urgent")
    yard.advance(5)
    assert evicted(wide, narrow) == [1, 0]


def test_the_task_that_loses_least_is_evicted_on_whichever_host(yard):
    yard.add_workers(3)
    jobs = []
    for _ in range(3):
        jobs.append(yard.submit(1, seconds=100, queue="night"))
        yard.advance(10)
    yard.submit(1, queue="urgent")
    yard.advance(5)
    assert evicted(*jobs) == [0, 0, 1]


def test_a_task_that_checkpoints_loses_nothing_and_so_goes_first(yard):
    yard.add_worker("c1", cpus=2)
    saving = yard.submit(1, seconds=100, checkpoint_at=1000, queue="night")
    yard.advance(50)
    young = yard.submit(1, seconds=100, queue="night")
    yard.advance(1)
    yard.submit(1, queue="urgent")
    yard.run_until_idle()
    assert evicted(saving, young) == [1, 0]
    assert sum(each.age for each in saving.executions) == pytest.approx(100, abs=0.1)


def test_short_tasks_yield_between_tasks(yard):
    yard.add_worker("c1")
    night = yard.submit(2000, seconds=0.01, queue="night")
    yard.advance(1)
    urgent = yard.submit(1, seconds=0.01, queue="urgent")
    yard.advance(1)
    assert (urgent.counts, evicted(night)) == ({"succeeded": 1}, [0])


def test_no_more_are_evicted_while_the_first_take_their_grace_and_the_room_goes_to_the_claimant(yard):
    yard.add_workers(2, cpus=2)
    night = yard.submit(20, seconds=100, queue="night", stops_in=8)
    urgent = yard.submit(1, cpus=2000, seconds=50, queue="urgent")
    for _ in range(8):
        yard.submit(1, seconds=5, time=Ladder(5, 5), queue="night")
        yard.advance(1.1)
    assert (urgent.counts, evicted(night)) == ({"running": 1}, [2])


def test_a_restart_during_the_grace_evicts_no_more(yard):
    yard.add_workers(3)
    night = yard.submit(3, seconds=100, queue="night", stops_in=8)
    yard.submit(1, seconds=50, queue="urgent")
    yard.advance(2)
    yard.restart_server()
    yard.advance(20)
    assert evicted(night) == [1]


@pytest.mark.parametrize(("cpus", "evictions"), [(4, 2), (3, 1), (1, 0)])
def test_a_user_below_their_share_evicts_up_to_it_and_is_not_evicted_in_return(yard, cpus, evictions):
    yard.add_worker("c1", cpus=cpus, trust=frozenset({"ann"}))
    first = yard.submit(10, seconds=1000, queue="night")
    second = yard.submit(10, seconds=1000, queue="night", user="ann")
    yard.advance(900)
    assert evicted(first, second) == [evictions, 0]


def test_a_user_s_jobs_in_one_queue_do_not_evict_each_other(yard):
    yard.add_worker("c1", cpus=2)
    first = yard.submit(2, seconds=100, queue="night")
    yard.submit(2, queue="night", priority=1)
    yard.run_until_idle()
    assert evicted(first) == [0]


def test_a_card_is_freed_by_evicting_the_task_that_holds_it(yard):
    yard.add_worker("c1", cpus=4, gpu_ids=("0",))
    holder = yard.submit(1, gpus=1000, seconds=100, queue="night")
    yard.advance(10)
    bystander = yard.submit(1, seconds=100, queue="night")
    yard.submit(1, gpus=500, queue="urgent")
    yard.advance(5)
    assert evicted(holder, bystander) == [1, 0]


def test_nothing_is_evicted_on_a_worker_that_has_no_time_left_for_the_claimant(yard):
    yard.add_worker("c1", gpu_ids=("0",), ends_at=yard.now + 1000)
    night = yard.submit(1, seconds=100, queue="night")
    yard.add_worker("c2", gpu_ids=("0",))
    other = yard.submit(1, seconds=100, queue="night")
    yard.submit(2, seconds=50, time=Ladder(2000, 2000), queue="urgent")
    yard.advance(10)
    assert evicted(night, other) == [0, 1]
