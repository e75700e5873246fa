"""How every connection opens. These messages never change, so that any two versions can tell each other apart."""

import os
import socket
import struct
from typing import Literal

from msgspec import Struct

from jobyard.model.codec import Text

PROTOCOL = 1


class Greeting(Struct):
    protocol: int
    role: Literal["client", "worker"]
    token: str = ""  # needed over TLS


class Greeted(Struct, tag=True):
    yard: str  # the id of the server's home


class Refusal(Struct, tag=True):
    cause: Text
    cure: Text


def connect_locally(path: str) -> socket.socket:
    """Connect to a Unix socket, provided that it is this user who listens there."""
    link = socket.socket(socket.AF_UNIX)
    try:
        link.connect(path)
        _, uid, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid != os.geteuid():
            raise PermissionError(f"{path} belongs to another user")
    except OSError:
        link.close()
        raise
    return link
