"""Sites that swap invitations, and a guest that says whatever a test likes."""

import os

from jobyard.model.orders import Allocate, Hello, Order, Run, Welcome
from jobyard.model.process import ProcessId
from jobyard.model.resources import Offer
from jobyard.wire.greeting import PROTOCOL, Greeted, Greeting, Refusal
from jobyard.wire.tls import Invitation
from jobyard.worker import survey
from tests.pipelines import site
from tests.support.wire import Line
from tests.support.yard import eventually


class Site(site.Site):
    def __init__(self, name, top):
        super().__init__(top / "home", top / "work")
        self.name = name

    def invite(self, name):
        path = self.home.parent / f"for-{name}.invitation"
        path.write_bytes(self("invite", "peer", name).stdout)
        return path

    def everything(self):
        """Its processes, with its guests, which do not bear its mark."""
        return {each for process in self.processes() for each in (process, *process.children(recursive=True))}

    def peers(self):
        return {peer["name"]: peer for peer in self.lines("peer", "list")}

    def await_peers(self, **states):
        eventually(lambda: {name: peer["state"] for name, peer in self.peers().items()} == states)


def befriend(one, other):
    """Returns the invitation that `one` made."""
    ours, theirs = one.invite(other.name), other.invite(one.name)
    one("peer", "add", theirs)
    other("peer", "add", ours)
    eventually(lambda: other.name in one.peers() and one.name in other.peers())
    return ours


def greeted(invitation, role):
    line = Line.over_tls(invitation)
    assert isinstance(line.exchange(Greeting(PROTOCOL, role, Invitation.read(invitation).token, "far")), Greeted)
    return line


def hello(**claims):
    offer, process = Offer(1000, 1 << 30, "x86_64"), ProcessId.of(os.getpid())
    usual = {"worker": os.urandom(6).hex(), "host": "far", "kind": "joined", "offer": offer}
    return Hello(**usual | claims, machine=survey.machine(), process=process, scratch=b"/nowhere")


class Pretender:
    """Comes as a worker, and takes one batch."""

    def __init__(self, invitation, **claims):
        self.line = greeted(invitation, "worker")
        self.line.send(hello(**claims))
        self.heard = []
        self.next(Welcome)

    def __enter__(self):
        self.allocate, self.run = self.next(Allocate), self.next(Run)
        return self

    def __exit__(self, *_):
        self.line.socket.close()

    def next(self, kind):
        """None once the server has hung up."""
        while not (found := [order for order in self.heard if isinstance(order, kind)]):
            if (order := self.line.receive(Order | Refusal)) is None:
                return None
            self.heard.append(order)
        self.heard.remove(found[0])
        return found[0]
