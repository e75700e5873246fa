"""Room gathers for a wide task, and what will be gone in time may use it meanwhile."""

import pytest

from jobyard.model.spec import Ladder
from tests.simulator.world import GIB


def uneven(execution):
    return 5 + execution.position % 7


@pytest.mark.parametrize("user", ["", "ann"])
@pytest.mark.parametrize("needs", [{"cpus": 4000}, {"mem": Ladder(16 * GIB, 16 * GIB)}])
def test_a_stream_of_small_tasks_does_not_starve_a_wide_one(yard, needs, user):
    yard.add_workers(2, cpus=4, trust=frozenset({"ann"}))
    yard.submit(200, seconds=uneven, mem=Ladder(GIB, GIB))
    wide = yard.submit(1, user=user, **needs)
    yard.advance(25)
    assert wide.counts == {"succeeded": 1}


def test_nor_does_a_stream_of_small_jobs(yard):
    yard.add_worker("c1", cpus=4)
    yard.submit(1, seconds=10)
    wide = yard.submit(1, cpus=4000)
    for _ in range(10):
        yard.submit(1, seconds=10)
        yard.advance(2)
    assert wide.counts == {"succeeded": 1}


def test_room_gathers_on_one_host_for_one_task(yard):
    yard.add_workers(4, cpus=4)
    small = yard.submit(200, seconds=lambda execution: 10 if execution.position % 4 else 100)
    wide = yard.submit(1, cpus=4000)
    yard.advance(15)
    assert small.counts["running"] >= 13
    assert wide.reason.details[-1].startswith("Room is gathering for them on c")


def test_room_stops_gathering_for_a_task_that_another_of_its_size_has_passed(yard):
    yard.add_worker("c1", cpus=2)
    yard.submit(1, seconds=600)
    yard.submit(1, cpus=2000)
    small = yard.submit(1, seconds=100)
    assert small.counts == {"waiting": 1}
    urgent = yard.submit(1, cpus=2000, priority=1)
    assert small.reason.summary.startswith(f"room on c1 is being kept for job {urgent.id}")


def test_a_task_backfills_if_its_time_fits_and_why_says_what_would(yard):
    yard.add_worker("c1", cpus=2)
    yard.submit(1, seconds=600, time=Ladder(600, 600))
    wide = yard.submit(1, cpus=2000)
    job = yard.submit(1, seconds=100)
    assert job.reason.summary == f"room on c1 is being kept for job {wide.id}, which is ahead and needs more"
    assert job.reason.details == ("With a --time under 10m, they would start now.",)
    job.steer("alter", time=Ladder(500, 500))
    assert job.counts == {"running": 1}


def test_backfill_never_delays_the_wide_task(yard):
    yard.add_worker("c1", cpus=4)
    yard.submit(1, seconds=100, time=Ladder(100, 100))
    began, wide = yard.now, yard.submit_task(cpus=4000)
    small = yard.submit(30, seconds=29, time=Ladder(30, 30))
    yard.run_until(lambda: wide.executions)
    assert (yard.now - began, small.counts["succeeded"]) == (pytest.approx(100, abs=0.1), 9)


def test_what_the_wide_task_will_not_need_is_free_for_any(yard):
    yard.add_worker("c1", cpus=4)
    yard.submit(1, cpus=2000, seconds=100)
    yard.submit(1, cpus=3000)
    assert yard.submit(5, seconds=1000).counts["running"] == 1


def test_room_does_not_gather_behind_a_service(yard):
    yard.add_worker("c1", cpus=2)
    yard.add_service("db", autostart=True, cpus=1000)
    wide = yard.submit(1, cpus=2000)
    assert yard.submit(1).counts == {"running": 1}
    assert wide.reason.details[0].startswith("In use by the service db")
