"""A worker can fetch only its own attempts' inputs, and deliver only their declared outputs."""

import json
import os
from itertools import count

import pytest

from jobyard.model.codec import decode
from jobyard.model.errands import Ask, Read, Reply, Seal, Survey, Write
from jobyard.model.files import Entry, FileRecord, Listing
from jobyard.model.orders import Hello, Order, Run, Welcome
from jobyard.model.process import ProcessId
from jobyard.model.resources import Offer
from jobyard.wire.greeting import PROTOCOL, Greeted, Greeting
from jobyard.worker import survey
from tests.pipelines.site import contents, sha256
from tests.support.wire import Line


class Impostor:
    """Joins as a worker, and asks what no launcher would."""

    def __init__(self, line, invitation, name):
        self._line, self._serials = line, count()
        token = json.loads(invitation.read_text())["token"]
        assert isinstance(line.exchange(Greeting(PROTOCOL, "worker", token)), Greeted)
        offer = Offer(1000, 1 << 30, "x86_64")
        line.send(Hello(name, name, "joined", offer, survey.machine(), ProcessId(name, name, 1, 1), b"/scratch"))
        self.next(Welcome)

    def next(self, kind):
        while not isinstance(order := self._line.receive(Order), kind):
            assert order is not None
        return order

    def ask(self, run, request, position=0):
        self._line.send(Ask(run.allocation, run.batch, next(self._serials), position, request))
        return self.next(Reply)


@pytest.fixture
def given(yard, invitation):
    """A worker, and its order to run the first task of two."""
    for name in ("1/a", "2/a", "secret"):
        yard.write(name, name)
    with Line.over_tls(invitation) as line:
        worker = Impostor(line, invitation, "odd")
        yard.begin(f"--sandbox --array 1-2 -j 1 --in {{task}} --in {yard.folder}/secret --out {{task}}.out", "true")
        yield worker, worker.next(Run)


def listing(within, data):
    digest = bytes.fromhex(sha256(data))
    return Listing(FileRecord("output", b"1.out", len(data), digest, b""), [Entry(within, 0o100644, len(data), digest)])


def test_a_worker_reaches_only_what_its_attempt_declares(yard, given):
    worker, run = given
    before, secret = contents(yard.folder), bytes(yard.folder / "secret")
    assert decode(worker.ask(run, Read(0, b"a", 0)).answer, bytes) == b"1/a"
    for request in (
        *(Read(index, b"", 0) for index in (1, 2, -1)),
        *(Read(0, path, 0) for path in (b"../secret", b"a/../../secret", secret, b"a\0")),
        *(Write(index, b"", 0, b"x") for index in (1, -1)),
        *(Write(0, path, 0, b"x") for path in (b"../../../../secret", secret)),
        Survey([1], [], compare=False),
        Seal({1: listing(b"", b"")}),
        Seal({0: listing(secret, b"")}),
    ):
        assert "not among the task's declared files" in worker.ask(run, request).error, request
    assert contents(yard.folder) == before


def test_a_worker_reaches_nothing_of_attempts_that_it_does_not_hold(yard, invitation, given):
    worker, run = given
    assert worker.ask(run, Read(0, b"a", 0), position=1).error
    with Line.over_tls(invitation) as line:
        other = Impostor(line, invitation, "other")
        assert other.ask(run, Read(0, b"a", 0)).error
        assert other.ask(run, Write(0, b"", 0, b"x")).error
    assert sorted(os.listdir(yard.folder)) == ["1", "2", "lab.invitation", "secret"]


def test_damaged_outputs_and_absurd_offsets_are_refused(yard, given):
    worker, run = given
    assert not worker.ask(run, Write(0, b"", 0, b"damaged")).error
    assert "damaged on its way back" in worker.ask(run, Seal({0: listing(b"", b"as made")})).error
    for offset in (-1, 2**64 - 1):
        assert worker.ask(run, Read(0, b"a", offset)).error
        assert worker.ask(run, Write(0, b"", offset, b"x")).error
    assert not yard.has("1.out")
