"""What runs at once, and in which order."""

import time
from itertools import accumulate

import pytest

from tests.running.tasks import AWAIT_GO, ONE_AT_A_TIME, await_words, go, only_attempt, sh, words
from tests.support.yard import eventually


@pytest.mark.parametrize(
    ("options", "at_once"),
    [
        ((), 4),
        (("--cpus", 2), 2),
        (("--cpus", 0.5), 8),
        (("--mem", "1500M"), 2),
        (("--resource", "licence=1"), 3),
        (("-j", 1), 1),
    ],
    ids=str,
)
def test_no_more_tasks_run_at_once_than_fit_and_no_fewer(yard, options, at_once):
    job = yard.submit("--array", "1-12", *options, *sh(f"echo 1 >>tally; {AWAIT_GO}; sleep 0.01; echo -1 >>tally"))
    await_words(yard, "tally", at_once)
    assert yard.counts(job) == {"running": at_once, "waiting": 12 - at_once}
    go(yard)
    yard("wait", job)
    assert max(accumulate(map(int, words(yard, "tally")))) == at_once


def test_a_resource_is_shared_between_jobs_and_holds_up_no_job_that_needs_none(yard):
    yard.submit("--resource", "licence=2", *sh(AWAIT_GO))
    second = yard.submit("--resource", "licence=2", "--", "true")
    yard("run", "--", "true")
    assert yard.counts(second) == {"waiting": 1}
    go(yard)
    yard("wait", "--all")


def test_the_higher_priority_goes_first_and_equals_go_in_their_order(yard):
    yard.submit("--cpus", 4, *sh(AWAIT_GO))
    for name, priority in [("low", -1), ("plain1", 0), ("high", 5), ("plain2", 0), ("raised", -9)]:
        yard.submit("--cpus", 4, f"--priority={priority}", *sh(f"echo {name} >>order"))
    yard("alter", "last", "--priority", 9)
    go(yard)
    assert await_words(yard, "order", 5) == ["raised", "high", "plain1", "plain2", "low"]


def test_a_task_does_not_start_before_its_time(yard):
    submitted = time.time()
    yard("run", "--start", "1s", "--", "true")
    assert only_attempt(yard)["started_at"] >= submitted + 1


def test_a_start_time_can_be_taken_off(yard):
    job = yard.submit("--start", "1h", "--", "true")
    assert yard.counts(job) == {"waiting": 1}
    yard("alter", job, "--start", "none")
    yard("wait", job)


def test_a_long_task_amid_short_ones_gives_the_rest_of_its_batch_back(yard):
    job = yard.submit("--array", "1-400", "-j", 2, *sh(f"echo {{task}} >>ran; [ {{task}} != 150 ] || {AWAIT_GO}"))
    eventually(lambda: yard.counts(job) == {"running": 1, "succeeded": 399})
    go(yard)
    yard("wait", job)
    assert sorted(map(int, words(yard, "ran"))) == list(range(1, 401))


def test_max_failures_starts_nothing_more_and_retry_takes_up_the_rest(yard):
    flaky = sh("[ {task} -lt 50 ] || [ -e go ]")
    yard("run", "--array", "1-200", *ONE_AT_A_TIME, "--max-failures", 3, *flaky, expect=1)
    assert yard.counts(1) == {"succeeded": 49, "failed": 3, "cancelled": 148}
    go(yard)
    yard("retry", 1)
    yard("wait", 1)
    assert len(yard.attempts(1)) == 203
