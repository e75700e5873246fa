"""Damaged messages, from each kind of caller. The server refuses them or hangs up, and carries on."""

import math
import os
import random
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import pytest
from msgspec import Raw

from jobyard.model import errands, orders
from jobyard.model.codec import Text, encode
from jobyard.model.files import FileRecord
from jobyard.model.peers import Wish
from jobyard.model.ranges import Ranges
from jobyard.model.records import Chunk, Conditions, Phase, Record
from jobyard.model.resources import Resources
from jobyard.server.access import listener
from jobyard.wire import calls, requests
from jobyard.wire.frames import MAX_FRAME, frame
from jobyard.wire.greeting import PROTOCOL, Greeting
from jobyard.wire.peers import Bulletin
from jobyard.wire.tls import Invitation
from tests.peers.sites import Pretender, Site, greeted, hello
from tests.support.hosts import invite
from tests.support.wire import Line
from tests.support.yard import eventually
from tests.users.test_requests import FOR_USERS, OF_CALLS, PLAIN, line_of, request_of, values_for

SEED, ROUNDS = int(os.environ.get("JOBYARD_FUZZ_SEED", "0")), int(os.environ.get("JOBYARD_FUZZ_ROUNDS", "25"))
NUMBERS = [-1, 0, 1, 2, 255, 2**31, 2**62, 2**63, 2**64 - 1, -(2**63)]
FRACTIONS = [-1.0, 1e-320, 1e18, 1e308, math.nan, math.inf, -math.inf]
TEXTS = ["", "\0", "../..", "@x", "é", "9" * 5000, "x" * 100_000]
NESTED = [Raw(b"\x91" * 100_000 + b"\xc0"), Raw(b"\x81\xa1a" * 100_000 + b"\xc0")]
OTHERS = [None, True, [], {}, [[]], [None] * 3, {"type": 1}, Raw(b"\xdd\xff\xff\xff\xff"), Raw(b"\xa1\xff"), *NESTED]
MOST_GROWTH = 60 << 20


def places_in(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list) and key != "env":
            yield from places_in(value)


def damaged(message, chance, values=True):
    """A frame. With `values`, most often one is replaced by another of its type, which gets past the decoder."""
    tree = [msgspec.msgpack.decode(encode(message))]
    holder, key = chance.choice(list(places_in(tree)))
    value, how = holder[key], chance.random()
    alike = {int: NUMBERS, float: FRACTIONS, str: TEXTS, bytes: [b"\xff", *map(str.encode, TEXTS)]}
    alike |= {type(None): NUMBERS + FRACTIONS, list: [[], value[::-1], value * 2] if type(value) is list else []}
    holder[key] = chance.choice(
        ((how < 0.75 and alike.get(type(value))) or OTHERS + NUMBERS + TEXTS) if values else OTHERS[-4:]
    )
    body = encode(tree[0])
    if how > 0.95:
        body = body[: chance.randrange(len(body))]
    return (len(body) if how < 0.99 else chance.randrange(MAX_FRAME + 1, 2**32)).to_bytes(4) + body


def peak_of(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


@pytest.fixture
def chance(yard, alice):
    """Afterwards, the same server must have met no fault, have grown but little, and run work."""
    peak = peak_of(pid := yard.server_pid())
    yield random.Random(SEED)
    log = (yard.home / "jobyard.log").read_text(errors="replace")
    assert "Traceback" not in log, log[-3000:]
    assert (yard.server_pid(), peak_of(pid) - peak < MOST_GROWTH) == (pid, True)
    yard.add_worker("sound")
    yard("run", "--where", "host == 'sound'", "--", "true")


def throw(line, framed, seconds=0.3):
    """Returns the reply, still encoded. Silence is no fault: a request may well ask to wait."""
    line.socket.settimeout(seconds)
    with suppress(OSError):
        line.socket.sendall(framed)
        return bytes(line.receive(Raw) or b"")


def test_strangers(yard, alice, chance):
    invitation = Invitation.read(alice.invitation)
    for _ in range(ROUNDS):
        with Line.over_tls(alice.invitation) as line:
            reply = throw(line, damaged(Greeting(PROTOCOL, "client", "guess", "far"), chance))
            assert not reply or b"Refusal" in reply
        with socket.create_connection((invitation.host, invitation.port)) as plain:
            plain.sendall(chance.randbytes(chance.choice([0, 3, 300])))


def test_a_crowd_of_silent_strangers_takes_few_descriptors_and_keeps_nobody_out(yard, alice, chance):
    invitation, descriptors = Invitation.read(alice.invitation), f"/proc/{yard.server_pid()}/fd"
    with ExitStack() as crowd:
        for _ in range(2 * listener.MOST_STRANGERS + 50):
            crowd.enter_context(socket.create_connection((invitation.host, invitation.port)))
        alice("status")
        assert len(os.listdir(descriptors)) < listener.MOST_STRANGERS + 30


@pytest.mark.parametrize("role", ["user", "owner"])
def test_clients(yard, alice, chance, role):
    """What the owner's client says is believed, if it can be decoded."""

    def connect():
        return line_of(alice) if role == "user" else Line.client(yard)

    with connect() as line:
        jobs = [line.ask(requests.Submit(name, spec)) for name, spec in (("a", PLAIN), ("b", OF_CALLS))]
    kinds = [kind for kind in FOR_USERS if kind not in (requests.Wait, requests.Forget, requests.ForgetOld)]
    plain = {"spec": PLAIN, "BeginCalls.spec": OF_CALLS, "action": "hold", "blocks": [(b"0" * 24, 0, b"x")]}
    for _ in range(ROUNDS * (5 if role == "user" else 1)):
        kind = chance.choice(kinds + [requests.Submit] * 10)
        request = request_of(kind, values_for(jobs[issubclass(kind, calls.AboutCalls)]) | plain)
        with connect() as line:
            reply = throw(line, framed := damaged(request, chance, values=role == "user"))
        assert b"fault of its own" not in (reply or b""), framed[:1000]


def test_a_request_that_is_small_only_while_it_is_encoded(alice, chance):
    def many(count, element):
        return Raw(b"\xdd" + count.to_bytes(4) + element * count)

    with line_of(alice) as line:
        job = line.ask(requests.Submit("a", OF_CALLS))
    for request in (
        calls.AddCalls(job, 0, many(600_000, encode([b""] * 3))),
        calls.DiscardCalls(job, many(2_000_000, encode(b"ab")), Ranges()),
    ):
        with line_of(alice) as line:
            assert "would not send" in line.exchange(request).cause


def test_answers_that_are_read_late_do_not_pile_up(yard, alice, shared_worker):
    alice("run", "--", "head", "-c", "2M", "/dev/zero")
    peak, asked = peak_of(pid := yard.server_pid()), 400
    with line_of(alice) as line:
        line.socket.sendall(frame(requests.Output(Text("last"), ("stdout",))) * asked)
        for _ in range(2):  # the second after a read, which moves what is queued below TLS
            for _ in range(10):
                alice("status")
            assert isinstance(line.receive(), requests.Answer)
        assert all(isinstance(line.receive(), requests.Answer) for _ in range(asked - 2))
    assert peak_of(pid) - peak < MOST_GROWTH


def messages_about(run):
    where, position = (run.allocation, run.batch), run.tasks.bounds[0]
    phase = Phase("command", 1, 1.0, 1.0, 1, None, False, (0.5, 0.5, *range(14)))
    record = Record(position, 1.0, 1.0, 1.0, 5, exit_code=1, error="e", last_words="w", gist="g", phases=(phase,))
    record.files, record.leftovers = (FileRecord("output", b"out", 1, b"", b""),), 1
    load, chunks = Conditions((1.0, 1.0, 1.0), 1, 1, 1, 1), [Chunk(position, 0, "stdout", b"x")]
    reports = [
        orders.Report(*where, run.step, run.number, [record], chunks, last=True, conditions=load),
        orders.Report(*where, run.step, run.number, [], chunks, progress="p", endpoint="e", ready=1.0),
        orders.Report(*where, run.step, run.number, returned=run.tasks, deferred={position: (run.step, 1)}),
    ]
    asked = [errands.FetchBlob(b"0" * 24, 0), errands.FetchCheckpoint(0)]
    return [
        *(orders.Delivery(1, report) for report in reports[:1] * 5 + reports),
        *(errands.Ask(*where, 1, position, each) for each in asked),
        errands.Reply(*where, 1, Raw(b"\xc0"), "e"),
        orders.Ping(1.0),
        orders.GpusBusy(frozenset("0")),
    ]


@pytest.fixture(params=["user", "peer", "owner"])
def joining(request, yard, alice, tmp_path):
    """An invitation for workers, and there is work for them."""
    if request.param != "peer":
        (inviter := alice if request.param == "user" else yard).submit("--array", "1-100000", "--", "true")
        yield invite(inviter)
        return
    with Site("far", tmp_path / "far") as far:
        far("server", "start", "--no-local-worker", "--listen", "127.0.0.1:0")
        (invitation := tmp_path / "for-far").write_bytes(yard("invite", "peer", "far").stdout)
        yard("peer", "add", far.invite("near"))
        far("peer", "add", invitation)
        eventually(lambda: yard.lines("peer", "list")[0]["name"] == "far")
        yard.submit("--borrow", "--array", "1-100000", "--", "true")
        yield invitation


def test_workers(chance, joining):
    for number in range(ROUNDS):
        with Pretender(joining, host=f"h{number}") as worker, suppress(OSError):
            worker.line.socket.sendall(damaged(chance.choice(messages_about(worker.run)), chance))
            worker.line.send(orders.Ping(1))
            worker.next(orders.Pong)
    held = orders.Holding(orders.Allocation(1, 1, 1, "w", Resources(1000, 1, 1, (("a", 1),)), ("0",)), [1], "p", "e")
    for number in range(ROUNDS):
        with greeted(joining, "worker") as line:
            claims = hello(
                worker=f"w{number % 50}", host=f"g{number % 50}", holdings=[held], lifetime=100.0, swept=["w1"]
            )
            throw(line, damaged(claims, chance))


@pytest.mark.parametrize("joining", ["peer"], indirect=True)
def test_peers(yard, chance, joining):
    yard.add_worker("lender", "--no-lend")
    for _ in range(ROUNDS):
        with greeted(joining, "peer") as line:
            throw(line, damaged(Bulletin([Wish(1000, 1 << 20, 2)], [b"proof"]), chance), seconds=0.01)
