"""Tasks wait for others, are skipped when those fall, and are revived by their retry."""

import pytest

from jobyard.model.errors import Refused
from tests.simulator.steps import after, after_any, after_each, step


def fails_once(position):
    return lambda execution: int(execution.position == position and execution.number == 1)


def test_after_waits_for_every_task(yard):
    yard.add_worker("c1", cpus=4)
    first = yard.submit(2, seconds=lambda execution: 1 + 9 * execution.position)
    second = yard.submit(2, after(first))
    yard.advance(5)
    assert [(delay.reason.cause, delay.count, delay.upstreams) for delay in second.delays] == [
        ("dependency", 2, {first.step.id})
    ]
    yard.run_until_idle()
    assert second.counts == {"succeeded": 2}


def test_after_one_task_waits_for_no_other(yard):
    yard.add_worker("c1", cpus=4)
    first = yard.submit(2, seconds=lambda execution: 100 - 99 * execution.position)
    second = yard.submit_task(after(first.tasks[1]))
    yard.advance(5)
    assert (first.tasks[0].state, second.state) == ("running", "succeeded")


@pytest.mark.parametrize("late", [False, True], ids=["submitted before", "submitted after"])
def test_a_job_cancelled_before_it_starts_lets_after_any_run_and_skips_after(yard, late):
    first = yard.submit(1)
    if late:
        first.steer("cancel")
    regardless, dependent = yard.submit(1, after_any(first)), yard.submit(1, after(first))
    first.steer("cancel")
    yard.add_worker("c1")
    yard.run_until_idle()
    assert (regardless.counts, dependent.counts) == ({"succeeded": 1}, {"skipped": 1})


@pytest.mark.parametrize("names", [[1, 2, 3], [3, 1, 2], [2, 3]], ids=str)
def test_a_failure_skips_only_its_namesakes_and_retry_revives_them_in_any_job(yard, names):
    yard.add_worker("c1")
    trim = step("trim", 3, ends=fails_once(1))
    job = yard.submit_steps(trim, align := step("align", names, after_each(trim)))
    other = yard.submit(names, after_each(align))
    yard.run_until_idle()
    assert align.states == other.step.states == ["skipped" if name == 2 else "succeeded" for name in names]
    assert job.steer("retry") == 3
    yard.run_until_idle()
    assert align.states == other.step.states == ["succeeded"] * len(names)


def test_a_task_without_a_namesake_is_refused(yard):
    with pytest.raises(Refused, match="has no task `4`"):
        yard.submit([1, 4], after_each(yard.submit(3)))


def test_retry_revives_nothing_that_another_failure_still_dooms(yard):
    yard.add_worker("c1")
    left, right = (yard.submit(1, ends=fails_once(0)) for _ in range(2))
    both = yard.submit_task(after(left), after(right))
    yard.run_until_idle()
    assert (left.steer("retry"), both.state) == (1, "skipped")
    assert right.steer("retry") == 2
    yard.run_until_idle()
    assert both.state == "succeeded"


def test_a_failed_task_can_be_retried_once_the_job_before_it_is_forgotten(yard):
    yard.add_worker("c1")
    first = yard.submit(1)
    second = yard.submit(1, after(first), ends=fails_once(0))
    yard.run_until_idle()
    yard.ask(first.forgetting())
    second.steer("retry")
    yard.run_until_idle()
    assert second.counts == {"succeeded": 1}


def test_a_job_is_settled_once_all_that_is_left_waits_for_something_held(yard):
    yard.add_worker("c1")
    first = yard.submit(1, hold=True)
    last = yard.submit(1, after(yard.submit(1, after(first))))
    assert last.settled
    first.steer("release")
    assert not last.settled


def test_dependencies_survive_a_restart(yard):
    yard.add_worker("c1", cpus=2)
    first = yard.submit(2, seconds=10)
    second = yard.submit([2, 1], after_each(first), after_any(first))
    yard.advance(5)
    yard.restart_server()
    yard.run_until_idle()
    assert second.counts == {"succeeded": 2}


def test_later_steps_go_first(yard):
    yard.add_worker("c1")
    trim = step("trim", 3)
    align = step("align", 3, after_each(trim))
    job = yard.submit_steps(trim, align, step("call", 3, after_each(align)))
    yard.run_until_idle()
    assert [execution.position for execution in job.executions] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
