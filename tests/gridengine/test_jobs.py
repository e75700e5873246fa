"""What jobs from `qsub` get, where Grid Engine here cannot show it or does otherwise."""

import os
import subprocess
import sys

import pytest

from tests.support.yard import eventually


@pytest.fixture
def ge(shims):
    return shims.with_host("--mem", "16G", "--gpu-ids", "4,5", "--resource", "matlab=1")


def test_the_first_qsub_needs_no_server_and_leaves_its_files_at_home(shims):
    done = shims("qsub", "-sync", "y", input='echo "$PWD $ENVIRONMENT"; [ "$TMP" = "$TMPDIR" ]')
    assert (done.stdout, done.stderr) == (
        'Your job 1 ("STDIN") has been submitted\nJob 1 exited with exit code 0.\n',
        "",
    )
    assert (shims.home / "STDIN.o1").read_text() == f"{shims.home} BATCH\n"
    assert (shims.home / "STDIN.e1").read_text() == ""


def test_the_login_profile_reaches_a_clean_job_but_does_not_undo_what_was_passed(ge):
    (ge.home / ".profile").write_text(
        "echo welcome\nmodule() { echo loaded $2; }\nexport SITE=lab PATH=/usr/bin:/bin\n"
    )
    script = '#!/bin/bash\nmodule load bwa; echo "$SITE"; command -v qsub'
    assert ge.output_of(script) == f"loaded bwa\nlab\n{ge.bin}/qsub\n"
    assert (
        ge.output_of('echo "$PATH"', "-V") == ge.output_of('echo "$PATH"', "-v", "PATH") == ge.yard.env["PATH"] + "\n"
    )


@pytest.mark.parametrize(("options", "site"), [((), "lab"), (("-V",), "")])
def test_functions_of_the_profile_arrive_whatever_else_is_in_it(ge, options, site):
    (ge.home / ".bash_profile").write_text(
        "shopt -s extglob\n_complete() { case $1 in @(a|b)) ;; esac; }\n"
        "conda() { echo conda $1; }\nexport SITE=lab\nsleep 1000 &\n"
    )
    assert ge.output_of('#!/bin/bash\nconda activate; echo "$SITE"', *options) == f"conda activate\n{site}\n"


def test_a_first_line_that_the_kernel_would_misread_is_honoured(ge):
    for line in ("#!/bin/bash -eo pipefail", "#!/bin/bash -e -u  # strict", "#! /usr/bin/env bash -e"):
        assert ge.output_of(f"{line}\n[[ $- = *e* ]] && echo strict") == "strict\n"


def test_a_job_can_submit_another(ge):
    assert "Job 2 exited with exit code 0." in ge.output_of("qsub -sync y -b y true")


def test_each_task_has_a_fresh_tmp_under_both_names(ge):
    job = ge.submit("-sync", "y", "-t", "1-6", "-tc", "1", script='set -eC; [ "$TMP" = "$TMPDIR" ]; : > "$TMP/mark"')
    assert ge.accounted(f"{job}.1-6:1", "exit_status") == ["0"] * 6  # by the id that `-terse` prints


def test_any_interpreter_and_any_bytes(ge):
    script = f"#!{sys.executable} -u\nimport os, sys; print(list(map(os.fsencode, sys.argv[1:])))"
    assert ge.output_of(script, "-", "a\udcffb", "", "$(x)") == "[b'a\\xffb', b'', b'$(x)']\n"


@pytest.mark.parametrize("saved", ["\ufeff#!/bin/sh\r\n#$ -v A=1\r\necho $A\r\n", "#$ -v A=1\recho $A\r"])
def test_a_script_from_another_system_runs_as_a_clean_one(shims, saved):
    (shims.folder / "saved.sh").write_bytes(saved.encode())
    assert shims.output_of("", "saved.sh") == "1\n"


def test_a_script_of_a_megabyte_travels_whole(ge):
    assert ge.output_of('wc -c < "$0"; exit\n'.ljust(1 << 20, "#")) == f"{1 << 20}\n"


def test_slots_memory_gpus_and_limits_become_needs(ge):
    script = 'echo "$NSLOTS $SGE_HGR_gpu $(ulimit -s)"'
    assert ge.output_of(script, "-pe", "orte", 3, "-l", "mem_free=1G,h_vmem=2G,gpu=2,h_stack=9M") == "3 4 5 9216\n"
    [attempt] = ge.yard.attempts(1)
    assert (attempt["cpus"], attempt["memory_limit_bytes"]) == (3, 6 << 30)
    assert ge.output_of("echo $NSLOTS", "-pe", "mpi", "2-64") == "8\n"
    assert ge.output_of("echo $NSLOTS", "-pe", "mpi", "2-", "-l", "rmem=4G") == "4\n"


def test_a_job_over_its_memory_is_killed(ge):
    hog = f"{sys.executable} -c 'import time; held = b\"x\" * (300 << 20); time.sleep(60)'"
    assert "SIGKILL" in ge("qsub", "-sync", "y", "-l", "h_vmem=100M", input=hog, expect=1).stderr
    assert (ge.accounted(1, "failed"), ge.yard.causes(1)) == (["37"], ["memory"])


def test_what_no_host_has_is_refused_unless_the_job_is_to_wait(ge):
    refusal = ge("qsub", "-pe", "smp", 64, input="true", expect=1).stderr
    assert refusal.startswith("Unable to run job: ") and "64 CPUs" in refusal and "-w n" in refusal
    job = ge.submit("-w", "n", "-pe", "smp", 64)
    assert "64 CPUs" in ge("qstat", "-j", job).stdout.partition("scheduling info:")[2]
    ge("qalter", "-pe", "smp", 2, job)
    ge.await_states(job)
    assert ge.accounted(job, "slots") == ["2"]


def test_names_of_queues_hosts_and_resources_count_only_if_they_are_known_here(ge):
    ge.yard("queue", "add", "short")
    ge.yard.add_worker("other", "--cpus", 1)
    where = 'echo "$QUEUE $HOSTNAME"'
    assert ge.output_of(where, "-q", "gpu.q@@v100,short.q", "-l", "hostname=oth*|c*") == "short other\n"
    assert ge.output_of(where, "-q", "lab.q", "-l", "h=!other,bluejay,scratch=50G") == "all.q gehost\n"
    assert ge.output_of(where, "-q", "all.q@other") == "all.q other\n"
    assert ge.output_of(where, "-l", "hostname=r8n04,matlab=1,netapp=1") == "all.q gehost\n"


def test_why_retry_and_replay_work_on_these_jobs(ge):
    script = '[ -e mended ] || [ $SGE_TASK_ID = 1 ] || { echo "no input for $JOB_ID\\\\" >&2; exit 3; }; echo "$1"'
    ge("qsub", "-sync", "y", "-cwd", "-t", "1-2", "-", "it's", input=script, expect=3)
    assert b"no input for 1" in ge.yard("why", 1).stdout
    assert ge.yard("replay", "1.2", expect=3).stderr.startswith(b"no input for 1")
    (ge.folder / "mended").touch()
    written_out = ge.yard("replay", "1.2", "--print").stdout
    assert subprocess.run(["bash"], input=written_out, capture_output=True, env=ge.yard.env).stdout == b"it's\n"
    ge.yard("retry", 1)
    ge.yard("wait", 1)
    assert (ge.folder / "STDIN.o1.2").read_text() == "it's\n"


def test_a_job_that_may_not_be_rerun_ends_in_error_state_when_its_host_goes(ge):
    job = ge.submit("-r", "n", script="echo > started; sleep 100")
    ge.yard.await_file("started")
    ge.yard("host", "drain", "--now", "gehost")
    ge.await_states(job, "Eqw")
    assert "is not rerunnable" in ge("qstat", "-j", job).stdout


def test_a_rescheduled_job_knows_it(ge):
    job = ge.submit(script='echo "$RESTARTED"; [ "$RESTARTED" = 1 ] || { echo > started; sleep 100; }')
    ge.yard.await_file("started")
    ge("qmod", "-rj", job)
    ge.await_states(job)
    assert (ge.folder / f"job.o{job}").read_text() == "0\n1\n"
    assert ge.accounted(job, "failed") == ["25", "0"]


def test_a_stopped_job_never_counts_as_a_success(ge):
    script = 'trap "exit 0" USR2; while :; do sleep 0.1; done'
    assert "--time" in ge("qsub", "-sync", "y", "-notify", "-l", "h_rt=1", input=script, expect=1).stderr
    assert ge.accounted(1, "exit_status") == ["137"]


def test_a_job_runs_in_a_reservation(ge):
    assert ge("qrsub", "-d", "1:00:00", "-pe", "smp", 8).stdout == "Your advance reservation 1 has been granted\n"
    outside = ge.submit()
    assert ge.output_of("echo in", "-ar", 1, "-l", "h_rt=60") == "in\n"
    assert (ge.states(outside), ge.accounted(2, "arid")) == (["qw"], ["1"])
    ge("qrdel", 1)
    ge.await_states(outside)


def test_sync_outlasts_the_server_and_an_error_state(ge):
    argv = [ge.bin / "qsub", "-sync", "y", "-cwd", "-o", "logs/", "-j", "y", "-b", "y", "echo", "hi"]
    waiter = subprocess.Popen(argv, env=ge.yard.env, cwd=ge.folder, stdout=subprocess.PIPE, text=True)
    ge.await_states(1, "Eqw")
    ge.yard.kill_server()
    os.mkdir(ge.folder / "logs")
    ge("qmod", "-cj", 1, expect=1)
    assert waiter.communicate(timeout=60)[0].endswith("Job 1 exited with exit code 0.\n")
    assert (ge.folder / "logs" / "echo.o1").read_text() == "hi\n"


def test_a_script_runs_through_a_slurm_pool(shims, slurm):
    shims.yard("server", "start", "--no-local-worker", "--listen", "127.0.0.1:0")
    shims.yard("pool", "add", "slurm", "--cpus", 1, "--max-workers", 1)
    job, task = shims.output_of('#$ -l h_rt=60\necho "$JOB_ID $SLURM_JOB_ID"').split()
    assert (job, task) == ("1", shims.yard.attempts(1)[0]["engine_job"])
    shims.yard("pool", "remove", "slurm")
    eventually(lambda: not slurm.jobs())
