"""What a task takes from its submitter, and what it is given."""

import os
import signal
from pathlib import Path

import pytest

from tests.running.tasks import AWAIT_GO, ONE_AT_A_TIME, await_words, environment, go, only_attempt, python, script, sh
from tests.support.yard import Yard, eventually


def test_a_task_has_its_submitters_shell_and_not_the_one_that_started_the_server(yard):
    for shell in ("first", "second"):
        script(yard.folder / shell / "tool", f"#!/bin/sh\necho {shell} ${{A-unset}} $(ulimit -s) $(umask)\n")
    first = yard.shell("export A=1 PATH=$PWD/first:$PATH; ulimit -Ss 1024; umask 077; jobyard run -- tool")
    second = yard.shell("unset A; PATH=$PWD/second:$PATH; ulimit -Ss 4096; umask 002; jobyard run -- tool")
    assert (first.stdout, second.stdout) == (b"first 1 1024 0077\n", b"second unset 4096 0002\n")


def test_a_task_gets_the_submitters_variables_and_jobyards_own_and_no_others(yard):
    yard("server", "start")
    mine = {name: yard.env[name] for name in ("PATH", "JOBYARD_HOME", "TEST_MARK")} | {"LC_ALL": "C"}
    seen = environment(yard("run", "--array", 7, "--cpus", 1.5, "--", "env", "-0", env=mine).stdout)
    given = {"JOB": "1", "TASK": "7", "ITEM": "7", "ATTEMPT": "1", "HOST": "here", "CPUS": "2", "QUEUE": "default"}
    fixed = mine | {f"JOBYARD_{name}": value for name, value in given.items()}
    fixed |= {"PWD": str(yard.folder), "CUDA_VISIBLE_DEVICES": ""}
    assert fixed.items() <= seen.items()
    assert seen.keys() - fixed.keys() - yard.env.keys() <= {"TMPDIR", "JOBYARD_PROGRESS", "JOBYARD_WORKER"}


def test_variables_of_a_host_or_scheduler_come_from_the_worker(yard):
    yard("server", "start", env=yard.env | {"SLURM_JOB_ID": "77", "HOSTNAME": "node"})
    login = {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "8", "HOSTNAME": "login", "JOB_ID": "mine", "JOBYARD_RESTARTED": "1"}
    seen = environment(yard("run", "--", "env", "-0", env=yard.env | login).stdout)
    assert [seen.get(name) for name in login] == ["77", None, "node", "mine", None]
    assert only_attempt(yard)["machine"]["scheduler"]["SLURM_JOB_ID"] == "77"


def test_env_overrides_and_clean_env_keeps_only_the_essentials(yard):
    env = yard.env | {"A": "old", "B": "dropped", "C": "named"}
    options = ("--clean-env", "--env", "A=new", "--env", "C", "--env", "N=n{task}", "--array", "1-3", "-k")
    done = yard("run", *options, *ONE_AT_A_TIME, *sh('echo "$A ${B-unset} $C $N $PATH"'), env=env)
    assert done.stdout.decode().splitlines() == [f"new unset named n{task} {env['PATH']}" for task in (1, 2, 3)]


def test_limits_that_would_hurt_a_launcher_reach_the_task_and_not_the_next_job(yard):
    show = "ulimit -St; ulimit -Sv; ulimit -Sd; ulimit -Sf; ulimit -Sn; ulimit -Ss"
    yard("server", "start")
    done = yard.shell(f"ulimit -S -t 500 -v 8000000 -d 7000000 -f 900 -n 40 -s 500; jobyard run -- bash -c '{show}'")
    assert done.stdout.split() == b"500 8000000 7000000 900 40 500".split()
    assert yard.shell(f"jobyard run -- bash -c '{show}'").stdout == yard.shell(show).stdout


def test_a_task_past_its_file_size_limit_dies_of_that_signal(yard):
    yard("server", "start")
    yard.shell("ulimit -S -c 0 -f 1; jobyard run -- dd if=/dev/zero of=big count=9", expect=128 + signal.SIGXFSZ)
    assert yard.causes(1) == ["signal"]


def test_a_task_starts_with_no_signal_ignored_or_blocked(yard):
    done = yard.shell("trap '' HUP INT QUIT USR1 PIPE; jobyard run -- grep -E '^Sig(Blk|Ign)' /proc/self/status")
    assert [int(line.split()[1], 16) for line in done.stdout.splitlines()] == [0, 0]
    done = yard("run", *sh("yes | head -1"))
    assert (done.stdout, done.stderr) == (b"y\n", b"")


def test_a_task_has_three_descriptors_whatever_its_server_or_worker_was_left(yard):
    with open(os.devnull) as stray:
        yard("server", "start", pass_fds=[stray.fileno()])
        yard.add_worker("other", pass_fds=[stray.fileno()])
    for host in ("here", "other"):
        done = yard("run", "--where", f"host == '{host}'", "--stdin", os.devnull, *sh("ls /proc/$$/fd; true"))
        assert done.stdout.split() == [b"0", b"1", b"2"]


def test_a_task_that_signals_its_own_group_harms_nobody_else(yard):
    yard("run", *sh("kill -KILL 0"), expect=128 + signal.SIGKILL)
    assert yard.causes(1) == ["signal"]


def test_each_task_finds_its_tmpdir_empty_however_the_last_one_left_it(yard):
    mess = """
        echo "$(ls -A "$TMPDIR")" "$(stat -c %a "$TMPDIR")"; echo "$TMPDIR" >>seen; cd "$TMPDIR"
        case $JOBYARD_TASK in
            1) touch .hidden ;;
            2) mkdir -p a/b; touch a/b/c; chmod 0 a/b a ;;
            3) rmdir "$TMPDIR" ;;
            4) chmod 500 . ;;
            5) mkdir -p "$(printf 'a/%.0s' $(seq 1100))" ;;
            *) touch last ;;
        esac
    """
    assert yard("run", "--array", "1-6", *ONE_AT_A_TIME, *sh(mess)).stdout == b" 700\n" * 6
    assert yard.causes(1) == ["ok"] * 6
    eventually(lambda: not any(map(os.path.exists, await_words(yard, "seen", 6))))


def test_tasks_that_run_at_once_share_no_tmpdir(yard):
    yard.submit("--array", "1-2", *sh(f'echo "$TMPDIR" >>seen; {AWAIT_GO}'))
    assert len(set(await_words(yard, "seen", 2))) == 2
    go(yard)
    yard("wait", 1)


def test_a_very_long_home_and_tmpdir_leave_room_for_sockets(tmp_path):
    home = tmp_path / ("h" * (199 - len(str(tmp_path))))
    manage = python("import multiprocessing; print(multiprocessing.Manager().list([1]))")
    with Yard(home, tmp_path / ("w" * 100)) as yard:
        assert yard("run", *manage, env=yard.env | {"TMPDIR": str(yard.folder)}).stdout == b"[1]\n"


def test_a_job_whose_directory_has_gone_fails_to_start_and_all_else_goes_on(yard):
    for name in ("server", "job"):
        (yard.folder / name).mkdir()
    yard("server", "start", cwd=yard.folder / "server")
    job = yard.submit("--hold", "--", "touch", yard.folder / "ran", cwd=yard.folder / "job")
    for name in ("server", "job"):
        (yard.folder / name).rmdir()
    yard("release", job)
    yard("wait", job, expect=1)
    attempt = only_attempt(yard, job)
    assert attempt["cause"] == "start"
    assert str(yard.folder / "job") in attempt["error"]
    assert not (yard.folder / "ran").exists()
    yard("run", "--", "true")
    yard("server", "restart")
    yard("run", "--", "true")


def test_cwd_must_exist_unless_it_is_to_be_made(yard):
    yard("run", "--cwd", "a/b", "--", "pwd", expect=126)
    done = yard("run", "-k", "--array", "1-2", "--cwd", "a/{task}", "--make-cwd", *sh('pwd -P; echo "$PWD"'))
    assert [Path(line) for line in done.stdout.decode().split()] == [yard.folder / "a" / task for task in "1122"]


def test_a_directory_that_is_replaced_between_tasks_is_entered_anew(yard):
    (yard.folder / "d").mkdir()
    yard("run", "--array", "1-3", *ONE_AT_A_TIME, "--cwd", "d", *sh("touch mark; cd ..; mv d d{task}; mkdir d"))
    assert sorted(path.parent.name for path in yard.folder.glob("*/mark")) == ["d1", "d2", "d3"]


def test_a_program_is_looked_for_in_the_tasks_own_path_and_directory(yard):
    for name in "ab":
        script(yard.folder / name / "bin" / "tool", f"#!/bin/sh\necho {name}\n")
    each = ("run", "-k", *ONE_AT_A_TIME, "--param", "d=a,b")
    for way in (("--cwd", "{d}", "--env", "PATH=bin"), ("--env", f"PATH={yard.folder}/{{d}}/bin")):
        assert yard(*each, *way, "--", "tool").stdout == b"a\nb\n"


@pytest.mark.parametrize("limit", ["", "ulimit -St 600;"], ids=["directly", "under a wrapped limit"])
def test_a_program_that_cannot_start_says_why_and_a_script_needs_no_first_line(yard, limit):
    programs = {"bare": 'echo "ran $1"\n', "orphan": "#!/no/such/shell -x\n", "windows": "#!/bin/sh\r\n", "plain": ""}
    for name, text in programs.items():
        script(yard.folder / name, text)
    (yard.folder / "plain").chmod(0o644)
    (yard.folder / "folder").mkdir()
    names = "./bare,./orphan,./windows,./plain,./folder,./absent,absent"
    done = yard.shell(f"{limit} jobyard run --param program={names} -- {{program}} 'a b'", expect=1)
    assert done.stdout == b"ran a b\n"
    _, *attempts = yard.attempts(1)
    assert [(each["cause"], each["exit_code"], each["error"]) for each in attempts] == [
        ("start", 127, "cannot run ./orphan: this host lacks the interpreter in its first line, '#!/no/such/shell -x'"),
        (
            "start",
            127,
            r"cannot run ./windows: this host lacks the interpreter in its first line, '#!/bin/sh\r'"
            " (the file has Windows line ends)",
        ),
        ("start", 126, "cannot run ./plain: Permission denied"),
        ("start", 126, "cannot run ./folder: Permission denied"),
        ("start", 127, "no such program: ./absent"),
        ("start", 127, "no such program: absent"),
    ]


def test_a_binary_of_no_known_kind_is_not_handed_to_a_shell(yard):
    script(yard.folder / "binary", "\0\1\ntouch ran\n")
    assert b"Exec format error" in yard("run", "--", "./binary", expect=126).stderr
    assert not (yard.folder / "ran").exists()


def test_a_worker_offers_only_the_cpus_that_it_may_run_on(yard):
    yard.configure("")
    cpu = min(os.sched_getaffinity(0))
    yard.shell(f"taskset -c {cpu} jobyard server start")
    assert [host["cpus"] for host in yard.hosts().values()] == [1]
    assert yard("run", *python("import os; print(*os.sched_getaffinity(0))")).stdout == b"%d\n" % cpu
