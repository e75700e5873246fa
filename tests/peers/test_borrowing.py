"""Real servers that lend each other real workers."""

import time
from contextlib import suppress

import psutil
import pytest

from tests.peers.sites import befriend
from tests.support.foreman import require_confinement
from tests.support.hosts import frozen, history
from tests.support.yard import eventually

SHOUT = "tr a-z A-Z < in.{task} > out.{task}"
FIRST_HANGS = "[ $JOBYARD_ATTEMPT -gt 1 ] || { echo started > $JOBYARD_PROGRESS; sleep 300; }"


@pytest.fixture
def lender(found):
    require_confinement()

    def lender(name, borrower):
        site = found(name)
        site.add_worker(f"{name}1", "--cpus", 1, "--mem", "2G")
        befriend(borrower, site)
        return site

    return lender


def borrow(site, tasks, first, *options):
    for task in tasks:
        site.write(f"in.{task}", f"word {task}")
    files = ("--in", "in.{task}", "--out", "out.{task}")
    array = ",".join(map(str, tasks))
    return site.submit("--borrow", "--array", array, *files, *options, "--shell", "--", f"{first}; {SHOUT}")


def hosts_that_started(site, job):
    return sorted(each["host"] for each in site.status(job)["running"] if each["progress"] == "started")


def test_a_site_borrows_is_preempted_loses_a_peer_and_ends_with_every_output_right(found, lender):
    a, began = found("a"), time.monotonic()
    b, c = lender("b", a), lender("c", a)
    job = borrow(a, (1, 2), FIRST_HANGS, "--check", "grep -q WORD out.{task}")
    eventually(lambda: hosts_that_started(a, job) == ["@b", "@c"])
    assert (b.peers()["a"]["lent_cpus"], a.peers()["c"]["borrowed_cpus"], b.lines("status")) == (1, 1, [])

    local = b.submit("--", "sleep", 300)
    eventually(lambda: b.counts(local) == {"running": 1})
    doomed = c.everything()
    with frozen(*(process.pid for process in doomed)):
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    eventually(lambda: sorted(history(a, job)) == [("@b", "preempted"), ("@c", "lost")])
    b("cancel", local)
    a("wait", job)
    assert [a.read(f"out.{task}") for task in (1, 2)] == ["WORD 1", "WORD 2"]
    assert [each for each in history(a, job) if each[1] == "ok"] == [("@b", "ok")] * 2

    eventually(lambda: b.peers()["a"]["lent_cpus"] == 0)  # the guests have gone back
    owed, lent = a.peers(), b.peers()["a"]
    assert (owed["c"]["state"], owed["c"]["balance_cpu_seconds"]) == ("unreachable", 0)  # it finished nothing
    assert 0 < owed["b"]["balance_cpu_seconds"] == owed["b"]["received_cpu_seconds"] < lent["lent_cpu_seconds"]
    assert (lent["balance_cpu_seconds"], lent["lent_cpu_seconds"] < time.monotonic() - began) == (0, True)
    assert {(each["peer"], each["direction"]) for each in b.lines("usage", "--by", "peer")} == {("a", "lent")}

    a.add_worker("a1", "--cpus", 1, "--mem", "2G")
    b("host", "drain", "b1")
    b("wait", borrow(b, (3,), "sleep 1"))
    assert b.read("out.3") == "WORD 3"
    assert a.peers()["b"]["balance_cpu_seconds"] == 0  # repaid, and never below that
    assert b.peers()["a"]["balance_cpu_seconds"] >= 1


def test_a_peer_that_stalls_costs_the_attempt_in_flight(found, lender):
    a = found("a")
    a("server", "start", "--lease", "3s")
    b = lender("b", a)
    job = borrow(a, (1,), FIRST_HANGS)
    eventually(lambda: hosts_that_started(a, job))
    a.add_worker("a1")
    with frozen(*(process.pid for process in b.everything())):
        a("wait", job)
    assert (history(a, job), a.read("out.1")) == ([("@b", "lost"), ("a1", "ok")], "WORD 1")


def test_a_borrower_that_vanishes_gives_the_workers_back_and_nothing_else_leaves_home(found, lender):
    a = found("a")
    b = lender("b", a)
    stays = a.submit("--wait-for-hosts", "--sandbox", "--", "true")
    job = borrow(a, (1,), FIRST_HANGS)
    eventually(lambda: hosts_that_started(a, job))
    a.kill_server()
    eventually(lambda: (peer := b.peers()["a"])["lent_cpus"] == peer["wanted_cpus"] == 0)
    a("wait", job)
    assert (a.read("out.1"), a.counts(stays)) == ("WORD 1", {"waiting": 1})


def test_removing_a_peer_turns_its_guests_out_at_once(found, lender):
    a = found("a")
    b = lender("b", a)
    job = borrow(a, (1,), FIRST_HANGS)
    eventually(lambda: hosts_that_started(a, job))
    b("peer", "remove", "a")
    eventually(lambda: b.hosts()["b1"]["cpus_used"] == 0)
    a.add_worker("a1")
    a("wait", job)
    assert history(a, job)[-1] == ("a1", "ok")
