"""Workers that run within another scheduler's job."""

import os
import shlex
import signal
import sys

import pytest
from msgspec.structs import replace

from jobyard.model.settings import WorkerSettings
from jobyard.worker import grant
from tests.support.foreman import Foreman
from tests.support.hosts import history, let_go, started, submit_gated, without_local_worker
from tests.support.yard import JOBYARD, PATIENCE, alive, eventually

ASKED = WorkerSettings(cpus=2, mem="1G", gpus=0, time="1h")
SLURM = {"SLURMD_NODENAME": "c1", "SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "8"}
GRID_ENGINE = {"SGE_JOB_SPOOL_DIR": "/spool", "NSLOTS": "4"}


@pytest.fixture
def squeue_says(tmp_path):
    def environment(text):
        (tmp_path / "squeue").write_text(f"#!/bin/sh\necho '{text}'\n")
        (tmp_path / "squeue").chmod(0o755)
        return SLURM | {"PATH": str(tmp_path)}

    return environment


@pytest.mark.parametrize(
    ("env", "offered"),
    [
        ({}, (2, "1G", "")),
        ({"SLURM_JOB_ID": "7", "SLURM_MEM_PER_NODE": "9"}, (2, "1G", "")),  # salloc's shell, on a login node
        (SLURM | {"SLURM_MEM_PER_NODE": "4096"}, (8, "4096M", "")),
        (SLURM | {"SLURM_MEM_PER_NODE": "0"}, (8, "1G", "")),
        (SLURM | {"SLURM_MEM_PER_CPU": "100"}, (8, "800M", "")),
        (
            SLURM | {"SLURM_MEM_PER_GPU": "5", "SLURM_GPUS_ON_NODE": "2", "CUDA_VISIBLE_DEVICES": "0,1"},
            (8, "10M", None),
        ),
        (GRID_ENGINE, (4, "1G", "")),
        (GRID_ENGINE | {"SGE_HGR_gpu": "gpu1 gpu3"}, (4, "1G", "1,3")),
    ],
)
def test_a_pools_worker_offers_what_was_granted(env, offered):
    settings = grant.applied(replace(ASKED, requisition="p-1"), env | {"PATH": "/nonexistent"})
    assert (settings.cpus, settings.mem, settings.gpu_ids, settings.time) == (*offered, "1h")


def test_a_users_options_override_the_grant(squeue_says):
    settings = grant.applied(WorkerSettings(cpus=2, time="5m"), squeue_says("9:00") | {"SLURM_MEM_PER_NODE": "64"})
    assert (settings.cpus, settings.mem, settings.time) == (2, "64M", "5m")


def test_only_this_hosts_slots_of_a_parallel_job_count(tmp_path):
    (hosts := tmp_path / "hosts").write_text("a 2 one.q@a UNDEFINED\nb 1 one.q@b UNDEFINED\na 1 two.q@a UNDEFINED\n")
    assert grant.applied(WorkerSettings(), GRID_ENGINE | {"PE_HOSTFILE": str(hosts)}).cpus == 3


@pytest.mark.parametrize(
    ("text", "left"), [("2:59", 179), ("1:00:00", 3600), ("2-00:00:01", 172801), ("UNLIMITED", None), ("", None)]
)
def test_slurm_says_how_much_time_is_left(squeue_says, monkeypatch, text, left):
    monkeypatch.setattr(grant.readings, "process_age", lambda: 5)
    assert grant.applied(WorkerSettings(), squeue_says(text)).seconds() == (left and left + 5)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU], ids=lambda number: number.name)
def test_an_engines_warning_and_then_its_sigterm_leave_a_task_its_grace(yard, number):
    without_local_worker(yard)
    worker = yard.add_worker("c1")
    tidy = "echo > tidying; until [ -e tidy ]; do sleep 0.05; done; echo tidied > farewell; exit 1"
    job = submit_gated(yard, "--grace", "1h", first=f"trap '{tidy}' TERM")
    started(yard)
    worker.send_signal(number)
    yard.await_file("tidying")
    worker.terminate()
    assert yard.counts(job) == {"running": 1}
    (yard.folder / "tidy").touch()
    assert (worker.wait(PATIENCE), yard.await_file("farewell")) == (0, ["tidied"])
    assert (history(yard, job), yard.counts(job)) == ([("c1", "preempted")], {"waiting": 1})


@pytest.mark.parametrize("first", ["", "trap 'exit 0' TERM"], ids=["dies", "exits 0"])
def test_a_task_that_an_engine_signals_before_its_worker_has_not_ended_by_itself(yard, first):
    without_local_worker(yard)
    worker = yard.add_worker("c1", "--cpus", "1")
    job = submit_gated(yard, first=first)
    task, [launcher] = started(yard), yard.processes("jobyard.worker.launcher")
    launcher.send_signal(signal.SIGCONT)
    os.kill(task, signal.SIGTERM)
    eventually(lambda: not alive(task))
    worker.terminate()
    worker.wait(PATIENCE)
    assert (history(yard, job), yard.counts(job)) == ([("c1", "preempted")], {"waiting": 1})


def test_a_task_that_signals_its_launcher_still_ends_by_itself(yard):
    yard("run", "--", "sh", "-c", "kill $PPID; exit 3", expect=3)
    assert yard.causes(1) == ["exit"]


def test_a_pools_worker_says_its_requisition_and_its_life_and_why_that_ended_a_task(yard):
    with Foreman(yard, "--requisition", "p-1", "--time", "1h") as foreman:
        hello = foreman.hello
        assert (hello.requisition, hello.machine.requisition, 3600 - PATIENCE < hello.lifetime < 3600) == (
            "p-1",
            "p-1",
            True,
        )
        foreman.start("echo started; sleep 300")
        foreman.report()
        foreman.stop("time")
        record, _ = foreman.finish()
    assert (record.trouble, "used up its worker's whole life" in record.error) == ("time", True)


def test_without_a_server_a_worker_warns_its_tasks_itself_before_its_end(yard):
    with Foreman(yard, "--time", "20s") as foreman:
        foreman.start("trap 'echo > warned; exit' TERM; echo started; sleep 300 & wait")
        foreman.report()
        foreman.hang_up()
        assert foreman.worker.wait(PATIENCE) == 0
    assert (yard.folder / "warned").exists()


def test_a_worker_ends_when_its_time_is_up(yard):
    worker = yard.start("worker", "--time", "1s")
    assert worker.wait(PATIENCE) == 0


def test_a_pools_worker_does_not_wait_for_ever_for_its_server(yard):
    hasty = "import runpy, jobyard.worker.service as s; s.POOLED_SECONDS = 0.2; "
    line = [sys.executable, "-c", hasty + "runpy.run_module('jobyard.worker', run_name='__main__')"]
    assert b"the server stays away" in yard.shell(shlex.join([*line, '{"requisition": "p-1"}'])).stderr


def test_a_worker_in_a_slurm_job_offers_its_grant_and_hands_its_tasks_on_when_cancelled(yard, slurm):
    without_local_worker(yard)
    asked = ("--cpus-per-task=3", "--mem-per-cpu=100M", "--time=10", "--parsable")
    id = slurm("sbatch", *asked, "--wrap", f"exec {JOBYARD} worker --name node", env=yard.env).strip()
    eventually(lambda: "node" in yard.hosts())
    yard("run", "--where", "cpus == 3 and mem == 300M and gpus == 0", "--", "true")
    ways = "case $JOBYARD_TASK in 2) trap 'exit 0' TERM;; 3) trap 'exit 1' TERM;; esac"
    first = f"{ways}; echo $SLURM_JOB_ID > id.$JOBYARD_ATTEMPT"
    job = submit_gated(yard, "--array", "1-3", first=first)
    for task in (1, 2, 3):
        started(yard, task)
    assert yard.await_file("id.1") == [id]
    slurm.cancel(id)
    eventually(lambda: not slurm.jobs())
    let_go(yard)
    yard.add_worker("other")
    yard("wait", job)
    assert sorted(history(yard, job)) == [("node", "preempted")] * 3 + [("other", "ok")] * 3


def test_a_worker_in_a_grid_engine_job_offers_its_slots_and_heeds_the_warning_of_qdel(yard, gridengine):
    without_local_worker(yard)
    asked = ("-terse", "-cwd", "-notify", "-pe", "smp", 3, "-b", "y", "-shell", "no", "-V")
    id = gridengine("qsub", *asked, JOBYARD, "worker", "--name", "node", env=yard.env).strip()
    eventually(lambda: "node" in yard.hosts())
    job = submit_gated(yard, "--where", "cpus == 3")
    started(yard)
    gridengine.cancel(id)
    eventually(lambda: yard.counts(job) == {"waiting": 1})
    assert history(yard, job) == [("node", "preempted")]
