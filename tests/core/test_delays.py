"""What `why` is told about each kind of waiting."""

import pytest

from jobyard.model.spec import Ladder
from tests.simulator.work import Work
from tests.simulator.world import GIB


def only_reason(job, state="waiting"):
    [delay] = [delay for delay in job.delays if delay.reason.state == state]
    assert delay.count == job.counts[state]
    return delay.reason


def test_no_worker_has_joined(yard):
    reason = only_reason(yard.submit(3))
    assert (reason.cause, reason.summary, reason.next[0]) == ("hosts", "no worker has joined yet", "jobyard worker")


def test_held(yard):
    reason = only_reason(yard.submit(3, hold=True), "held")
    assert (reason.summary, reason.next[0]) == ("submitted with --hold", "jobyard release {}")


def test_the_start_time(yard):
    reason = only_reason(yard.submit(3, start=yard.now + 3600))
    assert (reason.cause, reason.summary) == ("start-time", "its --start time is 1h away")


def test_backing_off(yard):
    yard.add_worker("c1")
    job = yard.submit(1, seconds=0, ends=99, requeue_on=frozenset({"99"}))
    yard.advance(20)
    assert only_reason(job).cause == "back-off"


def test_max_running(yard):
    yard.add_worker("c1", cpus=4)
    assert only_reason(yard.submit(5, max_running=2)).summary == "--max-running 2 is reached"


@pytest.mark.parametrize(
    ("needs", "summary"),
    [
        ({"cpus": 8000}, "no host can give a task 8 CPUs: the nearest, c2, has 4 CPUs"),
        ({"where": "site == 1"}, "no host matches --where site == 1 (no host has a label `site`; text needs quotes)"),
    ],
)
def test_no_host_could_ever(yard, needs, summary):
    yard.add_worker("c1")
    yard.add_worker("c2", cpus=4)
    assert only_reason(yard.submit(1, wait_for_hosts=True, **needs)).summary == summary


def test_room_with_the_amounts_asked_and_offered(yard):
    yard.add_worker("c1", cpus=4)
    yard.submit(1, mem=Ladder(12 * GIB, 12 * GIB))
    reason = only_reason(yard.submit(2, mem=Ladder(8 * GIB, 8 * GIB)))
    assert reason.summary == "each asks for 8G of memory; the nearest host, c1, has 4G of memory free"
    assert reason.details == ("In use by job 1 (1 running).",)


def test_a_card_held_from_outside(yard):
    yard.add_worker("c1", gpu_ids=("0",)).occupy_gpus("0")
    yard.advance(1)
    assert only_reason(yard.submit(1, gpus=1000)).details == ("Processes outside Jobyard hold GPU c1:0.",)


def test_room_kept_for_a_higher_priority(yard):
    yard.add_worker("c1", cpus=2)
    yard.submit(1)
    yard.submit(1, cpus=2000, priority=1)
    assert only_reason(yard.submit(1)).cause == "priority"


def test_a_retry_that_avoids_its_host(yard):
    yard.add_worker("c1")
    job = yard.submit(1, ends=1, retries=1)
    yard.add_worker("c2")
    yard.submit(1, seconds=100)
    yard.advance(5)
    assert "They avoid hosts where they failed, such as c1." in only_reason(job).details


def test_retries_that_avoid_different_hosts_wait_for_one_reason(yard):
    for name in ("c1", "c2", "c3"):
        yard.add_worker(name)
    job = yard.submit(3, ends=1, retries=1)
    yard.submit(3, seconds=100, priority=1)
    yard.advance(5)
    assert job.counts["waiting"] == 3 and only_reason(job).cause == "resources"


def test_hosts_that_are_drained_gone_or_quarantined(yard):
    yard.add_worker("c1")
    yard.steer_host("drain", "c1")
    yard.add_worker("c2", watched=True).worker.die()
    yard.add_worker("c3", fault="host")
    job = yard.submit(1)
    yard.advance(1)
    reason = only_reason(job)
    assert [line.partition(":")[0] for line in reason.details] == [
        *("c1 is draining", "c2 is unreachable", "c3 is quarantined")
    ]
    assert reason.next == ("jobyard host resume c1", "jobyard host resume c3")


def test_running_on_a_host_that_is_out_of_reach(yard):
    host = yard.add_worker("c1")
    job = yard.submit(1, seconds=100)
    yard.advance(1)
    host.worker.connection.cut(worker_notices=100)
    yard.advance(1)
    reason = only_reason(job, "running")
    assert reason.summary == "on c1, which is out of reach"
    assert reason.details == ("They run elsewhere if it stays silent past its lease of 1m.",)


def test_a_no_rerun_task_that_is_out_of_reach_is_not_said_to_run_elsewhere(yard):
    host = yard.add_worker("c1")
    job = yard.submit(1, seconds=100, no_rerun=True)
    yard.advance(1)
    host.worker.connection.cut(worker_notices=100)
    yard.advance(1)
    assert only_reason(job, "running").details == ("They are held if it stays silent past its lease of 1m.",)


def test_being_stopped(yard):
    yard.add_worker("c1")
    job = yard.submit(1, seconds=100, stops_in=5)
    yard.advance(1)
    job.steer("cancel")
    assert only_reason(job, "running").summary == "being stopped, with up to 10s to end"


def test_a_notice_that_waits_for_its_courier(yard):
    yard.network.partition("desk")
    job = yard.submit(1, notice=Work())
    job.steer("cancel")
    assert [delay.reason.cause for delay in job.delays] == ["courier"]


@pytest.mark.parametrize(
    ("needs", "options"),
    [
        ({"cpus": 8000, "mem": Ladder(20 * GIB, 20 * GIB)}, ["--cpus 2 --mem 16384M"]),
        ({"resource": (("disk", 1), ("licence", 3))}, ["--resource disk=1 --resource licence=2"]),
        ({"gpus": 1000}, []),
        ({"where": "site == 1"}, []),
        ({"max_running": 1}, ["--max-running 2"]),
    ],
)
def test_an_alteration_is_suggested_with_values_that_can_be_typed(yard, needs, options):
    yard.add_worker("c1", cpus=2, named=(("disk", 5), ("licence", 2)))
    commands = only_reason(yard.submit(3, wait_for_hosts=True, **needs)).next
    assert [each for each in commands if "alter" in each] == [f"jobyard alter {{}} {each}" for each in options]


def test_the_suggested_priority_is_above_all_others(yard):
    yard.add_worker("c1")
    yard.submit(1, priority=2)
    yard.submit(1, priority=5)
    assert only_reason(yard.submit(1)).next == ("jobyard alter {} --priority 6",)
