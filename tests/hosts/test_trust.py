"""Invitations, and what a connection gets without one."""

import json
import socket
import subprocess
import sys

import pytest

from jobyard.formats.submission import build
from jobyard.model.codec import Text
from jobyard.wire import access, requests
from jobyard.wire.frames import MAX_FIRST_FRAME
from jobyard.wire.greeting import PROTOCOL, Greeted, Greeting, Refusal
from jobyard.wire.tls import Invitation, certificate_in, new_pem
from tests.support.hosts import amended, await_host, frozen, history, invite, listen, port_of, started, submit_gated
from tests.support.wire import Line
from tests.support.yard import PATIENCE, alive, eventually


@pytest.fixture
def invitation(yard):
    listen(yard)
    return invite(yard)


def token_in(invitation):
    return Invitation.read(invitation).token


def test_one_invitation_serves_many_workers_and_outlasts_a_restart(yard, invitation, tmp_path):
    elsewhere = yard.env | {"JOBYARD_HOME": str(tmp_path / "no home")}
    for name in ("c1", "c2"):
        yard.add_worker(name, "--join", invitation.name, env=elsewhere)
    yard("server", "restart")
    for name in ("c1", "c2"):
        assert yard("run", "--where", f"host == '{name}'", "--", "printenv", "JOBYARD_HOST").stdout.split() == [
            name.encode()
        ]
    assert not (tmp_path / "no home").exists()
    assert not any(token_in(invitation).encode() in path.read_bytes() for path in yard.home.glob("jobyard.*"))


def test_revoking_cuts_off_its_workers_alone_and_for_good(yard, invitation):
    revoked = yard.add_worker("c1", "--join", invitation, stderr=subprocess.PIPE)
    job = submit_gated(yard)
    first = started(yard)
    yard.add_worker("c2", "--join", invite(yard, "other"))
    yard("revoke", "lab")
    assert b"not valid" in revoked.communicate(timeout=PATIENCE)[1]
    assert (revoked.returncode, alive(first)) == (2, False)
    started(yard, attempt=2)
    assert history(yard, job) == [("c1", "lost")]
    yard("server", "restart")
    yard("worker", "--join", invitation, expect=2)
    await_host(yard, "c2", "up")


def test_a_revocation_holds_though_its_client_has_left(yard, invitation):
    pid, line = yard.server_pid(), Line.client(yard)
    with frozen(pid), line:
        line.send(access.Uninvite("id", Text("lab")))

    def refused():
        with Line.over_tls(invitation) as worker:
            return not isinstance(worker.exchange(Greeting(PROTOCOL, "worker", token_in(invitation))), Greeted)

    eventually(refused, seconds=20)


def test_invitations_asked_for_at_once_get_different_names(yard, invitation):
    pid = yard.server_pid()
    with Line.client(yard) as one, Line.client(yard) as other:
        with frozen(pid):
            one.send(access.Invite("worker", None))
            other.send(access.Invite("worker", None))
        assert [type(line.receive()) for line in (one, other)] == [requests.Answer] * 2
    assert b"worker-1, worker-2" in yard("revoke", "nobody", expect=2).stderr


def test_an_invitation_needs_a_listening_server_and_a_free_name(yard):
    assert b"--listen" in yard("invite", "worker", expect=2).stderr
    listen(yard)
    invite(yard, "lab")
    assert b"jobyard revoke lab" in yard("invite", "worker", "lab", expect=2).stderr
    assert b"letters" in yard("invite", "worker", "a b", expect=2).stderr


def test_a_wrong_or_damaged_invitation_is_refused(yard, invitation):
    def complaint(path):
        return yard("worker", "--join", path, expect=2, timeout=20).stderr.decode()

    (half := yard.folder / "half").write_bytes(invitation.read_bytes()[:300])
    assert "not a whole one" in complaint(half)
    assert "cannot be read" in complaint("missing")
    for damage in ({"certificate": "x"}, {"certificate": ""}, {"certificate": "é"}, {"port": 99999}, {"host": "a..b"}):
        assert "not a whole one" in complaint(amended(invitation, **damage))
    assert "not valid here" in complaint(amended(invitation, token="wrong"))
    assert "not the one" in complaint(amended(invitation, certificate=certificate_in(new_pem().decode())))
    assert yard.hosts() == {}


def test_a_stranger_always_hears_the_same_and_nothing_more(yard, invitation):
    replies = []
    for greeting in (Greeting(PROTOCOL, "worker"), Greeting(PROTOCOL, "client", "guess"), Greeting(99, "worker", "x")):
        with Line.over_tls(invitation) as line:
            replies.append(line.exchange(greeting))
            assert line.receive() is None
    assert replies == [Refusal(Text("This invitation is not valid here."), Text("Ask for a new one."))] * 3


def test_plain_tcp_and_a_large_first_frame_get_no_answer(yard, invitation):
    with Line(socket.create_connection(("127.0.0.1", port_of(invitation)))) as line:
        assert line.exchange(Greeting(PROTOCOL, "worker", token_in(invitation))) is None
    with Line.over_tls(invitation) as line:
        line.socket.sendall((MAX_FIRST_FRAME + 1).to_bytes(4))
        line.socket.settimeout(8)  # sooner than a silent caller is sent away
        assert line.receive() is None


def test_a_workers_credential_cannot_submit(yard, invitation):
    with Line.over_tls(invitation) as line:
        assert isinstance(line.exchange(Greeting(PROTOCOL, "client", token_in(invitation))), Refusal)
    with Line.over_tls(invitation) as line:
        assert isinstance(line.exchange(Greeting(PROTOCOL, "worker", token_in(invitation))), Greeted)
        assert line.exchange(requests.Submit("id", build(["true"], {}).spec)) is None
    assert yard.lines("status") == []


def speaking(protocol, module, *arguments):
    """A command that runs a part of Jobyard as if it were of another version."""
    program = (
        f"import runpy, jobyard.wire.greeting as greeting; greeting.PROTOCOL = {protocol}; "
        f"runpy.run_module('{module}', run_name='__main__')"
    )
    return [sys.executable, "-c", program, *map(str, arguments)]


def test_a_worker_of_another_protocol_is_told_both_versions(yard, invitation):
    command = speaking(PROTOCOL + 1, "jobyard.worker", json.dumps({"join": str(invitation)}))
    done = subprocess.run(command, env=yard.env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 2
    assert f"speaks protocol {PROTOCOL}; this worker speaks {PROTOCOL + 1}" in done.stderr


def test_a_server_of_another_protocol_refuses_clearly_and_restart_replaces_it(yard):
    command = speaking(PROTOCOL + 1, "jobyard.server", yard.home, json.dumps({"local-worker": False}))
    subprocess.run(command, env=yard.env, capture_output=True, timeout=PATIENCE, check=True)
    for part in ("status", "worker"):
        assert f"speaks protocol {PROTOCOL + 1}".encode() in yard(part, expect=2).stderr
    yard("server", "restart")
    yard("status")
