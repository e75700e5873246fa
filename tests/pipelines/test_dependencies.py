"""Jobs that wait for jobs, and steps for steps."""

import pytest

from tests.pipelines.site import until

STEPS = """
steps:
  trim: {each-row: rows.csv, key: sample, shell: "echo trim {sample}"}
  align: {after-each: trim, shell: "echo align {sample}; test ! -e bad.{sample}"}
  summary: {after: align, command: [echo, summary]}
"""


@pytest.fixture
def rows(site):
    site.write("rows.csv", "sample,size\nS030,1\nS031,2\n")
    return "--each-row rows.csv --key sample"


@pytest.mark.parametrize("ended", [False, True], ids=["submitted before", "submitted after"])
def test_after_a_cancelled_job_only_after_any_runs(site, ended):
    a = site.submit("--hold", "true")
    if ended:
        site("cancel", a)
    b, c = site.submit("--after-any", a, "true"), site.submit("--after", a, "true")
    if not ended:
        site("cancel", a)
    site("wait", b)
    site("wait", c, expect=1)
    site("wait", b, c, expect=1)
    assert (site.status(b)["state"], site.status(c)["state"]) == ("succeeded", "skipped")


def test_after_each_inherits_tasks_and_goes_on_task_by_task(site, rows):
    first = site.begin(rows, f"[ {{sample}} = S031 ] || {until('go')}")
    second = site.begin(f"--after-each {first}", "echo {sample} {size}")
    last = site.begin(f"--after {first}", "true")
    site("wait", f"{second}.S031")
    assert site.states(second) == {"S030": "waiting", "S031": "succeeded"}
    assert f"job {first}" in site.why(last)
    site.write("go", "")
    site("wait", second, last)
    assert site("logs", second).stdout == b"S030 1\nS031 2\n"


def test_tasks_pair_by_key_and_retry_revives_across_jobs(site, rows):
    site.write("other.csv", "name\nS031\nS030\n")
    first = site.begin(rows, "[ {sample} = S030 ] || [ -e mended ]")
    second = site.begin(f"--after-each {first} --each-row other.csv --key name", "echo {name}")
    third = site.begin(f"--after {second}", "true")
    site("wait", first, second, third, expect=1)
    assert site.states(second) == {"S030": "succeeded", "S031": "skipped"}
    assert f"jobyard why {first}" in site.why(second)
    site.write("mended", "")
    site("retry", first)
    site("wait", first, second, third)
    assert site.causes(second) == ["ok", "ok"]


def test_a_task_without_a_namesake_is_refused(site):
    first = site.submit("--array", "1-2", "true")
    assert b"3" in site("submit", "--after-each", first, "--array", "2-3", "true", expect=2).stderr


def test_wait_returns_when_all_that_is_left_is_behind_a_hold(site):
    held = site.submit("--hold", "true")
    last = site.submit("--after-any", site.submit("--after", held, "true"), "true")
    site("wait", last, expect=1)
    assert site.status(last)["state"] == "waiting"
    site("release", held)
    site("wait", last)


def test_a_forgotten_job_cannot_be_waited_for_and_strands_nobody(site):
    first = site.submit("true")
    site("wait", first)
    second = site.submit("--after", first, "--hold", "true")
    site("forget", first)
    assert f"no job {first}".encode() in site("submit", "--after", first, "true", expect=2).stderr
    assert "held" in site.why(second)
    site("release", second)
    site("wait", second)


def test_what_was_skipped_for_a_forgotten_job_can_still_be_asked_about(site):
    first = site.submit("--array", "1-2", "false")
    second = site.submit("--after-each", first, "echo", "{task}")
    site("wait", first, second, expect=1)
    site("forget", first)
    assert "skipped" in site.why(second)
    assert site.states(second) == {"1": "skipped", "2": "skipped"}


def test_later_steps_go_first(site):
    site.write(
        "job.yaml",
        """
        defaults: {cpus: 4}
        steps:
          early: {array: 1-6, shell: echo early >> order; sleep 0.1}
          late: {after-each: early, shell: echo late >> order}
        """,
    )
    site.run("-f job.yaml")
    assert "late" in site.read("order").split()[:5]


def test_steps_and_their_tasks_have_addresses_for_looking(site, rows):
    site.write("job.yaml", STEPS), site.write("bad.S031", "")
    job = site.submit("-f", "job.yaml")
    step, good, bad = f"{job}.align", f"{job}.align/S030", f"{job}.align/S031"
    site("wait", job, expect=1), site("wait", f"{job}.trim"), site("wait", good), site("wait", step, expect=1)
    assert (site.counts(step), site.counts(bad)) == ({"succeeded": 1, "failed": 1}, {"failed": 1})
    assert site.states(step) == {"align/S030": "succeeded", "align/S031": "failed"}
    assert (site.causes(step), site.causes(bad)) == (["ok", "exit"], ["exit"])
    assert site("logs", step).stdout == b"align S030\nalign S031\n"
    assert site("logs", bad).stdout == site("attach", bad, expect=1).stdout == b"align S031\n"
    assert site("replay", bad, expect=1).stdout == site("replay", step, expect=1).stdout == b"align S031\n"
    assert all(f"jobyard replay {bad}" in site.why(address) for address in (job, step, bad))
    assert b"no task `align/S9`" in site("logs", f"{step}/S9", expect=2).stderr
    assert site.run(f"--after {good}", "true")[0]["cause"] == "ok"
    assert [each["task"] for each in site.run(f"--after-each {job}.trim", "echo", "{size}")] == ["S030", "S031"]
    (site.folder / "bad.S031").unlink()
    site("retry", bad)
    site("wait", job)


def test_steps_and_their_tasks_have_addresses_for_steering(site, rows):
    site.write("job.yaml", STEPS.replace("echo align {sample}", f"echo > began.{{sample}}; {until('go')}"))
    job = site.submit("-f", "job.yaml", "--hold")
    step, one, other = f"{job}.align", f"{job}.align/S030", f"{job}.align/S031"
    site("release", job), site("hold", f"{job}.summary"), site("alter", step, "--time", "1h")
    site.await_file("began.S030"), site.await_file("began.S031")
    site("requeue", one), site("cancel", other)
    site("wait", other, expect=1)
    site.write("go", "")
    site("wait", job, expect=1)
    assert site.states(step) == {"align/S030": "succeeded", "align/S031": "cancelled"}
    assert site.attempts(one)[-1]["time_limit_seconds"] == 3600
    site("retry", step), site("release", f"{job}.summary")
    site("wait", job)
    site("forget", one)
    assert [each["task"] for each in site.attempts(step)] == ["align/S031"] * 2
