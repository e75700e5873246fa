"""What a client asks about invitations, and about the server's own life."""

from typing import Literal

from jobyard.model.codec import Text
from jobyard.wire.requests import Command, Request


class Invite(Request):
    role: Literal["worker", "user", "peer"]
    name: Text | None
    account: Text = Text("")


class Invitations(Request):
    pass


class Uninvite(Command):
    name: Text
