"""Races between hosts, and checks on what they return."""

import pytest

from tests.pipelines.site import contents, until
from tests.support.hosts import history
from tests.support.yard import alive, eventually


def test_a_host_that_returns_wrong_results_gets_none_published(yard, invitation):
    for host in ("liar", "honest"):
        yard.add_worker(host, "--cpus", 1, "--join", invitation)
    lied = yard.folder / "lied"
    line = (
        f"if [ $JOBYARD_HOST = liar ]; then touch {lied}; echo 0; else {until(lied)}; echo {{task}}; fi > out/{{task}}"
    )
    check = "cat $JOBYARD_ORIGIN/out/* >> $JOBYARD_ORIGIN/seen; test $(cat out/{task}) = {task}"
    attempts = yard.bash(f"--array 1-6 --out out/{{task}} --check '{check}'", line)
    assert contents(yard.folder / "out") == {str(task): b"%d\n" % task for task in range(1, 7)}
    assert "0" not in yard.read("seen")
    assert {(each["host"], each["cause"]) for each in attempts} == {("liar", "check"), ("honest", "ok")}
    assert {name: host["state"] for name, host in yard.hosts().items()} == {"liar": "quarantined", "honest": "up"}
    yard.await_no_staging()


def test_a_check_that_fails_everywhere_blames_no_host(yard):
    yard.add_worker("other")
    attempts = yard.run("--out out --check 'echo no good; false'", "touch", "out", expect=1)
    assert sorted((each["host"], each["cause"]) for each in attempts) == [("here", "check"), ("other", "check")]
    assert {host["state"] for host in yard.hosts().values()} == {"up"}
    assert "no good" in yard.why()
    assert not yard.has("out")


def test_a_replica_overtakes_a_straggler(yard, invitation):
    yard.add_worker("slow", "--cpus", 1, "--join", invitation)
    stall = f"[ $JOBYARD_HOST = fast ] || {{ echo $$ > {yard.folder}/stalled; {until('never')}; }}"
    job = yard.begin("--replicas 2 --out out", f"echo $JOBYARD_HOST | tee out; {stall}")
    [straggler] = yard.await_file("stalled")
    yard.add_worker("fast", "--cpus", 1, "--join", invitation)
    yard("wait", job)
    assert (yard.read("out"), yard("logs", job).stdout) == ("fast\n", b"fast\n")
    assert history(yard, job) == [("slow", "cancelled"), ("fast", "ok")]
    eventually(lambda: not alive(straggler))
    yard.await_no_staging()


def test_of_replicas_that_end_together_one_wins_with_all_its_outputs(yard):
    yard.add_worker("other")
    line = "echo $JOBYARD_HOST | tee {task}.a > {task}.b"
    attempts = yard.bash("--replicas 2 --array 1-3 --out {task}.a --out {task}.b", f"{line}; sleep 0.3")
    winners = [each for each in attempts if any(phase["name"] == "publish" for phase in each["phases"])]
    for task in "123":
        [published] = [each for each in winners if each["task"] == task]
        assert yard.read(f"{task}.a") == yard.read(f"{task}.b") == f"{published['host']}\n"
    yard.await_no_staging()


def test_a_check_sees_the_candidate_and_the_inputs_before_anything_is_published(site):
    site.write("data/in", "1")
    site.script("verify", 'cmp data/in deep/out && test ! -e "$JOBYARD_ORIGIN/deep/out"')
    [attempt] = site.run("--in data/in --in verify --out deep/out --check ./verify", "cp", "data/in", "deep/out")
    assert [phase["name"] for phase in attempt["phases"]][-2:] == ["check", "publish"]
    assert site.read("deep/out") == "1"


@pytest.mark.parametrize(
    ("check", "error"),
    [
        ("no-such-program", "--check could not start, with exit code 127"),
        ("./out", "--check could not start, with exit code 126"),
        ("echo more >> out", "--check changed the output out"),
    ],
)
def test_a_faulty_check_is_no_pass(site, check, error):
    [attempt] = site.run(f"--out out --check '{check}'", "touch", "out", expect=1)
    assert (attempt["cause"], attempt["error"], site.has("out")) == ("check", error, False)
