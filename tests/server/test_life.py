"""How the server starts, restarts and stops, and what it remembers."""

import json
import os
import shutil
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from jobyard.wire.requests import Stop
from tests.support.hosts import UNTIL_GO, frozen, let_go, require_unshare, started, submit_gated, without_local_worker
from tests.support.wire import Line, socket_of
from tests.support.yard import JOBYARD, PATIENCE, alive, eventually


def server_status(yard):
    [status] = yard.lines("server", "status")
    return status


def amend_owner(yard, **process):
    owner = json.loads((yard.home / "owner.json").read_text())
    owner["process"] |= process
    (yard.home / "owner.json").write_text(json.dumps(owner))


def test_twenty_first_commands_at_once_share_one_server(yard):
    done = yard.shell("for i in $(seq 20); do (id=$(jobyard submit -- true); echo $id) & done; wait")
    assert sorted(map(int, done.stdout.split())) == list(range(1, 21))
    assert done.stderr == b""
    eventually(lambda: len(yard.processes("jobyard.server")) == 1)
    yard("wait", *range(1, 21))


def test_a_killed_server_is_replaced_though_another_process_has_its_pid(yard):
    yard("run", "--", "echo", "earlier")
    old_socket = Path(socket_of(yard))
    yard.kill_server()
    with subprocess.Popen(["sleep", "300"]) as bystander:
        try:
            amend_owner(yard, pid=bystander.pid)
            assert yard.submit("--", "true") == 2
            assert yard("logs", 1).stdout == b"earlier\n"
            assert not old_socket.parent.exists()
            yard("server", "restart")
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_status_and_stop_start_nothing(yard):
    assert server_status(yard)["running"] is False
    yard("server", "stop")
    assert not yard.home.exists()
    assert yard.processes() == []


def test_starting_twice_keeps_the_one_server(yard):
    [first], [second] = yard.lines("server", "start"), yard.lines("server", "start")
    assert first == second == server_status(yard)
    assert (first["running"], first["host"]) == (True, os.uname().nodename)
    assert [process.pid for process in yard.processes("jobyard.server")] == [first["pid"]]


def test_restart_disturbs_neither_a_task_nor_the_client_that_follows_it(yard):
    run = yard.start("run", "--", "sh", "-c", f"echo before; echo $$ > pid; {UNTIL_GO}; echo after")
    [task], old = yard.await_file("pid"), yard.server_pid()
    yard("server", "restart")
    assert yard.server_pid() != old
    assert alive(task)
    let_go(yard)
    assert run.communicate(timeout=PATIENCE)[0] == b"before\nafter\n"
    assert (run.returncode, yard.causes(1)) == (0, ["ok"])


def test_stop_leaves_no_process_socket_or_scratch_folder(yard, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    yard.configure(f"[worker]\nscratch = '{scratch}'")
    yard("run", "--array", "1-4", "--notify", "true", "--", "true")
    sockets = Path(socket_of(yard)).parent
    yard("server", "stop")
    assert yard.processes() == []
    assert not sockets.exists()
    assert list(scratch.iterdir()) == []
    assert server_status(yard)["running"] is False


def test_stop_is_refused_while_a_task_runs(yard):
    job = submit_gated(yard)
    started(yard)
    assert b"--force" in yard("server", "stop", expect=2).stderr
    let_go(yard)
    yard("run", "--", "true")
    yard("wait", job)
    assert yard.causes(job) == ["ok"]


def test_a_forced_stop_tells_the_waiting_client_and_the_task_runs_again_later(yard):
    run = yard.start("run", "--", "sh", "-c", f"echo here; {UNTIL_GO}")
    assert run.stdout.readline() == b"here\n"
    yard("server", "stop", "--force")
    assert b"The server was stopped" in run.communicate(timeout=PATIENCE)[1]
    assert run.returncode != 0
    assert yard.processes() == []
    let_go(yard)
    yard("wait", 1)
    assert yard.causes(1) == ["preempted", "ok"]


def test_stop_also_ends_the_worker_of_a_dead_server(yard):
    submit_gated(yard)
    started(yard)
    yard.kill_server()
    yard("server", "stop", "--force")
    assert yard.processes() == []


def test_stop_also_ends_a_worker_that_is_only_just_starting(yard):
    client = yard.client()
    [first] = yard.processes("jobyard.worker")
    first.kill()
    eventually(lambda: set(yard.processes("jobyard.worker")) - {first})
    client.stop_server()
    assert yard.processes() == []


def test_a_socket_that_was_cleaned_away_is_made_again(yard):
    yard("server", "start")
    pid = yard.server_pid()
    shutil.rmtree(Path(socket_of(yard)).parent)
    assert yard.server_pid() == pid


def test_a_stop_whose_client_has_left_is_still_carried_through(yard):
    yard("server", "start")
    pid = yard.server_pid()
    line = Line.client(yard)
    with frozen(pid), line:
        line.send(Stop(force=False))
    eventually(lambda: not yard.processes(), seconds=20)


def test_options_are_remembered_beside_the_users_own_settings(yard):
    yard.configure("# mine\n[worker]\ncpus = 7\nname = 'desk'\n")
    [first] = yard.lines("server", "start", "--listen", "127.0.0.1:0", "--no-local-worker", "--lease", "90s")
    yard("server", "stop")
    assert yard.hosts() == {}
    assert server_status(yard)["listen"] == first["listen"] != "127.0.0.1:0"
    assert all(part in (yard.home / "config.toml").read_text() for part in ("# mine", 'lease = "90s"'))
    yard("server", "start", "--local-worker", "--listen", "none")
    assert yard.hosts()["desk"]["cpus"] == 7
    assert server_status(yard)["listen"] is None


def test_turning_the_local_worker_off_lets_its_task_finish(yard):
    job = submit_gated(yard)
    started(yard)
    without_local_worker(yard)
    later = yard.submit("--", "true")
    let_go(yard)
    yard("wait", job)
    eventually(lambda: yard.hosts() == {})
    assert (yard.causes(job), yard.counts(later)) == (["ok"], {"waiting": 1})


def test_a_worker_started_by_hand_stands_in_for_the_local_one_until_it_leaves(yard):
    without_local_worker(yard)
    by_hand = yard.add_worker(os.uname().nodename)
    yard("server", "start", "--local-worker")
    assert b"already running" not in (yard.home / "jobyard.log").read_bytes()
    by_hand.terminate()
    assert by_hand.wait(PATIENCE) == 0
    yard("run", "--", "true")


@pytest.mark.parametrize("option", ["--listen=7341", "--listen=127.0.0.1:99999", "--lease=soon", "--lease=0s"])
def test_a_bad_option_is_refused_and_not_remembered(yard, option):
    assert option.replace("=", " ").encode() in yard("server", "start", option, expect=2).stderr
    assert not (yard.home / "config.toml").exists()
    eventually(lambda: not yard.processes())


def test_a_port_in_use_is_refused_and_the_old_one_kept(yard):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert b"already in use" in yard("server", "start", "--listen", address, expect=2).stderr
        [before] = yard.lines("server", "start", "--listen", "127.0.0.1:0")
        assert b"already in use" in yard("server", "start", "--listen", address, expect=2).stderr
    assert server_status(yard) == before
    socket.create_connection(("127.0.0.1", int(before["listen"].split(":")[1]))).close()


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        ("[server", "config.toml"),
        ("[server]\nleese = '5m'", "leese"),
        ("[server]\nlease = 5", "lease"),
        ("[server]\nlease = 'soon'", "soon"),
        ("[worker]\nmem = 'lots'", "lots"),
    ],
)
def test_a_bad_settings_file_is_named_with_its_fault(yard, text, culprit):
    yard.configure(text)
    complaint = yard("submit", "--", "true", expect=2).stderr.decode()
    assert culprit in complaint
    assert "config.toml" in complaint


def test_only_the_owner_can_enter_the_home_and_the_sockets_folder(yard):
    yard.home.mkdir(mode=0o755)
    yard.shell("umask 0; jobyard server start --listen 127.0.0.1:0")
    folders = [yard.home, Path(socket_of(yard)).parent]
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in folders] == [0o700, 0o700]
    assert [path.name for path in yard.home.iterdir() if path.stat().st_mode & 0o077] == []


def test_an_idle_server_and_its_worker_use_no_cpu(yard):
    yard("run", "--array", "1-20", "--", "true")
    processes = yard.processes()

    def cpu_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = cpu_seconds()
    time.sleep(3)  # the span that is measured
    assert cpu_seconds() - before <= 0.03


def test_a_server_in_another_container_is_not_taken_for_dead(yard):
    require_unshare(*(container := ("-cpf", "--mount-proc")), "true")
    yard("server", "start")
    pid = yard.server_pid()
    assert b"--take-over" in yard.shell(f"unshare {' '.join(container)} {JOBYARD} status", expect=2).stderr
    assert yard.server_pid() == pid


def test_taking_over_from_a_vanished_host_runs_its_tasks_here(yard):
    require_unshare(*(container := ("-cpf", "--mount-proc")), "true")
    task = "[ $JOBYARD_ATTEMPT = 2 ] || { touch started; sleep 300; }"
    elsewhere = f"jobyard submit -- sh -c '{task}'; until [ -e started ]; do sleep 0.05; done"
    (yard.folder / "elsewhere.sh").write_text(elsewhere)
    yard.shell(f"unshare {' '.join(container)} sh elsewhere.sh")  # all that it started ends with it
    shutil.rmtree(Path(socket_of(yard)).parent)  # which would have been on that host
    assert b"--take-over" in yard("status", expect=2).stderr
    yard("server", "start", "--take-over")
    yard("wait", 1)
    assert yard.causes(1) == ["lost", "ok"]
