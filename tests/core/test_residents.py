"""Resident processes are costly to start, so a step gets them one by one and keeps them while it can."""

import pytest

from jobyard.model.spec import Ladder
from tests.simulator.world import GIB


def processes(job):
    return len({execution.allocation for execution in job.executions})


def test_one_process_until_it_is_ready_and_then_twice_as_many_each_time(yard):
    yard.add_worker("c1", cpus=8)
    job = yard.submit(1000, seconds=5, ready_in=10, resident=True)
    assert job.reason.summary == "waiting for its resident processes: 0 of 1 are ready"
    seen = []
    for _ in range(4):
        yard.advance(1)
        seen.append(processes(job))
        yard.advance(9.1)
    assert seen == [1, 2, 4, 8]


def test_no_process_starts_that_would_be_ready_only_when_the_work_is_done(yard):
    yard.add_worker("c1", cpus=8)
    job = yard.submit(200, seconds=0.1, ready_in=10, resident=True)
    yard.run_until_idle()
    assert processes(job) <= 2


def test_processes_that_keep_failing_to_initialise_end_the_step(yard):
    yard.add_worker("c1", cpus=8)
    job = yard.submit(100, ready_in=1, initialises=lambda _: False, resident=True)
    yard.run_until_idle()
    assert (len(job.executions), job.counts) == (3, {"failed": 1, "cancelled": 99})


def test_a_step_gives_up_processes_to_another_user(yard):
    yard.add_worker("c1", cpus=4, trust=frozenset({"ann"}))
    job = yard.submit(1000, ready_in=1, resident=True)
    yard.advance(10)
    other = yard.submit(100, user="ann")
    yard.advance(5.5)
    assert (job.counts["running"], other.counts["running"]) == (2, 2)


@pytest.fixture
def idle(yard):
    """An open step, whose process waits for more."""
    yard.add_worker("c1", cpus=2)
    job = yard.submit(1, ready_in=2, resident=True, open=True)
    yard.run_until_idle()
    return job


@pytest.mark.parametrize(("pause", "started"), [(50, 1), (70, 2)])
def test_an_idle_process_is_kept_for_a_while_even_across_a_restart(yard, idle, pause, started):
    yard.restart_server()
    yard.advance(pause)
    idle.extend(1)
    yard.run_until_idle()
    assert processes(idle) == started


def test_an_idle_process_makes_way_for_a_task_that_needs_its_room(yard, idle):
    assert yard.submit(1, cpus=2000).counts == {"running": 1}


def test_or_its_part_of_its_user_s_limit(yard, idle):
    yard.add_queue("default", max_cpus_per_user=1000)
    assert yard.submit(1).counts == {"running": 1}


def test_an_idle_process_that_no_longer_suits_its_step_does_not_hold_it_up(yard, idle):
    idle.steer("alter", mem=Ladder(GIB, GIB))
    idle.extend(1)
    assert idle.counts["running"] == 1


def test_an_idle_process_ends_when_its_step_is_sealed(yard, idle):
    idle.seal()
    assert (yard.witness.warden.allocations, idle.settled) == ({}, True)
