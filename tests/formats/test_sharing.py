"""The options of queues, reservations, services and periods, and those with which jobs name them."""

import math
import time
from datetime import UTC, datetime, timedelta

import pytest

from jobyard.formats.periods import read_period
from jobyard.formats.service import read_service
from jobyard.formats.sharing import read_queue, read_reservation
from jobyard.formats.submission import amend, build
from jobyard.model import where
from jobyard.model.errors import Refused
from jobyard.model.resources import Offer, Resources
from jobyard.model.sharing import Queue, ServiceTerms
from tests.formats.support import file_refusal, job_of, refusal, step_of


def test_a_job_names_its_project_reservation_and_services():
    spec = build(["true"], {"project": "Maps 2031", "reservation": "3", "needs": ["web, db", "db"]}).spec
    assert (spec.project, spec.steps[0].policy.reservation, spec.steps[0].policy.needs) == (
        "Maps 2031",
        3,
        ("db", "web"),
    )
    cleared = amend({"reservation": "none", "needs": ["none"]})
    assert (cleared.fields, cleared.values.reservation, cleared.values.needs) == (("reservation", "needs"), 0, ())


def test_a_job_may_leave_rerunning_to_its_queue():
    choices = [{}, {"no_rerun": True}, {"rerun": True}, {"no_rerun": False}]
    assert [step_of(**options).policy.no_rerun for options in choices] == [None, True, False, False]
    assert "contradict" in refusal(rerun=True, no_rerun=True)


def test_borrowing_needs_a_sandbox_and_cannot_be_switched_on_later():
    step = step_of(borrow=True)
    assert step.policy.borrow and step.program.staging
    for absolute in ("outputs", "stdout", "stdin"):
        assert "out of reach" in refusal(borrow=True, **{absolute: "/data/x"})
    with pytest.raises(Refused):
        amend({"borrow": True})


def test_a_job_file_has_one_project_and_services_step_by_step():
    text = "defaults: {project: maps}\nsteps:\n  a: {command: a, needs: [db, web]}\n  b: {command: b%s}\n"
    spec = job_of(text % "").spec
    assert (spec.project, [step.policy.needs for step in spec.steps]) == ("maps", [("db", "web"), ()])
    assert job_of(text % "", project="other").spec.project == "other"
    assert "job.yaml:4: project: other: it holds for the whole job" in file_refusal(text % ", project: other")


def test_a_queue_says_which_of_its_terms_were_given():
    options = {"weight": "2.5", "max_gpus_per_user": "0", "max_time": "none", "users": ["ada, bob"], "rerun": True}
    assert read_queue("q", options) == (
        Queue("q", weight=2.5, max_gpus_per_user=0, users=frozenset({"ada", "bob"})),
        ("weight", "max_gpus_per_user", "max_time", "users", "no_rerun"),
    )


def test_a_reservation_is_one_cpu_for_an_hour_unless_it_says_otherwise():
    assert (read_reservation({}).resources, read_reservation({}).seconds) == (Resources(1000), 3600)
    assert read_reservation({"whole_host": True}).resources == Resources()
    terms = read_reservation({"cpus": 2, "mem": "1G", "gpus": "1", "start": "2h", "duration": timedelta(minutes=5)})
    assert (terms.resources, terms.seconds) == (Resources(2000, 1 << 30, 1000), 300)
    assert terms.start == pytest.approx(time.time() + 7200, abs=60)


@pytest.mark.parametrize("host", ["c17", "16G", "x' or host != 'y", 'a"b\\'])
def test_the_name_of_a_host_to_reserve_stays_a_name(host):
    requirement, offer = read_reservation({"host": host}).where, Offer(1000, 1, "x86_64")
    assert (where.matches(requirement, host, offer), where.matches(requirement, "other", offer)) == (True, False)


def test_a_service_has_a_task_per_instance_and_its_braces_stay_braces():
    terms, spec = read_service("db", ["serve", "{}", "{task}"], {"instances": "3", "health": "ping", "linger": "1m"})
    [step] = spec.steps
    assert (terms, spec.name, step.policy.cpus, step.program.health) == (ServiceTerms("db", 60), "db", 0, b"ping")
    assert [step.items.values(position, [])[0] for position in range(step.items.count)] == [b"0", b"1", b"2"]
    assert step.program.show([]) == "serve '{}' '{task}'"


def test_an_external_service_runs_nothing():
    terms, spec = read_service("db", None, {"external": "[::1]:5432"})
    program = spec.steps[0].program
    assert (terms.external, program.argv, program.address, spec.steps[0].policy.cpus) == (True, (), "[::1]:5432", 0)


def test_a_period_looks_back():
    now = time.time()
    assert read_period(None, None) == (0, math.inf)
    assert read_period("7d", "now") == pytest.approx((now - 7 * 86400, now), abs=60)
    assert now - 90_000 < read_period("9:30", None)[0] <= time.time()
    assert read_period("2031-05-17T22:30Z", datetime(2031, 5, 18, tzinfo=UTC)) == (1936823400, 1936828800)


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda: build(["true"], {"project": "a\nb"}), "--project 'a\\nb': that cannot be a name"),
        (lambda: build(["true"], {"project": b"\xff"}), "that cannot be a name"),
        (lambda: build(["true"], {"needs": "a b"}), "--needs a b: that cannot be a service's name"),
        (lambda: build(["true"], {"reservation": "0"}), "--reservation 0: that is out of range"),
        (lambda: read_queue("a b", {}), "The queue a b: that is not a name"),
        (lambda: read_queue("q", {"weight": "0"}), "--weight 0: that is out of range"),
        (lambda: read_queue("q", {"weight": "nan"}), "not a number"),
        (lambda: read_queue("q", {"users": "ada,"}), "--users '': that is not a name"),
        (lambda: read_queue("q", {"wieght": 1}), "Did you mean weight?"),
        (lambda: read_reservation({"duration": "0s"}), "--for 0s: that is no time at all"),
        (lambda: read_reservation({"start": "2020-01-01"}), "that time has passed"),
        (lambda: read_reservation({"gpus": "0.5"}), "only whole cards"),
        (lambda: read_reservation({"mem": "1G..2G"}), "not a size"),
        (lambda: read_reservation({"host": "a", "where": "cpus > 1"}), "--host and --where"),
        (lambda: read_service("9db", ["serve"], {}), "cannot be a service's name"),
        (lambda: read_service("db", [], {}), "has no command"),
        (lambda: read_service("db", ["serve"], {"instances": 1001}), "from 1 to 1,000"),
        (lambda: read_service("db", ["serve"], {"external": "h:1"}), "takes no command"),
        (lambda: read_service("db", [], {"external": "h:1", "cpus": 1}), "takes no --cpus"),
        (lambda: read_service("db", [], {"external": "h:70000"}), "not an address"),
        (lambda: read_service("db", [], {"external": "$(id):1"}), "not an address"),
        (lambda: read_period("2031", None), "--since 2031: the number has no unit"),
        (lambda: read_period(None, "2031-13-01"), "--until 2031-13-01: that is not a time"),
        (lambda: read_period("1h", "2h"), "the period is empty"),
    ],
)
def test_bad_input_is_refused_in_the_users_terms(read, cause):
    with pytest.raises(Refused) as refused:
        read()
    assert cause in str(refused.value)
