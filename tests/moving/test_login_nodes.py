"""One home, used from several hosts."""

import subprocess
import sys

import pytest

from tests.support.elsewhere import Elsewhere, couriers
from tests.support.hosts import UNTIL_GO, frozen, let_go, started, submit_gated
from tests.support.yard import PATIENCE, alive, eventually


@pytest.fixture
def login2(tmp_path):
    with Elsewhere("login2", tmp_path / "local") as host:
        yield host


@pytest.fixture
def there(yard, login2):
    """The yard as seen from login2, while its server runs here."""
    yard("server", "start", "--listen", "127.0.0.1:0")
    return login2.seat(yard)


def test_another_host_is_the_owner_too_and_starts_no_server(yard, there):
    assert there("run", "--", "echo", "hello").stdout == b"hello\n"
    assert there.server_pid() == yard.server_pid()
    assert there("invite", "user", "alice").stdout
    assert b"only there" in there("server", "restart", expect=2).stderr
    pid = yard.server_pid()
    there("server", "stop")
    eventually(lambda: not alive(pid))
    assert there.lines("server", "status")[0]["running"] is False


def test_a_follower_on_another_host_goes_on_through_a_restart(yard, there):
    run = there.start("run", "--", "sh", "-c", f"echo $$ > started.1.1; {UNTIL_GO}; echo done")
    started(yard)
    yard("server", "restart")
    let_go(yard)
    assert (run.communicate(timeout=PATIENCE)[0], run.returncode) == (b"done\n", 0)


def test_a_silent_server_on_another_host_is_not_replaced(yard, there):
    owner = (yard.home / "owner.json").read_bytes()
    with frozen(yard.server_pid()):
        assert b"--take-over" in there("submit", "--", "true", expect=2).stderr
    assert (yard.home / "owner.json").read_bytes() == owner
    assert yard.lines("status") == []


def test_files_are_staged_and_lines_run_on_the_host_that_submitted(yard, login2, there):
    login2.path("in").write_text("only on login2")
    hooks = ("--check", "[ $(uname -n) = login2 ]", "--notify", "uname -n > notified")
    task = ("sh", "-c", f"cd {yard.folder}; {UNTIL_GO}; cd -; cp in out")
    job = login2.seat(yard, login2.local).submit("--sandbox", "--in", "in", "--out", "out", *hooks, "--", *task)
    let_go(yard)  # only now, when the client has gone
    yard("wait", job)
    assert login2.path("out").read_text() == "only on login2"
    assert login2.path("notified").read_text() == "login2\n"
    assert not any(login2.local.iterdir())
    eventually(lambda: not couriers(yard))


def test_work_waits_for_a_courier_that_was_killed_until_a_command_there_starts_another(yard, there):
    job = submit_gated(there, "--notify", "uname -n > notified")
    eventually(lambda: b"login2 is connected" in (yard.home / "jobyard.log").read_bytes())
    [courier] = couriers(yard)
    courier.kill()
    eventually(lambda: not alive(courier.pid) and yard("status"))  # or the notice would await the courier's lease
    let_go(yard)
    eventually(lambda: b"courier on login2" in yard("why", job).stdout)
    assert not couriers(yard)
    eventually(lambda: there("status") and (yard.folder / "notified").exists())
    assert yard.await_file("notified") == ["login2"]


def test_one_host_stands_in_for_the_courier_of_another_that_is_gone(yard, login2, there):
    job = submit_gated(there, "--notify", "uname -n > notified")
    login2.vanish()
    let_go(yard)
    yard("courier", "login2")
    yard("wait", job)
    assert yard.await_file("notified") != ["login2"]
    eventually(lambda: not couriers(yard))


def test_submitting_beside_a_listening_server_loads_nothing_for_tls(yard):
    yard("server", "start", "--listen", "127.0.0.1:0")
    command = [sys.executable, "-X", "importtime", "-m", "jobyard", "submit", "--", "true"]
    done = subprocess.run(command, env=yard.env, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jobyard.client.link" in loaded
    assert not loaded & {"ssl", "asyncio", "subprocess", "logging"}
