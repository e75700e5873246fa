"""Queues on a real worker: their terms, priority, preemption, and who goes next."""

from tests.support.hosts import let_go, started, submit_gated
from tests.support.sharing import listed, refusal, waiting_for
from tests.support.yard import alive, eventually


def test_adding_a_queue_again_changes_only_what_is_given_and_it_outlasts_the_server(yard):
    yard("queue", "add", "gpu", "--priority", 5, "--preemptible", "--max-time", "1h", "--users", "ada,bob")
    yard("queue", "add", "gpu", "--weight", 3, "--max-time", "none", "--no-preemptible")
    yard.kill_server()
    queue = listed(yard, "queue")["gpu"]
    terms = [queue[key] for key in ("priority", "weight", "preemptible", "max_time_seconds", "users")]
    assert terms == [5, 3, False, None, ["ada", "bob"]]
    assert b"only for ada, bob" in yard("queue", "list").stdout


def test_a_queue_can_be_used_only_while_it_exists_and_removed_only_while_unused(yard):
    assert "gpu" in refusal(yard, "submit", "--queue", "gpu", "--", "true")
    yard("queue", "add", "gpu")
    job = yard.submit("--queue", "gpu", "--hold", "--", "true")
    assert "gpu" in refusal(yard, "queue", "remove", "gpu")
    yard("cancel", job)
    yard("queue", "remove", "gpu")
    assert list(listed(yard, "queue")) == ["default"]
    assert "gpu" in refusal(yard, "retry", job)
    yard("retry", job, "--queue", "default")
    yard("wait", job)


def test_an_urgent_job_evicts_the_one_task_that_has_done_least_which_runs_again_free(yard):
    yard("queue", "add", "default", "--preemptible")
    yard("queue", "add", "urgent", "--priority", 10)
    older = submit_gated(yard, "--array", 1)
    spared = started(yard, 1)
    younger = submit_gated(yard, "--array", 2)
    evicted = started(yard, 2)
    assert yard("run", "--queue", "urgent", "--", "echo", "now").stdout == b"now\n"
    assert (alive(spared), alive(evicted)) == (True, False)
    let_go(yard)
    yard("wait", older, younger)
    assert (yard.causes(older), yard.causes(younger)) == (["ok"], ["preempted", "ok"])
    assert [list(line["wasted"]) for line in yard.lines("usage")] == [["preempted"]]


def test_an_evicted_task_resumes_from_its_checkpoint_and_has_wasted_nothing(yard):
    yard("queue", "add", "default", "--preemptible")
    yard("queue", "add", "urgent", "--priority", 10)
    saves = 'cat $JOBYARD_CHECKPOINT_DIR/work && exit; trap "echo half > $JOBYARD_CHECKPOINT_DIR/work; exit" TERM'
    job = submit_gated(yard, "--cpus", 2, "--checkpoint-at", "1h", first=saves)
    started(yard)
    yard("run", "--queue", "urgent", "--", "true")
    yard("wait", job)
    assert (yard.causes(job), yard("logs", job).stdout) == (["preempted", "ok"], b"half\n")
    assert [line["wasted"] for line in yard.lines("usage")] == [{}]


def test_nothing_is_evicted_from_a_queue_that_does_not_rerun_unless_its_job_does(yard):
    yard("queue", "add", "default", "--preemptible", "--no-rerun")
    yard("queue", "add", "urgent", "--priority", 10)
    once, again = submit_gated(yard, "--array", 1), submit_gated(yard, "--array", 2, "--rerun")
    started(yard, 1), started(yard, 2)
    wide = yard.submit("--queue", "urgent", "--cpus", 2, "--", "true")
    assert f"job {once}" in waiting_for(yard, wide)
    assert yard.causes(again) == []  # evicting it alone would let nothing start
    yard("cancel", wide)
    yard("run", "--queue", "urgent", "--", "true")
    let_go(yard)
    yard("wait", once, again)
    assert (yard.causes(once), yard.causes(again)) == (["ok"], ["preempted", "ok"])


def test_a_user_at_the_limit_waits_beside_free_room_until_it_is_raised(yard):
    yard("queue", "add", "default", "--max-cpus-per-user", 1)
    assert "1 CPU" in refusal(yard, "submit", "--cpus", 2, "--", "true")
    job = submit_gated(yard, "--array", "1-2")
    started(yard, 1)
    assert yard.counts(job) == {"running": 1, "waiting": 1}
    assert "default" in (reason := waiting_for(yard, job)) and "1 CPU" in reason
    yard("queue", "add", "default", "--max-cpus-per-user", "none")
    started(yard, 2)


def test_a_queues_longest_time_refuses_more_and_binds_those_that_give_none(yard):
    yard("queue", "add", "short", "--max-time", "0.3s")
    assert "300ms" in refusal(yard, "submit", "--queue", "short", "--time", "1h", "--", "true")
    yard("run", "--queue", "short", "--", "sleep", 60, expect=None)
    assert yard.causes("last") == ["time"]


def test_a_small_job_behind_a_huge_one_starts_at_once(yard):
    huge = yard.submit("--array", "1-1000000", "--", "sleep", 0.05)
    eventually(lambda: yard.counts(huge).get("succeeded"))
    yard("run", "--array", "1-3", "--", "true")
    assert yard.counts(huge)["waiting"] > 999_000
    yard("cancel", huge)


def test_room_is_held_for_a_wide_task_and_only_what_ends_in_time_passes_it(yard):
    first = submit_gated(yard, "--time", "1h")
    started(yard)
    wide = yard.submit("--cpus", 2, "--", "true")
    endless = yard.submit("--", "true")
    yard("run", "--time", "1m", "--", "true")
    assert yard.counts(endless) == {"waiting": 1}
    assert f"job {wide}" in waiting_for(yard, endless)
    let_go(yard)
    yard("wait", first, wide, endless)
    assert yard.attempts(wide)[0]["started_at"] < yard.attempts(endless)[0]["started_at"]


def test_queues_of_one_priority_share_by_weight(yard):
    yard("queue", "add", "heavy", "--weight", 3)
    blocker = submit_gated(yard, "--cpus", 2)
    started(yard)
    for queue in ("default", "heavy"):
        yard.submit("--queue", queue, "--cpus", 0.25, "--array", "1-20", "--", "sleep", 300)
    let_go(yard)
    yard("wait", blocker)
    assert {name: queue["cpus"] for name, queue in listed(yard, "queue").items()} == {"default": 0.5, "heavy": 1.5}
