"""The courier checks and publishes one winner, however many replicas race and whatever befalls the courier."""

from tests.simulator.files import WRONG
from tests.simulator.work import Work
from tests.simulator.world import World


def test_a_task_succeeds_only_once_it_is_published(yard):
    yard.add_worker("c1")
    yard.network.partition("desk")
    task = yard.submit_task(sandbox=True)
    yard.advance(10)
    assert (task.state, task.output, task.job.delays[0].reason.cause) == ("waiting", None, "courier")
    yard.network.heal("desk")
    yard.run_until_idle()
    assert (task.state, task.story, bool(task.output)) == ("succeeded", [("c1", "ok")], True)


def test_a_retry_stages_nothing_until_the_last_ending_has_been_cleared_up(yard):
    yard.add_worker("c1")
    job = yard.submit(1, sandbox=True, hold=True, notice=Work(5))
    job.steer("cancel")
    job.steer("retry")
    yard.run_until_idle()
    assert job.counts == {"succeeded": 1}
    assert job.executions[0].started > job.notices[0].started + 5


def test_a_courier_that_dies_costs_no_attempt(yard):
    yard.add_worker("c1")
    task = yard.submit_task(sandbox=True)
    yard.run_until(lambda: task.output)
    yard.courier.worker.die()
    yard.run_until_idle()
    assert (task.state, task.story) == ("succeeded", [("c1", "ok")])
    assert yard.witness.published[task.step.id, 0] == [1, 1]


def test_a_courier_without_launchers_is_no_fault_of_the_attempt_or_its_host(yard):
    yard.add_worker("c1")
    yard.courier.can_fork = False
    job = yard.submit(5, sandbox=True)
    yard.advance(20)
    assert yard.host_info("c1").state == "up"
    yard.courier.can_fork = True
    assert yard.run_until_idle() < 20
    assert [task.story for task in job.tasks] == [[("c1", "ok")]] * 5


def test_a_courier_that_could_not_start_a_notice_is_tried_again(yard):
    yard.add_worker("c1")
    yard.courier.can_fork = False
    job = yard.submit(1, notice=Work())
    yard.advance(5)
    yard.courier.can_fork = True
    yard.run_until_idle()
    assert len(job.notices) == 1


def test_a_host_whose_result_is_rejected_where_anothers_passes_is_quarantined(yard):
    yard.add_worker("c1", lies=True)
    task = yard.submit_task(check=True)
    yard.add_worker("c2")
    yard.run_until_idle()
    assert [(each.host, each.cause, each.blame) for each in task.attempts] == [
        ("c1", "check", "host"),
        ("c2", "ok", "none"),
    ]
    assert task.output not in (None, WRONG)
    assert yard.host_info("c1").state == "quarantined"


def test_a_result_that_is_rejected_everywhere_fails_on_the_third_host_and_quarantines_none(yard):
    hosts = yard.add_workers(4)
    task = yard.submit_task(check=True, check_ends=1)
    yard.run_until_idle()
    assert (task.state, task.output) == ("failed", None)
    assert [cause for _, cause in set(task.story)] == ["check"] * 3
    assert {yard.host_info(host.name).state for host in hosts} == {"up"}


def test_a_check_that_cannot_start_is_no_pass(yard):
    yard.add_workers(2)
    task = yard.submit_task(check=True, check_ends=127)
    yard.run_until_idle()
    assert (task.state, task.output, [cause for _, cause in task.story]) == ("failed", None, ["check"])


def test_replicas_finish_three_times_sooner_past_a_slow_host():
    def seconds_with(replicas):
        yard = World()
        yard.add_workers(3)
        yard.add_worker("slow", slowness=20)
        job = yard.submit(12, seconds=0.5, sandbox=True, replicas=replicas)
        seconds = yard.run_until_idle()
        assert job.counts == {"succeeded": 12}
        return seconds

    assert 3 * seconds_with(2) < seconds_with(1)


def test_the_first_success_wins_and_the_other_is_accounted(yard):
    yard.add_worker("slow", slowness=20)
    task = yard.submit_task(replicas=2)
    yard.add_workers(2)
    yard.run_until_idle()
    assert task.story == [("slow", "cancelled"), ("c2", "ok")]
    assert yard.witness.published[task.step.id, 0] == [2]


def test_replicas_wait_for_first_attempts_and_go_to_the_slowest_task(yard):
    yard.add_workers(3)
    job = yard.submit(
        4, replicas=2, seconds=lambda execution: 1 if execution.position in (1, 3) else 10 + execution.position
    )
    yard.advance(5)
    assert [(each.position, each.number) for each in job.executions][3:] == [(3, 1), (0, 2)]


def test_replicas_never_share_a_host(yard):
    yard.add_worker("c1", cpus=4)
    task = yard.submit_task(replicas=3)
    yard.run_until_idle()
    assert task.story == [("c1", "ok")]


def test_a_failure_decides_nothing_while_another_replica_runs(yard):
    yard.add_worker("c1")
    task = yard.submit_task(replicas=2, seconds=lambda it: it.number, ends=lambda it: int(it.number == 1))
    yard.add_worker("c2")
    yard.run_until_idle()
    assert (task.state, task.story) == ("succeeded", [("c1", "exit"), ("c2", "ok")])


def test_cancel_stops_every_replica(yard):
    yard.add_workers(3)
    task = yard.submit_task(replicas=3, seconds=100)
    yard.advance(1)
    yard.restart_server()
    task.steer("cancel")
    assert yard.run_until_idle() < 5
    assert [each.ending for each in task.executions] == ["cancelled"] * 3


def test_a_task_that_must_not_run_again_has_no_replicas(yard):
    yard.add_workers(2)
    task = yard.submit_task(replicas=2, no_rerun=True)
    yard.run_until_idle()
    assert len(task.executions) == 1


def test_a_lost_attempt_that_turns_up_is_not_taken_for_its_replica(yard):
    yard.add_worker("c1")
    task = yard.submit_task(
        replicas=2, seconds=lambda it: 1 if it.number == 2 else 80, ends=lambda it: int(it.number == 2)
    )
    yard.add_worker("c2")
    yard.advance(2)
    yard.steer_host("drain", "c2")
    yard.network.partition("c1")
    yard.advance(90)
    yard.network.heal("c1")
    yard.run_until_idle()
    assert task.story == [("c2", "exit"), ("c1", "lost"), ("c1", "ok")]
