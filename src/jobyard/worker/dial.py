"""Finds the server and opens a connection to it: through the home's socket, or over TLS."""

import asyncio
import os
import ssl

from jobyard.home.owner import read_owner
from jobyard.home.paths import Home
from jobyard.model.errors import Refused
from jobyard.wire.channel import Channel
from jobyard.wire.greeting import PROTOCOL, Greeting, connect_locally
from jobyard.wire.tls import Invitation, client_context


async def dial(channel: Channel, home: Home, invitation: Invitation | None) -> None:
    """Connect and greet. Raises OSError while there is no server to be reached."""
    loop = asyncio.get_running_loop()
    if invitation is None:
        owner = read_owner(home)
        if owner is None or owner.process.gone():
            raise ConnectionError(f"{home.path} has no running server")
        if owner.process.alive():
            await loop.create_unix_connection(lambda: channel, sock=connect_locally(owner.socket))
            channel.send(Greeting(PROTOCOL, "worker"))
            return
        if not os.path.exists(home.invitation):
            raise ConnectionError(f"the server on {owner.process.host} was not started with --listen")
        invitation = Invitation.read(home.invitation)
    try:
        await loop.create_connection(lambda: channel, invitation.host, invitation.port, ssl=client_context(invitation))
    except ssl.SSLCertVerificationError:
        raise Refused(
            f"The server at {invitation.host}:{invitation.port} is not the one that made this invitation.",
            "Get a new one there: jobyard invite worker",
        ) from None
    channel.send(Greeting(PROTOCOL, "worker", invitation.token))
