"""`replay` runs an attempt again, here and unrecorded."""

import signal
import subprocess

from tests.running.tasks import sh, words
from tests.support.yard import alive

HOOKS = ("--setup", "export B=set", "--pre", "echo pre", "--post", "echo post", "--cleanup", "echo cleanup")


def test_a_replay_has_the_attempts_surroundings_and_exit_code_and_is_not_recorded(yard):
    (yard.folder / "in").write_text("input\n")
    show = sh('cat; echo "{task} $A $B $(pwd) $(umask)"; [ {task} = 1 ] || exit 9')
    options = ("--array", "1-2", "--stdin", "in", *HOOKS)
    yard("run", *options, *show, env=yard.env | {"A": "then"}, umask=0o027, expect=1)
    done = yard("replay", 1, env=yard.env | {"A": "now"}, cwd="/", expect=9)
    assert done.stdout == yard("logs", "1.2").stdout == f"pre\ninput\n2 then set {yard.folder} 0027\ncleanup\n".encode()
    assert yard("replay", "1.1").stdout == yard("logs", "1.1").stdout
    assert yard.causes(1) == ["ok", "exit"]


def test_a_replay_writes_to_the_terminal_and_leaves_the_stream_files_alone(yard):
    yard("run", "--stdout", "out", *sh("echo $$"))
    first = words(yard, "out")
    assert yard("replay", "1.1").stdout.strip().isdigit()
    assert words(yard, "out") == first


def test_an_earlier_attempt_is_replayed_under_the_limit_that_it_had(yard):
    yard("run", "--time", "0.5s..1h", *sh("echo $JOBYARD_ATTEMPT; [ $JOBYARD_ATTEMPT = 2 ] || sleep 300"))
    done = yard("replay", "1.1", "--attempt", 1, expect=128 + signal.SIGTERM)
    assert done.stdout == b"1\n"
    assert b"--time" in done.stderr
    assert yard("replay", "1.1").stdout == b"2\n"
    yard("replay", "1.1", "--attempt", 3, expect=2)


def test_a_replay_of_a_missing_program_says_so(yard):
    yard("run", "--", "no-such-program", expect=127)
    assert b"no such program: no-such-program" in yard("replay", 1, expect=127).stderr


def test_a_replay_that_is_told_to_end_takes_its_tree_along(yard):
    yard.submit("--hold", *sh("setsid sleep 300 & echo $! >pid; wait"))
    replay = yard.start("replay", "1.1")
    [pid] = yard.await_file("pid")
    replay.terminate()
    assert replay.wait() == 128 + signal.SIGTERM
    assert not alive(pid)


def test_debug_opens_a_shell_with_all_set_up_and_the_command_at_hand(yard):
    yard.submit("--hold", "--cwd", "d", "--make-cwd", *HOOKS, "--", "echo", "it's  here")
    typed = b'echo "$B $(pwd)"; eval "$JOBYARD_COMMAND"; exit 6\n'
    done = yard("replay", "1.1", "--debug", input=typed, env=yard.env | {"SHELL": "/bin/sh"}, expect=6)
    assert done.stdout.decode() == f"pre\nset {yard.folder}/d\nit's  here\ncleanup\n"


def run_printed(yard, address):
    printed = yard("replay", address, "--print").stdout
    env = {"PATH": yard.env["PATH"], "TMPDIR": str(yard.folder)}
    return printed, subprocess.run(["bash", "-c", printed], env=env, cwd="/", capture_output=True, check=False)


def test_the_printed_script_does_what_the_attempt_did_and_holds_no_inherited_secret(yard):
    (yard.folder / "items").write_bytes(b"it's $(a) \xff\n")
    options = ("--each-line", "items", "--env", "A=given", *HOOKS, "--shell")
    line = 'echo {item} "$A $B $JOBYARD_TASK $(pwd)"; exit 9'
    ran = yard("run", *options, line, env=yard.env | {"TOKEN": "hunter2"}, expect=1)
    printed, again = run_printed(yard, "1.1")
    assert (again.stdout, again.stderr, again.returncode) == (ran.stdout, b"", 9)
    assert b"hunter2" not in printed


def test_a_replay_gives_a_task_the_empty_folders_that_it_counts_on(yard):
    """Without them, `rm -rf $TMPDIR/*` would mean something else."""
    yard.submit("--hold", "--checkpoint-at", "1h", *sh('rmdir "$JOBYARD_CHECKPOINT_DIR" "$TMPDIR" && echo both'))
    assert yard("replay", "1.1").stdout == b"both\n"
    assert run_printed(yard, "1.1")[1].stdout == b"both\n"
