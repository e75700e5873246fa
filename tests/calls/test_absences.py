"""Calls outlast their server, and do not outlast their client."""

import os
import signal
import subprocess
import sys

import pytest

import jobyard
from jobyard.client.link import Link
from jobyard.home.paths import Home
from jobyard.model.ranges import Ranges
from jobyard.wire import calls
from tests.calls.functions import gated, go, mark, same, times_marked
from tests.support.hosts import frozen, listen
from tests.support.yard import PATIENCE, alive, eventually

CLIENT = """
import jobyard, os, time

def gated(name):
    with open(name, "w") as file:
        print(os.getpid(), file=file)
    while not os.path.exists("go"):
        time.sleep(0.01)
    return name

with jobyard.Executor(1) as pool:
    print(*pool.map(gated, ["first", "second"]), len(pool.submit(lambda data: data, bytes(100_000)).result()))
"""


@pytest.fixture
def client(yard):
    """A program whose first call is running."""
    process = subprocess.Popen([sys.executable, "-c", CLIENT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    [process.resident] = yard.await_file("first")
    eventually(lambda: yard.status(1)["total"] == 2)
    yield process
    process.kill()
    process.communicate()


@pytest.mark.parametrize("interrupt", ["kill", "restart"])
def test_each_call_runs_once_through_the_ends_of_servers(pool, yard, interrupt):
    every = []
    for start in range(0, 900, 300):
        every += [
            pool.submit(lambda n, data: mark(n), n, bytes(50_000 * (n % 50 == 0))) for n in range(start, start + 300)
        ]
        every[start + 20].result()
        yard.kill_server() if interrupt == "kill" else yard("server", "restart")
    assert [future.result() for future in every] == list(range(900))
    assert {times_marked(number) for number in range(900)} == {1}


def test_calls_wait_for_a_server_that_was_stopped(pool, yard):
    first = pool.submit(gated)
    yard.await_file("started")
    yard("server", "stop", "--force")
    second = pool.submit(same, 2)
    go()
    yard("server", "start")
    assert (first.result(), second.result()) == ("started", 2)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_the_calls_of_a_client_that_has_ended_are_cancelled(client, yard, ending):
    client.send_signal(ending)
    client.wait(PATIENCE)
    yard("wait", 1, expect=1)
    assert yard.counts(1) == {"cancelled": 2}
    assert not alive(client.resident)
    eventually(lambda: not list(yard.home.rglob("blob-*")))


def test_so_are_those_of_one_that_ended_while_there_was_no_server(client, yard):
    with frozen(client.pid):
        yard.kill_server()
        client.kill()
    yard("wait", 1, expect=1)
    assert yard.counts(1) == {"cancelled": 2}


def test_a_suspended_client_keeps_its_calls_even_through_a_restart(client, yard):
    yard("server", "start", "--lease", "1s")
    with frozen(client.pid):
        yard("server", "restart")
        yard("run", "--", "sleep", 2)
        go()
        eventually(lambda: yard.counts(1) == {"succeeded": 2})
    assert client.communicate(timeout=PATIENCE)[0] == b"first second 100000\n"


def test_a_client_out_of_sight_is_gone_once_it_has_been_silent_for_a_lease(yard):
    yard("server", "start", "--lease", "2s")
    disguise = """
import jobyard.formats.calls as calls, msgspec, types
real = calls.ProcessId.of
calls.ProcessId = types.SimpleNamespace(of=lambda pid: msgspec.structs.replace(real(pid), host="far", boot="other"))
"""
    far = subprocess.Popen([sys.executable, "-c", disguise + CLIENT])
    yard.await_file("first")
    yard("run", "--", "sleep", 3)
    assert yard.counts(1) == {"running": 1, "waiting": 1}
    far.kill()
    far.wait()
    yard("wait", 1, expect=1)


def test_a_user_makes_calls_over_tls_and_cannot_touch_anothers(yard, executor, tmp_path):
    listen(yard)
    yard.add_worker("shared", "--cpus", 2, "--trust", "ada")
    (yard.folder / "ada").write_bytes(yard("invite", "user", "ada").stdout)
    yard("join", "ada", env=yard.env | {"JOBYARD_HOME": str(home := tmp_path / "ada")})
    owners, adas = executor(), executor(home=home)
    large = os.urandom(1 << 20)
    assert adas.submit(same, large).result() == owners.submit(same, large).result() == large
    link, job = Link(Home(home)), owners.job.id
    for request in [
        calls.CollectCalls(job, 0, 0, 0),
        calls.SealCalls(job),
        calls.WriteBlobs(job, [(b"0" * 24, 0, b"x")]),
        calls.FetchResults(job, Ranges([0, 1])),
        calls.WithdrawCalls(job, Ranges([0, 1])),
        calls.DiscardCalls(job, None, Ranges()),
        calls.WriteBlobs(adas.job.id, [(b"../" * 8, 0, b"x")]),
        calls.AddCalls(adas.job.id, 1, calls.Raw(b"\x91\x90")),
    ]:
        with pytest.raises(jobyard.Refused):
            link.ask(request, int)
    link.close()
    assert owners.submit(same, 1).result() == adas.submit(same, 1).result() == 1
