"""Engines that hang, chatter, lie and forget; and workers that never come."""

from pathlib import Path

import jobyard
from tests.engines.support import add_pool, await_no_workers, pool_of
from tests.support.hosts import let_go, started, submit_gated
from tests.support.yard import eventually

TIMED_OUT = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"


def test_notices_are_not_taken_for_ids_or_jobs(yard, stand_in):
    notice = r"echo 'Maintenance on 12 May'; echo 'sbatch: 4000 hours left' >&2; printf '\xff\n'"
    stand_in.set("before-sbatch", notice)
    stand_in.set("before-squeue", notice)
    stand_in.set("after-sbatch", "trap 'echo See you in 2031' EXIT")
    add_pool(yard, "slurm")
    yard("run", "--", "true")
    assert [attempt["engine_job"] for attempt in yard.attempts(1)] == stand_in.jobs()


def test_a_submission_that_timed_out_is_looked_for_before_it_is_repeated(yard, stand_in):
    stand_in.set("hold")
    stand_in.set("after-sbatch", TIMED_OUT)
    add_pool(yard, "slurm", "--cpus", 1, "--max-workers", 2)
    yard.submit("--array", "1-9", "--", "true")
    eventually(lambda: [worker["state"] for worker in pool_of(yard)["workers"]] == ["queued"] * 2)
    assert sorted(worker["engine_job"] for worker in pool_of(yard)["workers"]) == stand_in.jobs()
    yard("pool", "remove", "slurm")
    assert (stand_in.jobs(), len(stand_in.calls("sbatch"))) == ([], 2)


def test_a_submission_that_hangs_is_cut_off_and_its_job_is_used(yard, stand_in):
    stand_in.set("hold")
    stand_in.set("after-sbatch", "sleep 300")
    add_pool(yard, "slurm", "--engine-timeout", "2s")
    yard.submit("--", "true")
    eventually(
        lambda: (ids := [worker["engine_job"] for worker in pool_of(yard)["workers"]]) and ids == stand_in.jobs()
    )
    eventually(lambda: not yard.processes("sleep"))
    assert len(stand_in.calls("sbatch")) == 1


def test_a_job_that_was_queued_despite_a_plain_refusal_is_cancelled(yard, stand_in):
    stand_in.set("hold")
    stand_in.set("after-sbatch", "echo 'No.' >&2; exit 1")
    add_pool(yard, "slurm")
    yard("pool", "test", expect=1)
    eventually(lambda: stand_in.calls("scancel") and not stand_in.jobs())


def test_a_failed_poll_writes_off_no_worker_and_a_forgotten_one_is_replaced(yard, stand_in):
    stand_in.set("hold")
    stand_in.set("before-squeue", "sleep 300")
    add_pool(yard, "slurm", "--max-workers", 1, "--engine-timeout", "2s")
    job = yard.submit("--", "true")
    [id] = eventually(stand_in.jobs)
    eventually(lambda: "squeue gave no answer" in pool_of(yard)["reason"])
    stand_in.set("before-squeue", "echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1")
    stand_in.forget(id)
    eventually(lambda: "Unable to contact" in pool_of(yard)["reason"])
    assert [worker["engine_job"] for worker in pool_of(yard)["workers"]] == [id]

    stand_in.unset("hold", "before-squeue")
    yard("wait", job)
    assert len(stand_in.calls("sbatch")) == 2


def test_a_worker_that_its_engine_forgets_keeps_its_task(yard, stand_in):
    add_pool(yard, "slurm")
    job = submit_gated(yard)
    started(yard)
    stand_in.forget(*stand_in.jobs())
    polls = len(stand_in.calls("squeue"))
    eventually(lambda: len(stand_in.calls("squeue")) > polls + 1)
    let_go(yard)
    yard("wait", job)
    assert yard.causes(job) == ["ok"]


def test_stillborn_workers_pause_the_pool_and_leave_their_logs(yard, stand_in):
    add_pool(yard, "slurm", "--cpus", 1, "--setup", "cat module")
    job = yard.submit("--", "true")
    eventually(lambda: pool_of(yard)["state"] == "paused")
    failure = pool_of(yard)["failures"][-1]
    assert "cat module" in Path(failure["script"]).read_text()
    why = yard("why", job).stdout.decode()
    assert f"job {failure['engine_job']}" in why and failure["log"] in why and "cat: module: No such file" in why
    assert b"cat: module: No such file" in yard("pool", "test", "slurm", expect=1).stdout
    assert b"--setup line of the pool failed" in yard("pool", "list").stdout

    yard("server", "restart")
    assert pool_of(yard)["state"] == "paused"
    (yard.folder / "module").touch()
    yard("pool", "resume", "slurm")
    yard("wait", job)
    assert (pool_of(yard)["state"], pool_of(yard)["reason"]) == ("active", "")


def test_a_tests_worker_that_has_left_is_still_shown_with_its_offer(yard, stand_in):
    stand_in.set("before-squeue", "exit 1")  # so that its job is not seen to end
    add_pool(yard, "slurm", "--cpus", 2)
    with jobyard.Client(yard.home) as client:
        looks = client.pools.test("slurm")
        next(looks)
        eventually(lambda: [worker["state"] for worker in pool_of(yard)["workers"]] == ["leaving"])
        *_, [trial] = looks
    assert (trial.state, trial.cpus) == ("passed", 2)


def test_nobody_is_advised_to_start_a_worker_on_a_login_node(yard, stand_in):
    add_pool(yard, "slurm", "--cpus", 1)
    eventually(lambda: not yard.lines("host", "list"))
    job = yard.submit("--cpus", 4, "--wait-for-hosts", "--", "true")
    for advice in (yard("host", "list").stdout, yard("why", job).stdout):
        assert b"jobyard pool list" in advice and b"jobyard worker" not in advice


def test_a_pool_whose_engine_has_gone_can_be_removed_by_force(yard, stand_in):
    stand_in.set("hold")
    add_pool(yard, "slurm")
    yard.submit("--", "true")
    eventually(lambda: any(worker["engine_job"] for worker in pool_of(yard)["workers"]))
    stand_in.set("before-squeue", "exit 1")
    stand_in.set("before-scancel", "exit 1")
    assert b"is removed" in yard("pool", "remove", "slurm", "--force").stdout
    assert not yard.lines("pool", "list")


def test_pools_whose_names_begin_alike_leave_each_others_jobs_alone(yard, stand_in):
    stand_in.set("hold")
    add_pool(yard, "slurm", "--name", "a-1")
    yard.submit("--", "true")
    queued = eventually(stand_in.jobs)
    polls = len(stand_in.calls("squeue"))
    yard("pool", "add", "slurm", "--name", "a")
    eventually(lambda: len(stand_in.calls("squeue")) > polls + 2)
    yard("pool", "remove", "a")
    assert (stand_in.jobs(), stand_in.calls("scancel")) == (queued, [])


def test_a_pool_of_the_users_own_lines(yard, stand_in):
    lines = {
        "--submit": 'echo Welcome to the cluster; sbatch --job-name=$name --cpus=$cpus --time=$minutes "$script"',
        "--list": "squeue | tr '|' ' '",
        "--cancel": 'scancel "$id"',
    }
    add_pool(yard, "command", *(word for pair in lines.items() for word in pair), "--cpus", 3, "--time", "90m")
    job = submit_gated(yard, "--cpus", 3)
    started(yard)
    assert "--cpus=3 --time=90 " in stand_in.calls("sbatch")[0]
    let_go(yard)
    yard("wait", job)
    assert [attempt["engine_job"] for attempt in yard.attempts(job)] == stand_in.jobs()
    yard("pool", "remove", "command")
    assert not stand_in.jobs()


def test_a_checkpointing_task_is_signalled_before_its_workers_end(yard, stand_in):
    add_pool(yard, "slurm", "--time", "8s", "--idle", 0)
    line = """
        [ "$JOBYARD_RESTARTED" ] && exec cat "$JOBYARD_CHECKPOINT_DIR/state"
        trap 'echo saved > "$JOBYARD_CHECKPOINT_DIR/state"; exit' TERM
        sleep 300 & wait
    """
    assert yard("run", "--checkpoint-at", "1h", "--grace", "2s", "--shell", "--", line).stdout == b"saved\n"
    first, second = yard.attempts(1)
    assert first["engine_job"] != second["engine_job"]
    await_no_workers(yard)


def test_a_task_that_uses_up_a_whole_workers_life_fails_as_time(yard, stand_in):
    add_pool(yard, "slurm", "--time", "6s")
    yard("run", "--grace", "1s", "--", "sleep", "300", expect=None)
    assert yard.causes(1) == ["time"]


def test_the_worker_of_a_test_takes_no_task_of_a_pool_that_gives_each_its_own_job(yard, stand_in):
    stand_in.set("before-sbatch", '[[ $arguments != *--partition=* ]] || { echo "no such partition" >&2; exit 1; }')
    add_pool(yard, "slurm", "--per-task")
    job = yard.submit("--queue", "other", "--", "true")
    eventually(lambda: pool_of(yard)["failures"])
    yard("pool", "test")
    eventually(lambda: not stand_in.jobs())
    assert yard.attempts(job) == []
