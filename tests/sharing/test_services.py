"""Services as real HTTP servers on the loopback interface, and the jobs that need them."""

import os
import signal
import socket
import sys

from tests.support.hosts import UNTIL_GO, let_go
from tests.support.sharing import await_state, listed, refusal, waiting_for
from tests.support.yard import alive, eventually

SERVE = f"echo $$ > pid.$JOBYARD_TASK; exec {sys.executable} -um http.server --bind 127.0.0.1 $JOBYARD_PORT"
ANSWERS = ": < /dev/tcp/127.0.0.1/$JOBYARD_PORT"
FETCH = """
import http.client, os
address = os.environ["JOBYARD_SERVICE_WEB"]
assert address.startswith("127.0.0.1:"), address
site = http.client.HTTPConnection(address)
site.request("GET", "/pid.0")
print(site.getresponse().read().decode())
"""


def add(yard, name, *options, first=":"):
    yard("service", "add", name, "--health", ANSWERS, *options, "--shell", f"{first}; {SERVE}")


def fetch_pid(yard):
    """That of the instance which answers a dependant."""
    return int(yard("run", "--needs", "web", "--", sys.executable, "-c", FETCH).stdout)


def service(yard, state, name="web"):
    return await_state(yard, "service", name, state)


def test_a_job_waits_for_a_service_which_is_killed_and_comes_back(yard):
    add(yard, "web", first=UNTIL_GO)
    assert listed(yard, "service")["web"]["state"] == "stopped"
    job = yard.submit("--needs", "web", "--cpus", 2, "--", sys.executable, "-c", FETCH)
    service(yard, "starting")
    assert "web" in waiting_for(yard, job)
    assert yard.hosts()["here"]["cpus_used"] == 0  # the dependant holds nothing meanwhile
    let_go(yard)
    yard("wait", job)
    os.kill(first := int(yard("logs", job).stdout), signal.SIGKILL)
    eventually(lambda: yard.causes(listed(yard, "service")["web"]["job"]))
    assert fetch_pid(yard) != first
    eventually(lambda: b"GET /pid.0" in yard("service", "logs", "web", "--stderr").stdout)
    assert [each["id"] for each in yard.lines("status")] == [job + 1, job]


def test_a_service_lingers_after_its_last_dependant_unless_it_was_started_by_hand(yard):
    add(yard, "web", "--linger", "0.2s")
    pid = fetch_pid(yard)
    service(yard, "stopped")
    assert not alive(pid)
    yard("service", "start", "web")
    pid = fetch_pid(yard)
    yard("run", "--", "sleep", 0.5)
    assert fetch_pid(yard) == pid
    assert [line["wasted"] for line in yard.lines("usage")] == [{}]


def test_a_stopped_service_keeps_its_dependants_waiting_and_a_removed_one_is_unknown(yard):
    add(yard, "web", "--autostart")
    service(yard, "available")
    yard("service", "stop", "web")
    job = yard.submit("--needs", "web", "--", "true")
    service(yard, "stopped")
    assert "jobyard service start web" in waiting_for(yard, job)
    yard("service", "start", "web")
    yard("wait", job)
    pid = fetch_pid(yard)
    yard("service", "remove", "web")
    eventually(lambda: not alive(pid))
    assert "web" in refusal(yard, "submit", "--needs", "web", "--", "true")
    add(yard, "web")
    assert fetch_pid(yard) != pid


def test_a_service_that_keeps_failing_is_disabled_with_the_reason(yard):
    add(yard, "web", first="[ -e go ] || { echo no licence >&2; exit 3; }")
    job = yard.submit("--needs", "web", "--", "true")
    assert "3" in service(yard, "disabled")["reason"]
    assert "disabled" in waiting_for(yard, job)
    assert yard("service", "logs", "web", "--stderr").stdout == b"no licence\n"
    let_go(yard)
    yard("service", "start", "web")
    yard("wait", job)


def test_a_service_outlasts_a_crash_and_an_autostarted_one_returns_with_the_server(yard):
    add(yard, "web", "--autostart")
    pid = fetch_pid(yard)
    yard.kill_server()
    assert fetch_pid(yard) == pid
    yard("server", "stop")
    eventually(lambda: not alive(pid))
    service(yard, "available")


def test_a_replacement_keeps_the_number_of_its_instance(yard):
    add(yard, "web", "--autostart", "--instances", 2)
    eventually(lambda: len(listed(yard, "service")["web"]["endpoints"]) == 2)
    before = [yard.await_file(f"pid.{number}") for number in range(2)]
    os.kill(int(before[1][0]), signal.SIGKILL)
    eventually(lambda: yard.await_file("pid.1") != before[1])
    assert yard.await_file("pid.0") == before[0]


def test_an_instance_that_falls_ill_is_replaced(yard):
    yard("service", "add", "web", "--autostart", "--health", "[ ! -e ill ]", "--shell", f"rm -f ill; {SERVE}")
    job = service(yard, "available")["job"]
    (yard.folder / "ill").touch()
    assert eventually(lambda: yard.causes(job)) == ["check"]
    service(yard, "available")


def test_a_service_starts_after_those_that_it_needs(yard):
    assert "db" in refusal(yard, "service", "add", "web", "--needs", "db", "--", "true")
    assert "db" in refusal(yard, "service", "add", "db", "--needs", "db", "--", "true")
    add(yard, "db")
    add(yard, "web", "--needs", "db", first=": < /dev/tcp/127.0.0.1/${JOBYARD_SERVICE_DB##*:} || exit")
    fetch_pid(yard)
    assert yard.causes(listed(yard, "service")["web"]["job"]) == []
    assert "web" in refusal(yard, "service", "remove", "db")
    assert "db" in refusal(yard, "service", "add", "DB", "--", "true")


def test_a_service_whose_reservation_ends_is_disabled_and_the_server_still_starts(yard):
    id = int(yard("reservation", "add").stdout)
    add(yard, "web", "--reservation", id)
    pid = fetch_pid(yard)
    yard("reservation", "remove", id)
    eventually(lambda: not listed(yard, "reservation"))
    yard("server", "restart")
    assert (service(yard, "disabled")["reason"], alive(pid)) == (f"reservation {id} was removed", False)
    assert f"reservation {id}" in refusal(yard, "service", "start", "web")


def test_an_external_service_is_only_checked(yard):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        yard("service", "add", "db", "--external", address)
        job = yard.submit("--needs", "db", "--", "printenv", "JOBYARD_SERVICE_DB")
        eventually(lambda: "health line has not passed" in waiting_for(yard, job))
        listener.listen()
        yard("wait", job)
    assert yard("logs", job).stdout.decode() == f"{address}\n"
