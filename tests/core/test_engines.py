"""Engines refuse, time out, forget and kill. No task is lost for it, and no job of theirs is left behind."""

import pytest


def finish(yard, pool):
    yard.run_until_idle()
    yard.run_until(lambda: not (pool.live or pool.kept.requisitions), within=200)


@pytest.mark.parametrize(
    ("mood", "complaint"),
    [
        ("refuses", "Invalid account"),
        ("drops", "Socket timed out"),
        ("stillborn", "its job ended before its worker connected"),
        ("errs", "cannot chdir"),
    ],
)
def test_repeated_failures_pause_a_pool_with_the_reason(yard, mood, complaint):
    pool = yard.add_pool(cpus=1000, max_workers=4, mood=mood)
    job = yard.submit(4)
    yard.advance(300)
    assert len(pool.submissions) == 4 + 1 + 1  # after a failure, one at a time
    assert job.reason.summary == "the pool hpc is paused, as its workers keep failing to start"
    assert job.reason.details[-1].endswith(f"failed: {complaint}")
    assert (job.reason.requisition, pool.live) == ("hpc-6", [])


def test_a_worker_that_never_connects_is_given_up(yard):
    pool = yard.add_pool(mood="mute")
    job = yard.submit(1)
    yard.advance(800)
    pool.mood = ""
    finish(yard, pool)
    assert (job.counts, pool.jobs[0].cancelled) == ({"succeeded": 1}, True)
    assert "has not connected" in pool.kept.stored.mishaps[0].reason


@pytest.mark.parametrize("resumed", [False, True])
def test_a_pause_outlasts_a_restart_and_ends_by_itself_or_by_hand(yard, resumed):
    pool = yard.add_pool(mood="refuses")
    job = yard.submit(1)
    yard.advance(60)
    pool.mood = ""
    yard.restart_server()
    yard.advance(60)
    assert job.counts == {"waiting": 1}
    if resumed:
        pool.steer("resume")
    assert (yard.run_until_idle() < 10) == resumed


def test_a_submission_that_timed_out_is_looked_for_before_it_is_repeated(yard):
    pool = yard.add_pool(mood="times out", wait=100)
    yard.submit(1)
    finish(yard, pool)
    assert (len(pool.submissions), pool.kept.stored.mishaps) == (1, [])


def test_a_job_whose_id_is_not_known_yet_is_cancelled_when_it_is(yard):
    pool = yard.add_pool(mood="times out", wait=100)
    yard.submit(1)
    yard.run_until(lambda: pool.jobs)
    pool.steer("remove")
    yard.advance(30)
    assert (pool.live, pool.kept) == ([], None)


def test_a_server_that_is_killed_as_it_submits_finds_the_job_by_its_name(yard):
    pool = yard.add_pool(wait=100)
    yard.submit(1)
    yard.run_until(lambda: pool.jobs)
    yard.restart_server()
    yard.advance(30)
    assert [(each.engine_id, each.state) for each in pool.kept.requisitions.values()] == [("100", "queued")]
    finish(yard, pool)
    assert len(pool.submissions) == 1


def test_a_server_that_is_killed_just_before_it_submits_asks_anew_and_blames_nobody(yard):
    pool = yard.add_pool()
    job = yard.submit(1)
    yard.server.next_commit = "crash after"
    yard.run_until(lambda: not yard.server.up)
    yard.server.start()
    finish(yard, pool)
    assert (job.counts, [each.name for each in pool.submissions]) == ({"succeeded": 1}, ["hpc-2"])
    assert pool.kept.stored.mishaps == []


def test_a_forgotten_job_is_replaced(yard):
    pool = yard.add_pool(wait=100)
    job = yard.submit(1)
    yard.advance(10)
    pool.kill(pool.jobs[0])
    finish(yard, pool)
    assert (job.counts, len(pool.submissions)) == ({"succeeded": 1}, 2)


def test_a_worker_that_is_heard_from_outweighs_an_engine_that_has_forgotten_it(yard):
    pool = yard.add_pool()
    task = yard.submit_task(seconds=200)
    yard.advance(10)
    pool.jobs[0].state = "ended"
    finish(yard, pool)
    assert (task.story, len(pool.submissions)) == ([("hpc-node0", "ok")], 1)


def test_polls_that_hang_write_off_no_worker(yard):
    pool = yard.add_pool(wait=500, mood="hangs")
    task = yard.submit_task(seconds=500)
    yard.run_until_idle()
    assert (task.state, len(pool.submissions)) == ("succeeded", 1)


def test_a_cancellation_that_came_to_nothing_is_repeated(yard):
    pool = yard.add_pool(wait=5000, mood="hangs")
    job = yard.submit(1)
    yard.advance(1)
    job.steer("cancel")
    yard.advance(100)
    assert pool.live
    pool.mood = ""
    finish(yard, pool)


@pytest.mark.parametrize(("ending", "cause"), [("cancel", "preempted"), ("kill", "lost")])
def test_a_task_whose_worker_the_engine_ends_runs_again_without_waiting_out_the_lease(yard, ending, cause):
    pool = yard.add_pool()
    task = yard.submit_task(seconds=20)
    yard.advance(10)
    getattr(pool, ending)(pool.jobs[0])
    assert yard.run_until_idle() < 30
    assert task.story == [("hpc-node0", cause), ("hpc-node1", "ok")]
    finish(yard, pool)


def test_a_link_that_has_ended_proves_no_death_on_a_named_host(yard):
    pool = yard.add_pool(places=("a",), proves_death=False)
    task = yard.submit_task(seconds=20)
    yard.advance(10)
    pool.kill(pool.jobs[0])
    yard.run_until_idle()
    assert task.executions[1].started - task.executions[0].started > 60
