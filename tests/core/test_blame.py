"""Blame by evidence: a broken host is found out, and a broken job takes no host down with it."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from tests.simulator.world import World

SHORT = 0.05
HANDFUL = 20


def pool(healthy, broken=0, cpus=1, seed=0):
    yard = World(seed, audits=False)
    yard.add_workers(healthy, cpus=cpus)
    for number in range(1, broken + 1):
        yard.add_worker(f"bad{number}", cpus=cpus, fault=1)
    return yard


def finish(yard, size, **options):
    job = yard.submit(size, **{"seconds": SHORT, **options})
    return job, yard.run_until_idle()


def quarantined(yard):
    return {name for name, host in yard.server.core.yard.hosts.items() if host.quarantines}


def blamed(job):
    return {attempt.host for attempt in job.attempts if attempt.blame == "host"}


# A host that fails everything, among healthy ones, fails a handful of tasks.


@pytest.mark.parametrize(("healthy", "cpus", "size"), [(3, 1, 1000), (1, 1, 300), (99, 1, 1000), (3, 4, 1000)])
def test_a_broken_host_fails_a_handful_of_tasks(healthy, cpus, size):
    job, _ = finish(pool(healthy, broken=1, cpus=cpus), size)
    assert set(job.failures_by_host) == {"bad1"}
    assert job.counts["failed"] <= HANDFUL


@pytest.mark.parametrize(("healthy", "cpus", "size"), [(3, 1, 1000), (1, 1, 300), (99, 1, 1000), (3, 4, 1000)])
def test_with_one_retry_a_broken_host_costs_no_task_and_little_time(healthy, cpus, size):
    _, alone = finish(pool(healthy, cpus=cpus), size)
    job, seconds = finish(pool(healthy, broken=1, cpus=cpus), size, retries=1)
    assert job.counts == {"succeeded": size}
    assert seconds <= 1.15 * alone
    assert blamed(job) == {"bad1"}


def test_a_broken_host_is_found_out_while_the_others_merely_run():
    yard = pool(3, broken=1)
    job = yard.submit(1000, seconds=3600)
    yard.advance(3000)
    assert job.counts["failed"] <= HANDFUL + 5  # it has been tried again every ten minutes


def test_two_broken_hosts_fail_a_handful_each():
    job, _ = finish(pool(3, broken=2), 500)
    assert set(job.failures_by_host) == {"bad1", "bad2"}
    assert max(job.failures_by_host.values()) <= 1.5 * HANDFUL


@pytest.mark.parametrize("cpus", [1, 4])
def test_a_retry_is_not_spent_on_a_second_broken_host(cpus):
    job, _ = finish(pool(3, broken=2, cpus=cpus), 500, retries=1)
    assert job.counts == {"succeeded": 500}
    assert blamed(job) == {"bad1", "bad2"}


@pytest.mark.parametrize("seconds", [SHORT, 0.001])
def test_a_host_that_breaks_in_the_middle_of_a_job_fails_a_handful(seconds):
    yard = pool(4)
    job = yard.submit(1500, seconds=seconds)
    yard.advance(100 * seconds)
    yard.hosts["c4"].fault = 1
    yard.run_until_idle()
    assert 0 < job.failures_by_host["c4"] == job.counts["failed"] <= HANDFUL


def test_a_host_that_breaks_in_the_middle_of_a_job_is_blamed_once_its_tasks_succeed_elsewhere():
    yard = pool(4)
    job = yard.submit(500, seconds=SHORT, retries=1)
    yard.advance(1)
    yard.hosts["c4"].fault = 1
    yard.run_until_idle()
    assert (job.counts, blamed(job)) == ({"succeeded": 500}, {"c4"})


def test_a_suspect_is_tried_at_growing_intervals_until_it_succeeds():
    yard = pool(3, broken=1)
    job = yard.submit(600, seconds=1)
    yard.advance(60)
    starts = [each.started for each in job.executions if each.host == "bad1"]
    pauses = [later - earlier for earlier, later in pairwise(starts[-5:])]
    assert [later / earlier for earlier, later in pairwise(pauses)] == pytest.approx([3, 3, 3], rel=0.05)
    yard.hosts["bad1"].fault = None
    yard.run_until_idle()
    assert sum((each.host, each.cause) == ("bad1", "ok") for each in job.attempts) > 50


def test_a_retry_that_a_broken_host_used_up_is_refunded():
    yard = pool(3, broken=1)

    def fails_by_itself_after_the_broken_host(execution):
        past = yard.witness.executions[execution.task]
        return int(execution.position >= 12 and [each.host for each in past[:-1]] == ["bad1"])

    job, _ = finish(yard, 400, retries=1, ends=fails_by_itself_after_the_broken_host)
    refunded = [task for task in job.tasks if len(task.attempts) == 3]
    assert refunded
    assert job.counts == {"succeeded": 400}
    assert {tuple(each.blame for each in task.attempts) for task in refunded} == {("host", "job", "none")}


# A job that fails everywhere, at random or in one stretch of its array quarantines no host.


@pytest.mark.parametrize("retries", [0, 2])
@pytest.mark.parametrize("hosts", [2, 4, 100])
def test_a_job_that_fails_everywhere_blames_no_host_and_loses_no_speed(hosts, retries):
    size = max(200, 6 * hosts)
    _, flawless = finish(pool(hosts), size * (retries + 1))
    yard = pool(hosts)
    job, seconds = finish(yard, size, ends=1, retries=retries)
    assert job.counts == {"failed": size}
    assert len(job.attempts) == size * (retries + 1)
    assert not blamed(job)
    assert seconds <= 1.1 * flawless + 2 * SHORT


@pytest.mark.parametrize("retries", [0, 3])
@pytest.mark.parametrize("seed", range(10))
def test_jobs_that_fail_half_the_time_quarantine_no_host_and_lose_no_speed(seed, retries):
    hosts = 2 + seed % 4
    yard = pool(hosts, seed=seed)
    for _ in range(2):
        job, seconds = finish(yard, 150, ends=lambda _: yard.random.randrange(2), retries=retries)
        assert not quarantined(yard)
        assert seconds <= 1.1 * len(job.attempts) * (SHORT + 0.002) / hosts + 3 * SHORT


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize(("seconds", "cpus"), [(SHORT, 1), (0.001, 1), (SHORT, 4)])
def test_a_failing_stretch_of_the_array_blames_no_host(seconds, cpus, retries):
    yard = pool(4, cpus=cpus)
    stretch = range(200, 350)
    for _ in range(2):
        job, _ = finish(
            yard,
            600,
            seconds=lambda execution: 0 if execution.position in stretch else seconds,
            ends=lambda execution: int(execution.position in stretch),
            retries=retries,
        )
        assert job.counts == {"succeeded": 450, "failed": 150}
        assert not blamed(job)
    assert not quarantined(yard)


def test_a_run_of_bad_luck_makes_a_host_suspect_but_moves_no_blame():
    yard = pool(3)
    luck = iter([0] * 20 + [1] * 8)
    job, _ = finish(yard, 300, retries=1, ends=lambda execution: next(luck, 0) if execution.host == "c1" else 0)
    assert job.failures_by_host == {"c1": 8}
    assert not blamed(job)


def test_a_host_that_succeeds_between_two_findings_is_not_quarantined():
    yard = pool(3, broken=1)
    for fault in (1, None, 1):
        yard.hosts["bad1"].fault = fault
        job, _ = finish(yard, 100, retries=1)
    assert blamed(job) == {"bad1"}
    assert not quarantined(yard)


# A task never waits for ever because its hosts are excluded.


def test_the_last_host_backs_off_and_does_not_keep_a_job_waiting():
    yard = pool(1, broken=1)
    job = yard.submit(100, seconds=1, retries=1)
    yard.advance(30)
    yard.steer_host("drain", "c1")
    assert yard.run_until_idle() < 100
    assert set(job.counts) == {"succeeded", "failed"}


def test_a_retry_returns_to_its_host_when_the_other_one_goes(yard):
    yard.add_worker("c1")
    task = yard.submit_task(ends=lambda execution: int(execution.number == 1), retries=1)
    other = yard.add_worker("c2", watched=True)
    yard.submit_task(seconds=1000, where="host == 'c2'")
    yard.advance(10)
    assert task.state == "waiting"
    other.worker.die()
    yard.advance(2)
    assert task.story == [("c1", "exit"), ("c1", "ok")]


def test_a_retry_returns_to_its_host_when_the_other_one_comes_back_too_small(yard):
    yard.add_worker("c1", cpus=2)
    task = yard.submit_task(cpus=2000, ends=lambda execution: int(execution.number == 1), retries=1)
    other = yard.add_worker("c2", cpus=2)
    yard.submit_task(seconds=1000, where="host == 'c2'")
    yard.advance(10)
    other.offer = replace(other.offer, cpus=1000)
    other.worker.connection.cut()
    yard.advance(2)
    assert task.story == [("c1", "exit"), ("c1", "ok")]


def test_a_retry_does_not_wait_for_a_host_whose_cards_are_held_from_outside(yard):
    yard.add_worker("c1", gpu_ids=("0",))
    task = yard.submit_task(gpus=1000, ends=lambda execution: int(execution.number == 1), retries=1)
    yard.add_worker("c2", gpu_ids=("0",)).occupy_gpus("0")
    yard.advance(5)
    assert task.story == [("c1", "exit"), ("c1", "ok")]


# Quarantine has a reason, survives a restart, and ends by itself through probation.


def test_the_same_finding_in_a_second_job_quarantines_the_host():
    yard = pool(3, broken=1)
    finish(yard, 100, retries=1)
    assert not quarantined(yard)
    yard.restart_server()
    finish(yard, 100, retries=1)
    assert yard.host_info("bad1").state == "quarantined"
    assert "jobs 1 and 2" in yard.host_info("bad1").reason
    third, _ = finish(yard, 100)
    assert third.counts == {"succeeded": 100}


def test_quarantine_survives_a_restart_and_ends_by_probation(yard):
    yard.add_worker("c1")
    host = yard.add_worker("c2", fault="host")
    job = yard.submit(100, seconds=5)
    yard.advance(30)
    yard.restart_server()
    yard.advance(5)
    assert yard.host_info("c2").state == "quarantined"
    assert "simulated trouble: host" in yard.host_info("c2").reason
    assert job.failures_by_host == {"c2": 4}  # at once, and after 2, 6 and 18 seconds more
    host.fault = None
    yard.advance(60)
    assert yard.host_info("c2").state == "up"


def test_the_only_host_is_tried_again_and_again_until_it_mends(yard):
    host = yard.add_worker("c1", fault="host")
    job = yard.submit(5)
    yard.advance(3600)
    host.fault = None
    assert yard.run_until_idle() < 610
    assert job.counts == {"succeeded": 5}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_host_that_serves_one_queue_is_quarantined_for_the_other_alone(yard, restarts):
    yard.add_worker("c1")
    finish(yard, 1)
    if restarts:
        yard.restart_server()
    yard.add_queue("night")
    night = yard.submit(1, queue="night", ends="host")
    yard.advance(1)
    day = yard.submit(1, seconds=0.1)
    yard.advance(0.5)
    assert (night.counts, day.counts) == ({"waiting": 1}, {"succeeded": 1})
    assert yard.host_info("c1").state == "up"
    assert yard.host_info("c1").reason.startswith("quarantined for queue night")


def test_what_fails_for_one_user_closes_a_host_to_nobody_else(yard):
    everybody = frozenset({"ann", "bob"})
    yard.add_workers(3, trust=everybody)
    unsuited = yard.add_worker("bad", fault=1, trust=everybody)
    for _ in range(2):
        yard.submit(100, seconds=SHORT, retries=1, user="ann")
        yard.run_until_idle()
    unsuited.fault = None
    assert yard.host_info("bad").reason.startswith("quarantined for queue default of ann")
    assert yard.submit(4, seconds=10, user="bob").counts == {"running": 4}


def test_a_user_s_tasks_that_never_start_neither_keep_others_out_nor_show_them_why(yard):
    yard.add_worker("c1", trust=frozenset({"ann", "bob"}))
    yard.submit(1, user="ann", ends="host")
    yard.advance(100)
    assert "simulated trouble" not in yard.host_info("c1").reason
    assert yard.submit(1, seconds=10, user="bob").counts == {"running": 1}


def test_resume_ends_a_quarantine_at_once(yard):
    host = yard.add_worker("c1", fault="host")
    yard.submit(5)
    yard.advance(1000)
    host.fault = None
    yard.steer_host("resume", "c1")
    assert yard.run_until_idle() < 6


def test_resume_gives_a_suspect_its_next_task_at_once_even_across_a_restart(yard):
    yard.add_workers(3)
    host = yard.add_worker("bad", fault=1)
    job = yard.submit(100, seconds=1000)
    yard.advance(500)
    host.fault = None
    yard.network.partition("bad")
    yard.restart_server()
    yard.steer_host("resume", "bad")
    yard.restart_server()
    yard.network.heal("bad")
    yard.advance(5)
    assert job.counts["running"] == 4
