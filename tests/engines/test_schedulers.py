"""Pools on a real Slurm and a real Grid Engine."""

import json
import os
import re
import stat
from pathlib import Path

from tests.engines.support import add_pool, await_no_workers, pool_of, wrap
from tests.support.hosts import let_go, port_of, require_unshare, started, submit_gated
from tests.support.yard import JOBYARD, alive, eventually

SUBMITTER = {"slurm": "sbatch", "gridengine": "qsub"}
HELD = {"slurm": "--hold", "gridengine": "-h"}


def test_a_job_runs_from_no_workers_and_back_to_none(yard, scheduler):
    add_pool(yard, scheduler.name, "--cpus", 2, "--mem", "300M", "--time", "10m", "--max-workers", 1, "--idle", "1s")
    assert not scheduler.jobs()

    line = "echo ${SLURM_JOB_ID:-$JOB_ID} ${SLURM_CPUS_ON_NODE:-$NSLOTS}"
    [words] = set(yard("run", "--array", "1-200", "--shell", "--", line).stdout.decode().splitlines())
    id, granted = words.split()
    [(engine_job, log)] = {(attempt["engine_job"], attempt["engine_log"]) for attempt in yard.attempts(1)}
    assert (engine_job, granted) == (id, "2")
    assert "is connected" in Path(log).read_text()

    await_no_workers(yard)
    assert not scheduler.jobs()
    assert b"No host or pool" in yard("submit", "--cpus", 3, "--", "true", expect=2).stderr
    assert b"lives long enough" in yard("submit", "--time", "11m", "--", "true", expect=2).stderr


def test_a_worker_that_is_cancelled_in_mid_task_loses_no_task(yard, scheduler):
    add_pool(yard, scheduler.name, "--max-workers", 1, "--idle", 0)
    job = submit_gated(yard)
    first = started(yard)
    [id] = scheduler.jobs()
    scheduler.cancel(id)

    started(yard, attempt=2)
    assert not alive(first)
    let_go(yard)
    yard("wait", job)
    stopped, last = yard.attempts(job)
    assert (stopped["cause"], stopped["engine_job"], last["cause"]) == ("preempted", id, "ok")
    await_no_workers(yard)
    assert not scheduler.jobs()


def test_a_worker_that_is_killed_is_found_dead_without_waiting_for_its_lease(yard, slurm):
    add_pool(yard, "slurm", "--max-workers", 1)
    job = submit_gated(yard)
    started(yard)
    [worker] = yard.processes("jobyard.worker")
    worker.kill()
    started(yard, attempt=2)
    let_go(yard)
    yard("wait", job)
    assert yard.causes(job) == ["lost", "ok"]
    yard("server", "stop")
    assert not slurm.jobs()


def test_a_server_killed_in_mid_submission_takes_up_the_job_that_it_never_heard_of(yard, scheduler):
    wrap(yard, SUBMITTER[scheduler.name], 'real "$@" >>ids; kill -9 $PPID; echo >killed')
    add_pool(yard, scheduler.name, "--max-workers", 1, "--idle", 0)
    job = yard.submit("--", "true")
    yard.await_file("killed")

    yard("wait", job)
    [attempt] = yard.attempts(job)
    assert [attempt["engine_job"]] == yard.await_file("ids")
    await_no_workers(yard)
    assert not scheduler.jobs()


def test_queued_workers_are_cancelled_when_the_work_goes_and_when_the_pool_does(yard, scheduler):
    add_pool(yard, scheduler.name, "--cpus", 1, "--max-workers", 2, "--idle", 0, "--", HELD[scheduler.name])
    for ending in (("cancel", "last"), ("pool", "remove", scheduler.name)):
        job = yard.submit("--array", "1-5", "--", "true")
        eventually(lambda: [worker["state"] for worker in pool_of(yard)["workers"]] == ["queued"] * 2)
        assert re.search(rf"\b({'|'.join(scheduler.jobs())})\b", yard("why", job).stdout.decode())
        yard(*ending)
        eventually(lambda: not scheduler.jobs())
    assert not yard.lines("pool", "list")


def test_the_variables_of_the_job_that_submits_reach_neither_worker_nor_task(yard, scheduler):
    stale = {"SLURM_JOB_ID": "0", "SLURM_MEM_PER_NODE": "1", "SBATCH_ARRAY_INX": "1-3", "SQUEUE_NAMES": "x"}
    stale |= {"SGE_JOB_SPOOL_DIR": "/none", "JOB_ID": "0", "NSLOTS": "77", "SBATCH_WCKEY": "lab"}
    setup = ("--setup", "env > worker.env")
    add_pool(yard, scheduler.name, *setup, env=yard.env | stale | {"SECRET": "kept by file"})
    of_task = yard("run", "--", "env", env=yard.env | stale).stdout.decode().splitlines()
    of_worker = (yard.folder / "worker.env").read_text().splitlines()

    marks = {f"{name}={value}" for name, value in stale.items()}
    assert not marks & set(of_worker)
    assert marks & set(of_task) == {"SQUEUE_NAMES=x"}
    assert "SECRET=kept by file" in of_worker
    [id] = scheduler.jobs()
    shown = scheduler("qstat", "-j", id) if scheduler.name == "gridengine" else scheduler("scontrol", "show", "job", id)
    assert "kept by file" not in shown + Path(pool_of(yard)["workers"][0]["script"]).read_text()
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (yard.home / "pools").iterdir())


def test_each_task_gets_a_job_of_its_own_size(yard, scheduler):
    queue = {"slurm": "main", "gridengine": "all.q"}[scheduler.name]
    add_pool(yard, scheduler.name, "--per-task", "--max-workers", 2)
    yard("queue", "add", queue)
    show = "scontrol show job $SLURM_JOB_ID" if scheduler.name == "slurm" else "qstat -j $JOB_ID"
    needs = ("--cpus", 2, "--mem", "400M", "--time", "5m", "--priority", 30, "--queue", queue)
    shown = yard("run", "--array", "1-3", *needs, "--shell", "--", show).stdout.decode()
    expected = {
        "slurm": ["NumCPUs=2 ", "MinMemoryNode=400M", "Nice=70 ", "Partition=main", "TimeLimit=00:07:00"],
        "gridengine": ["smp range: 2", "mem_free=200M", "priority: +-70", "hard_queue_list: +all.q", "h_rt=400"],
    }
    assert [len(re.findall(pattern, shown)) for pattern in expected[scheduler.name]] == [3] * 5
    assert len({attempt["engine_job"] for attempt in yard.attempts(1)}) == 3

    yard("run", "--", "false", expect=1)
    [attempt] = yard.attempts(2)
    for command in ("why", "attempts"):
        shown = yard(command, "2.1").stdout.decode()
        assert re.search(rf"job +{attempt['engine_job']}\b", shown) and attempt["engine_log"] in shown
    await_no_workers(yard)
    assert not scheduler.jobs()


def test_a_pool_without_sizes_asks_for_what_a_wide_task_needs(yard, scheduler):
    add_pool(yard, scheduler.name, "--max-workers", 1)
    yard("queue", "add", "unknown-to-the-engine")
    needs = ("--cpus", 3, "--queue", "unknown-to-the-engine")
    assert yard("run", *needs, "--shell", "--", "echo ${SLURM_CPUS_ON_NODE:-$NSLOTS}").stdout == b"3\n"


def test_a_test_shows_the_engines_refusal_and_then_a_good_worker(yard, scheduler):
    add_pool(yard, scheduler.name, "--name", "bad", "--", "-p" if scheduler.name == "slurm" else "-q", "nowhere")
    assert b"nowhere" in yard("pool", "test", "bad", expect=1).stdout
    yard("pool", "add", scheduler.name, "--cpus", 3, "--mem", "333M")
    [trial] = yard.lines("pool", "test", scheduler.name)
    assert (trial["state"], trial["cpus"], trial["mem_bytes"]) == ("passed", 3, 333 << 20)
    eventually(lambda: not scheduler.jobs())


def test_adding_a_cluster_pool_turns_tls_on_and_the_local_worker_off(yard, gridengine):
    """Its network is a private one, so the server may listen on every address there."""
    yard("run", "--", "true")
    said = yard("pool", "add", "gridengine").stdout
    assert b"TLS is on" in said and b"local worker is off" in said
    assert yard.lines("server", "status")[0]["listen"].startswith("0.0.0.0:")
    assert yard("run", "--", "printenv", "QUEUE").stdout == b"all.q\n"


def test_a_worker_that_cannot_see_the_server_connects_over_tls_by_the_homes_private_file(yard, slurm):
    elsewhere = ("--pid", "--fork", "--mount-proc")
    require_unshare(*elsewhere, "true")
    add_pool(yard, "slurm", "--worker-command", f"unshare {' '.join(elsewhere)} {JOBYARD} worker")
    job = submit_gated(yard)
    started(yard)
    invitation = yard.home / "worker.invitation"
    [worker] = yard.processes("jobyard.worker")
    assert [link.raddr.port for link in worker.net_connections()] == [port_of(invitation)]
    assert stat.S_IMODE(invitation.stat().st_mode) == 0o600
    in_sight = [*worker.cmdline(), *worker.environ().values(), Path(pool_of(yard)["workers"][0]["script"]).read_text()]
    assert json.loads(invitation.read_text())["token"] not in " ".join(in_sight)
    let_go(yard)
    yard("wait", job)


def test_a_job_that_grid_engine_cannot_start_is_explained_and_deleted(yard, gridengine):
    add_pool(yard, "gridengine", "--", "-i", "/no/such/input")
    assert b"/no/such/input" in yard("pool", "test", expect=1).stdout
    eventually(lambda: not gridengine.jobs())


def test_defaults_that_suit_the_users_own_jobs_do_not_break_a_pool(yard, gridengine):
    (yard.folder / ".sge_request").write_text("-sync y -b y -cwd -m bea\n")
    add_pool(yard, "gridengine", "--max-workers", 1)
    assert b"mail_options" not in yard("run", "--shell", "--", "qstat -j $JOB_ID").stdout
    [id] = gridengine.jobs()
    eventually(lambda: not yard.processes(argument="-terse"), seconds=30)  # qsub, well before its timeout
    eventually(lambda: [worker["engine_job"] for worker in pool_of(yard)["workers"]] == [id])
    assert gridengine.jobs() == [id]


def test_a_home_may_have_any_name(yard, scheduler):
    yard.home = yard.home.with_name("a b%j,$JOB_ID:'c")
    yard.env["JOBYARD_HOME"] = os.fspath(yard.home)
    add_pool(yard, scheduler.name)
    yard("run", "--", "true")
    assert "is connected" in Path(yard.attempts(1)[0]["engine_log"]).read_text()
