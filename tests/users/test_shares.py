"""What users get of queues, reservations and services, and what they see of each other's."""

from tests.support.hosts import let_go, started, submit_gated
from tests.support.sharing import await_state, listed, refusal, waiting_for
from tests.support.yard import eventually


def test_a_second_user_gets_half_and_is_told_who_has_the_rest(yard, alice, bob, shared_worker):
    yard("queue", "add", "default", "--preemptible")
    hers = submit_gated(alice, "--array", "1-9")
    started(alice, 1), started(alice, 2)
    his = submit_gated(bob, "--array", "1-9")
    started(bob, 1)
    shares = listed(bob, "queue")["default"]["shares"]
    assert {share["user"]: share["cpus"] for share in shares} == {"alice": 1, "bob": 1}
    assert f"job {hers} of alice" in waiting_for(bob, his)
    let_go(alice), let_go(bob)
    yard("wait", hers, his)
    assert (alice.causes(hers).count("preempted"), bob.causes(his)) == (1, ["ok"] * 9)


def test_queues_are_the_owners_to_set_and_open_only_to_those_named(yard, alice, bob, shared_worker):
    yard("queue", "add", "urgent", "--users", "alice")
    assert "owner" in refusal(alice, "queue", "add", "urgent", "--priority", 9)
    assert "not open to you" in refusal(bob, "submit", "--queue", "urgent", "--", "true")
    alice("run", "--queue", "urgent", "--", "true")


def test_a_reservation_is_open_to_those_named_and_within_the_limit_for_each_user(yard, alice, bob, shared_worker):
    yard("queue", "add", "default", "--max-cpus-per-user", 1)
    id = int(alice("reservation", "add", "--name", "secret", "--project", "secret", "--users", "owner").stdout)
    assert "1 CPU" in refusal(alice, "reservation", "add")
    assert "not open to you" in refusal(bob, "submit", "--reservation", id, "--", "true")
    assert "not yours" in refusal(bob, "reservation", "remove", id)
    [seen] = bob.lines("reservation", "list")
    assert (seen["user"], seen["users"], seen["name"], seen["project"]) == ("alice", ["owner"], "", "")
    yard("run", "--reservation", id, "--", "true")
    yard("reservation", "remove", id)
    eventually(lambda: not alice.lines("reservation", "list"))


def test_anothers_service_can_be_needed_but_not_steered_or_read(yard, alice, bob, shared_worker):
    alice("service", "add", "db", "--shell", "echo secret; exec sleep 300")
    assert bob("run", "--needs", "db", "--", "printenv", "JOBYARD_SERVICE_DB").stdout.startswith(b"127.0.0.1:")
    eventually(lambda: alice("service", "logs", "db").stdout == b"secret\n")
    assert "secret" not in refusal(bob, "service", "logs", "db")
    assert "not yours" in refusal(bob, "service", "stop", "db")
    yard("service", "stop", "db")
    await_state(alice, "service", "db", "stopped")


def test_a_user_sees_how_much_others_used_but_not_what_for(yard, alice, bob, shared_worker):
    for user, name in ((alice, "hers"), (bob, "his"), (yard, "own")):
        user("run", "--name", name, "--project", name, "--", "true")
    assert [(line["user"], line["attempts"]) for line in bob.lines("usage")] == [("alice", 1), ("bob", 1), ("owner", 1)]
    assert [line["name"] for line in bob.lines("usage", "--by", "job")] == ["his"]
    assert [line["project"] for line in bob.lines("usage", "--by", "project")] == ["his"]
    assert [line["name"] for line in yard.lines("usage", "--by", "job")] == ["hers", "his", "own"]
