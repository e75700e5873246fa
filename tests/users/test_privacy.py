"""Users share workers, and nothing else."""

from tests.support.elsewhere import Elsewhere, couriers
from tests.support.hosts import UNTIL_GO, await_host, history, invite, let_go, started, submit_gated
from tests.support.yard import alive, eventually

VERBS = ("status", "tasks", "attempts", "logs", "why", "attach", "wait", "replay")
STEERING = ("cancel", "hold", "release", "requeue", "retry", "forget")


def test_two_users_share_two_workers_and_neither_can_read_or_cancel_the_others_job(yard, alice, bob):
    for name in ("c1", "c2"):
        yard.add_worker(name, "--cpus", 2, "--trust", "alice", "--trust", "bob")
    jobs = {user: submit_gated(user, "--array", "1-2", first="echo private") for user in (alice, bob)}
    tasks = [started(user, task) for user in jobs for task in (1, 2)]
    assert [host["cpus_used"] for host in alice.hosts().values()] == [2, 2]
    for user, other in ((alice, bob), (bob, alice)):
        assert [job["id"] for job in user.lines("status")] == [user.status("last")["id"]] == [jobs[user]]
        for verb in ("logs", "cancel") if user is alice else (*VERBS, *STEERING):
            done = user(verb, jobs[other], expect=2)
            assert (done.stdout, done.stderr.splitlines()[0]) == (b"", b"There is no job %d." % jobs[other])
    for option in ("--after", "--after-any", "--after-each"):
        assert b"There is no job" in bob("submit", option, jobs[alice], "--", "true", expect=2).stderr
    assert all(map(alive, tasks))
    for user, job in jobs.items():
        let_go(user)
        user("wait", "--all")
        assert user("logs", job).stdout == b"private\n" * 2
    assert {host for job in jobs.values() for host, _ in history(yard, job)} == {"c1", "c2"}
    bob("forget", "--older-than", "0s")
    yard("status", jobs[bob], expect=2)
    assert alice.counts(jobs[alice]) == {"succeeded": 2}


def test_the_owner_administers_but_runs_no_users_command(yard, alice, shared_worker):
    job = submit_gated(alice)
    started(alice)
    assert yard.status(job)["user"] == "alice"
    assert b"no job yet" in yard("status", "last", expect=2).stderr
    yard("wait", "--all")
    yard("cancel", job)
    alice("wait", job, expect=1)
    assert b"under your account" in yard("replay", job, expect=2).stderr
    assert b"owner" in alice("host", "drain", "c1", expect=2).stderr


def test_each_user_has_a_cache_of_their_own(yard, alice, bob, tmp_path):
    yard.add_worker("c1", "--cpus", 3, "--trust", "alice", "--trust", "bob")
    line = "echo $WHO; echo >> runs; until [ -e $GATE ]; do sleep 0.05; done"

    def submit(user, name):
        return user.submit(
            "--cache", "--", "sh", "-c", line, cwd=yard.folder, env=user.env | {"WHO": name, "GATE": "go"}
        )

    users = {"alice": alice, "bob": bob}
    jobs = {name: submit(user, name) for name, user in users.items()}
    eventually(lambda: (runs := yard.folder / "runs").exists() and runs.read_text() == "\n\n")  # no twin is awaited
    let_go(yard)
    for name, user in users.items():
        user("wait", jobs[name])
    [plan] = yard.objects_in(yard("submit", "--dry-run", "--json", "--cache", "--", "sh", "-c", line))
    assert "no success" in plan["reason"]
    for name, user in (users | {"owner": yard}).items():
        user("wait", job := submit(user, name))
        assert (user.causes(job), user("logs", job).stdout.split()) == (
            ["ok" if user is yard else "cached"],
            [name.encode()],
        )


def test_why_a_task_ran_tells_nothing_of_another_users_with_the_same_output(yard, alice, bob, shared_worker):
    for user, word in ((alice, "one"), (bob, "other")):
        user("run", "--cache", "--out", "made", "--", "sh", "-c", f"echo {word} > made", cwd=yard.folder)
    assert bob.attempts("last")[0]["cache_miss"] == "no success of it is on record"


def test_a_worker_that_a_user_brings_is_theirs_alone(yard, alice, bob):
    yard.add_worker("c1")
    alice.add_worker("laptop", "--trust", "bob")
    alice.add_worker("desktop", "--join", invite(alice))
    yard("host", "drain", "c1")
    others = [user.submit("--wait-for-hosts", "--", "true") for user in (bob, yard)]
    for host in ("laptop", "desktop"):
        assert alice("run", "--where", f"host == '{host}'", "--", "printenv", "JOBYARD_HOST").stdout.split() == [
            host.encode()
        ]
    assert [yard.counts(job) for job in others] == [{"waiting": 1}] * 2
    assert list(bob.hosts()) == ["c1"]
    assert not any(name in bob("why", others[0]).stdout for name in (b"laptop", b"desktop"))
    bob("host", "drain", "laptop", expect=2)
    alice("host", "drain", "laptop")
    await_host(yard, "laptop", "draining")


def test_a_user_cannot_take_the_name_of_anothers_host(yard, alice, bob):
    for user, name in ((yard, "c1"), (alice, "laptop")):
        worker = user.add_worker(name)
        worker.terminate()
        await_host(yard, name, "unreachable")
        assert name.encode() in bob("worker", "--name", name, expect=2).stderr


def test_a_users_files_and_lines_go_through_a_courier_on_their_own_host(yard, alice, bob, shared_worker, tmp_path):
    with Elsewhere("laptop", tmp_path / "local") as laptop:
        laptop.path("in").write_text("hers")
        bob.submit("--hold", "--notify", "true", "--", "true")  # so that another's courier is there to be misused
        hooks = ("--check", "[ $(uname -n) = laptop ]", "--notify", "uname -n > notified")
        task = ("sh", "-c", f"cd {alice.folder}; {UNTIL_GO}; cd -; cp in out")
        job = laptop.seat(alice, laptop.local).submit("--sandbox", "--in", "in", "--out", "out", *hooks, "--", *task)
        let_go(alice)
        yard("wait", job)
        assert [laptop.path(name).read_text() for name in ("out", "notified")] == ["hers", "laptop\n"]
        assert not couriers(yard)
        eventually(lambda: not couriers(alice))
        assert couriers(bob)


def test_without_its_courier_a_users_job_waits_and_borrows_none(yard, alice, shared_worker):
    job = submit_gated(alice, "--notify", "echo $JOBYARD_JOB > notified")
    eventually(lambda: b"is connected" in (alice.home / "jobyard.log").read_bytes())
    [courier] = couriers(alice)
    courier.kill()
    let_go(alice)
    yard("run", "--notify", "true", "--", "true")
    eventually(lambda: b"courier on" in yard("why", job).stdout)
    assert not (alice.folder / "notified").exists()
    alice("wait", job)
    assert alice.await_file("notified") == [str(job)]


def test_a_users_courier_outwaits_the_server(yard, alice, shared_worker):
    job = submit_gated(alice, "--notify", "echo > notified")
    started(alice)
    yard.kill_server()
    let_go(alice)
    yard("wait", job)
    assert alice.await_file("notified")
