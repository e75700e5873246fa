"""Stands in for the server before one real worker, to give it orders that no core would, and to see all its reports."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from itertools import count

import msgspec
import pytest

from jobyard.home.owner import Owner
from jobyard.model.codec import Text, encode
from jobyard.model.items import Single
from jobyard.model.orders import (
    Allocate,
    Allocation,
    Confirm,
    Delivery,
    Hello,
    Limits,
    Recall,
    Release,
    Run,
    Welcome,
    WorkerMessage,
)
from jobyard.model.process import ProcessId
from jobyard.model.ranges import Ranges
from jobyard.model.resources import Resources
from jobyard.model.spec import Context, Policy, Program, StepSpec
from jobyard.wire import tls
from jobyard.wire.greeting import Greeted, Greeting
from tests.support.wire import Line
from tests.support.yard import PATIENCE

FIRST = Ranges.between(0, 1)


def _heed_hangups():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


class Foreman:
    env = {b"PATH": b"/usr/bin:/bin", b"HOME": b"/far"}  # noqa: RUF012

    def __init__(self, yard, *options, folder=None):
        self.folder = folder or yard.folder
        self._ids = count(1)
        yard.home.mkdir(exist_ok=True)
        self._listener, self.worker = self._summon(yard, options)
        self._listener.settimeout(PATIENCE)
        self.hello = self._admit()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._listener.close()
        self.dismiss()

    def start(self, line, user="", account="", limits=None, cpus=1, mem=0, **program):
        """Starts a shell line as the one task of a new allocation."""
        id = self._id = next(self._ids)
        argv = ((b"sh",), (b"-c",), (line.encode(),)) if line else ()
        spec = StepSpec(Text(line), Single(), Program(argv, **program), Policy())
        context = Context(bytes(self.folder), self.env, 0o022, {}, user, "far")
        order = Allocate(Allocation(id, id, id, self.hello.worker, Resources(cpus * 1000, mem)), "default")
        order.user, order.account = user, account
        order.spec, order.context = msgspec.Raw(encode(spec)), msgspec.Raw(encode(context))
        self._line.send(order)
        self._line.send(Run(id, id, id, FIRST, 1, limits or Limits(10), PATIENCE))

    def stop(self, cause):
        self._line.send(Recall(self._id, self._id, FIRST, cause))

    def report(self):
        while not isinstance(message := self.receive(), Delivery):
            assert message, "the worker has hung up"
        self._line.send(Confirm(message.serial))
        return message.report

    def endpoint(self):
        """The next that is announced."""
        while (report := self.report()).endpoint is None:
            assert not report.last, report
        return report.endpoint

    def finish(self):
        """The task's record, and its output."""
        reports = [self.report()]
        while not reports[-1].last:
            reports.append(self.report())
        self._line.send(Release(self._id))
        output = b"".join(chunk.data for report in reports for chunk in report.chunks).decode()
        return next((record for report in reports for record in report.records), None), output

    def run(self, line, **how):
        self.start(line, **how)
        return self.finish()

    def dismiss(self):
        """At once, as two signals do."""
        for number in (signal.SIGTERM, signal.SIGHUP):
            self.worker.send_signal(number)
        self.worker.wait(PATIENCE)

    def send(self, order):
        self._line.send(order)

    def receive(self):
        return self._line.receive(WorkerMessage)

    def hang_up(self):
        self._line.socket.close()

    def reconnect(self):
        self.hang_up()
        self.hello = self._admit()

    def _summon(self, yard, options):
        listener = socket.create_server(address := f"\0{yard.mark}", family=socket.AF_UNIX)
        (yard.home / "owner.json").write_bytes(msgspec.json.encode(Owner(ProcessId.of(os.getpid()), address)))
        return listener, yard.start("worker", "--cpus", 1, *options, stderr=None, preexec_fn=_heed_hangups)

    def _admit(self):
        self._line = Line(self._listener.accept()[0])
        self._line.receive(Greeting)
        self._line.send(Greeted("foreman"))
        hello = self._line.receive(Hello)
        self._line.send(Welcome(None))
        return hello


class Borrower(Foreman):
    """The same before a guest, whose settings are its one option."""

    env = {}  # noqa: RUF012

    def _summon(self, yard, options):
        (pem := yard.home / "borrower.pem").write_bytes(tls.new_pem())
        listener = tls.server_context(pem).wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True)
        certificate = tls.certificate_in(pem.read_text())
        invitation = tls.Invitation("lender", "peer", *listener.getsockname(), "token", certificate)
        command = [sys.executable, "-m", "jobyard.worker.guest", msgspec.json.encode(*options)]
        return listener, subprocess.Popen(command, env=yard.env | {tls.PEER_VARIABLE: invitation.text()})


def require_confinement():
    """Asks bubblewrap itself, so that a fault in Jobyard's use of it cannot pass for a skip."""
    trial = ["bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--ro-bind", "/", "/", "--proc", "/proc"]
    if not shutil.which("bwrap") or subprocess.run([*trial, "true"], capture_output=True).returncode:
        pytest.skip("needs a working `bwrap`, 0.8 or later")
