"""Reservations on real workers."""

import time

from tests.support.hosts import let_go, started, submit_gated, without_local_worker
from tests.support.sharing import await_state, listed, refusal, waiting_for
from tests.support.yard import alive, eventually


def reserve(yard, *options):
    return int(yard("reservation", "add", *options).stdout)


def reservations(yard):
    return listed(yard, "reservation", "id")


def test_a_reservation_keeps_others_out_until_it_is_removed_with_its_tasks(yard):
    id = reserve(yard, "--cpus", 2, "--name", "demo", "--project", "maps")
    outsider = yard.submit("--", "true")
    yard.kill_server()
    insider = submit_gated(yard, "--reservation", id)
    pid = started(yard)
    assert f"reservation {id}" in waiting_for(yard, outsider)
    held = reservations(yard)[id]
    assert (held["name"], held["state"], held["hosts"], held["cpus_used"]) == ("demo", "active", ["here"], 1)

    yard("reservation", "remove", id)
    yard("wait", outsider)
    assert not alive(pid)
    assert (yard.counts(insider), reservations(yard)) == ({"cancelled": 1}, {})
    [maps] = [line for line in yard.lines("usage", "--by", "project") if line["project"] == "maps"]
    assert 2 * yard.attempts(insider)[0]["wall_seconds"] < maps["reserved_cpu_seconds"]
    assert maps["reserved_cpu_seconds"] < 2 * (time.time() - held["start_at"])


def test_a_reservation_is_granted_whole_or_refused_with_the_reason(yard):
    assert "3 CPUs" in refusal(yard, "reservation", "add", "--cpus", 3)
    assert "c17" in refusal(yard, "reservation", "add", "--host", "c17")
    id = reserve(yard, "--cpus", 1.5, "--start", "1h", "--for", "1h")
    assert f"eservation {id}" in refusal(yard, "reservation", "add", "--start", "90m")
    later = reserve(yard, "--whole-host", "--start", "121m")
    assert {id: each["cpus"] for id, each in reservations(yard).items()} == {id: 1.5, later: 2}
    assert "1.5 CPUs" in refusal(yard, "submit", "--reservation", id, "--cpus", 2, "--", "true")
    assert "99" in refusal(yard, "submit", "--reservation", 99, "--", "true")
    assert "99" in refusal(yard, "reservation", "remove", 99)


def test_what_a_task_holds_for_an_unknown_time_cannot_be_reserved(yard):
    job = submit_gated(yard, "--no-rerun")
    started(yard)
    assert f"job {job}" in refusal(yard, "reservation", "add", "--whole-host").lower()
    let_go(yard)
    yard("wait", job)
    reserve(yard, "--whole-host")


def test_only_what_ends_in_time_starts_before_a_window(yard):
    id = reserve(yard, "--whole-host", "--start", "1h")
    long, inside = yard.submit("--time", "2h", "--", "true"), yard.submit("--reservation", id, "--", "true")
    yard("run", "--time", "10m", "--", "true")
    assert all(f"eservation {id}" in waiting_for(yard, job) for job in (long, inside))
    yard("reservation", "remove", id)
    yard("wait", long)
    assert yard.counts(inside) == {"cancelled": 1}


def test_a_window_opens_and_closes_by_itself(yard):
    client = yard.client()
    id = client.reservations.add(cpus=1, start="3s", duration="3s")
    [window] = client.reservations.list()
    job = client.submit(["sleep", "300"], reservation=id)
    assert not job.wait()
    [attempt] = job.attempts()
    assert (window.state, attempt.cause) == ("waiting", "cancelled")
    assert window.start_at - 0.1 <= attempt.started_at
    eventually(lambda: not client.reservations.list())
    [usage] = client.usage()
    assert 2.99 < usage.reserved.cpu_seconds < time.time() - window.start_at


def test_a_reservation_that_loses_its_host_says_so(yard):
    without_local_worker(yard)
    worker = yard.add_worker("c1", "--cpus", 1)
    id = reserve(yard, "--whole-host")
    worker.kill()
    assert "c1" in eventually(lambda: reservations(yard)[id]["reason"])
    job = yard.submit("--reservation", id, "--", "true")
    assert "c1" in waiting_for(yard, job)
    yard.add_worker("c1", "--cpus", 1)
    yard("wait", job)
    assert await_state(yard, "reservation", id, "active", "id")["reason"] == ""
