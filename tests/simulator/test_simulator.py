"""The promises hold through a quick set of seeds, and the simulator notices when they are broken on purpose."""

import math
import re

import pytest
from msgspec.structs import replace

from jobyard.core.fleet import workers
from jobyard.core.graph import dependencies, edges, temps
from jobyard.core.placing import claims, placement
from jobyard.core.placing.room import Room
from jobyard.core.state import Yard
from jobyard.core.tasks import replicas, reports
from jobyard.model.orders import Lease
from jobyard.model.ranges import Ranges
from jobyard.model.stored import Host
from jobyard.server import linking
from jobyard.store.chains import Chains
from jobyard.worker import outbox
from jobyard.worker.agent import Agent
from jobyard.worker.outbox import Outbox
from tests.simulator import chaos, soak
from tests.simulator.chaos import Chaos
from tests.simulator.crowd import Crowd
from tests.simulator.witness import Witness

RARE_SEEDS = {
    3007: "a reservation that is slow to end overlaps the next, beside --no-rerun tasks",
    5394: "room gathers for a task, and one of the same size with a higher priority comes",
    7331: "a service is evicted as a dependant is placed",
    9435: "a crash loses the end of a task that stood in a reservation's way",
}


@pytest.mark.parametrize("seed", [*range(100), *RARE_SEEDS])
def test_the_promises_hold(seed):
    assert soak.run(seed).world.witness.executions


@pytest.mark.parametrize("seed", range(5))
def test_the_promises_hold_when_reports_wait_on_disk_and_travel_one_by_one(seed, monkeypatch):
    monkeypatch.setattr(outbox, "MEMORY_BYTES", 0)
    monkeypatch.setattr(outbox, "WINDOW_BYTES", 1)
    assert Chaos.run(seed).world.witness.standings


@pytest.mark.parametrize("kind", [Chaos, Crowd])
def test_a_seed_replays_exactly(kind):
    def story(seed):
        executions = kind.run(seed).world.witness.executions
        return [(each.task, each.host, each.started, each.ending) for task in executions.values() for each in task]

    assert story(2) == story(2) != story(4)


def assert_caught(promise):
    failures = filter(None, map(soak.failure_of, range(0, 400, 2)))
    assert any(re.match(f"BrokenPromise: ({promise})", error) for _, error in failures)


def test_reports_that_are_not_fenced_are_caught(monkeypatch):
    fenced = reports.on_report

    def unfenced(yard, worker, report):
        """A late record settles whichever attempt its task is on now."""
        for batch in list(yard.batches.values()) if report.records and report.batch not in yard.batches else ():
            if batch.slot.step.id == report.step and report.records[0].position in batch.open_tasks():
                worker, report = batch.slot.worker, replace(report, batch=batch.id, returned=None, lost=False)
        fenced(yard, worker, report)

    monkeypatch.setattr(reports, "on_report", unfenced)
    assert_caught("a record decides only its own attempt")


def test_launchers_that_never_pause_are_caught(monkeypatch):
    monkeypatch.setattr(Agent, "_launchers_lease", lambda agent: Lease(math.inf))
    monkeypatch.setattr(chaos, "FAULTS", [chaos.partition])
    assert_caught("tasks pause before their worker is given up")


def test_two_attempts_at_once_are_caught(monkeypatch):
    monkeypatch.setattr(Agent, "_launchers_lease", lambda agent: Lease(math.inf))
    monkeypatch.setattr(chaos, "FAULTS", [chaos.partition])
    monkeypatch.setattr(chaos, "USERS", [([chaos.submit] * 2, [chaos.steer])])
    monkeypatch.setattr(Witness, "_check_removal", lambda *_: None)  # which would object first
    assert_caught("no two attempts of a task run at once")


def test_a_server_that_does_not_wait_out_the_lease_is_caught(monkeypatch):
    monkeypatch.setattr(workers, "LEASE_MARGIN", 0.5)
    assert_caught("a living worker gets a full lease")


def test_an_outbox_that_forgets_what_it_has_sent_is_caught(monkeypatch):
    monkeypatch.setattr(Outbox, "rewind", lambda self: None)
    monkeypatch.setattr(chaos, "CALM_SECONDS", 300)
    assert_caught("work finishes|every attempt is accounted|no record is lost|nothing runs again")


def test_a_change_that_is_not_stored_is_caught(monkeypatch):
    store = Yard.store
    monkeypatch.setattr(Yard, "store", lambda yard, change: isinstance(change, Host) or store(yard, change))
    assert_caught("a reloaded core has the same hosts")


def test_over_commitment_is_caught(monkeypatch):
    monkeypatch.setattr(Room, "fits", lambda room, needed: needed.cpus <= room.cpus)
    assert_caught("no worker is over-committed")


def test_room_that_is_left_unused_is_caught(monkeypatch):
    monkeypatch.setattr(placement, "_seek_room", lambda yard, claim: None)
    assert_caught("no task waits beside free room")


def _nothing(*arguments):
    return Ranges()


@pytest.mark.parametrize(
    ("module", "name", "stand_in", "promise"),
    [
        (edges, "held_back", _nothing, "a task is let go only once"),
        (dependencies, "skip", _nothing, "a doomed task is skipped|a task is let go|no command starts"),
        (dependencies, "_on_ended", _nothing, "a task is blocked only for cause"),
        (linking, "_revivable", _nothing, "a task is skipped only while it is doomed"),
        (temps, "lacking", _nothing, "no command starts before"),
        (temps, "keep_for", lambda *_: None, "a temp is deleted"),
        (temps, "uphold", _nothing, "a temp outlasts its consumers"),
        (replicas, "suits", lambda *_: True, "--replicas holds"),
        (replicas, "load", _nothing, "a reloaded core has the same"),
        (Chains, "can_go_on", lambda *_: False, "`wait` returns only when"),
        (Chains, "can_go_on", lambda *_: True, "`wait` returns once"),
    ],
)
def test_a_broken_pipeline_is_caught(monkeypatch, module, name, stand_in, promise):
    monkeypatch.setattr(module, name, stand_in)
    monkeypatch.setattr(chaos, "USERS", chaos.USERS[2:])  # those with pipelines
    assert_caught(promise)


def test_soak_says_how_to_replay_a_failing_seed(monkeypatch, capsys):
    monkeypatch.setattr(claims, "enlist", lambda yard, step, standing: None)
    assert soak.main(["1", "--first", "6", "--processes", "1"]) == 1
    assert "python -m tests.simulator.soak --replay 6\n0 of 1 seeds passed" in capsys.readouterr().out
