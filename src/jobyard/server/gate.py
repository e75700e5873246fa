"""Who may come in over TCP: the TLS listener, invitations and their credentials."""

import asyncio
import os
import re
import secrets
import socket
from collections.abc import Callable
from itertools import count
from pathlib import Path

from jobyard.core.events import Outcome
from jobyard.home.paths import Home, write_whole
from jobyard.model.changes import Withdrawn
from jobyard.model.credentials import Credential
from jobyard.model.errors import Refused
from jobyard.model.settings import NAME
from jobyard.server.pump import Pump
from jobyard.store.store import Store
from jobyard.wire import tls
from jobyard.wire.channel import Channel

OWN = "home"  # the credential of workers that find the server through a shared home
HANDSHAKE_SECONDS = 10


class Gate:
    def __init__(self, home: Home, pump: Pump, credentials: list[Credential]) -> None:
        self._home = home
        self._pump = pump
        self._credentials = {each.digest: each.name for each in credentials}
        self._listener: asyncio.Server | None = None
        self.address: tuple[str, int] | None = None
        self.admitted: dict[Channel, str] = {}
        self._inviting = asyncio.Lock()

    def name_of(self, token: str) -> str | None:
        return self._credentials.get(tls.digest(token))

    async def listen(self, address: tuple[str, int] | None, accept: Callable[[], Channel]) -> None:
        """Port 0 keeps the present port, or else takes any."""
        if address and self.address and address[0] == self.address[0] and address[1] in (0, self.address[1]):
            return
        previous = self.address
        self.close()
        if address is None:
            Path(self._home.invitation).unlink(missing_ok=True)
            return
        try:
            await self._bind(address, accept)
        except (OSError, UnicodeError) as error:
            if previous:
                await self._bind(previous, accept)
            raise Refused(
                f"The server cannot listen on {address[0]}:{address[1]}: {getattr(error, 'strerror', None) or error}.",
                "Give `jobyard server start` another --listen HOST:PORT, or --listen none.",
            ) from None

    async def keep_own_invitation(self) -> None:
        if self.address:
            path = self._home.invitation
            token = tls.Invitation.read(path).token if os.path.exists(path) else ""
            if self.name_of(token) != OWN:
                await self._pump.request(Outcome([Withdrawn(Credential(OWN, "worker"))]))
                self._forget(OWN)
                token = await self._issue(OWN)
            write_whole(path, self._invitation(OWN, token).encode())

    async def invite(self, name: str | None) -> str:
        if self.address is None:
            raise Refused(
                "The server takes no connections from other hosts, so an invitation would lead nowhere.",
                "Let it first: jobyard server start --listen 0.0.0.0:7341",
            )
        async with self._inviting:
            name = self._free_name(name)
            return self._invitation(name, await self._issue(name))

    async def revoke(self, name: str, command: str) -> int:
        def withdrawal(store: Store) -> Outcome:
            if name not in (names := [each.name for each in store.reader.credentials()]):
                raise Refused(
                    f"There is no invitation named `{name}`.", f"There are: {', '.join(sorted(names)) or 'none'}."
                )
            return Outcome([Withdrawn(Credential(name, "worker"))], answer=1)

        answer = await self._pump.request(withdrawal, command)
        self._forget(name)
        return answer

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = self.address = None

    async def _bind(self, address: tuple[str, int], accept: Callable[[], Channel]) -> None:
        if not os.path.exists(self._home.tls):
            write_whole(self._home.tls, tls.new_pem())
        host, port = address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        link = socket.create_server((host, port), family=family, backlog=1024)
        context = tls.server_context(self._home.tls)
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(
            accept, sock=link, ssl=context, ssl_handshake_timeout=HANDSHAKE_SECONDS, backlog=1024
        )
        self.address = host, link.getsockname()[1]

    def _free_name(self, wanted: str | None) -> str:
        taken = {OWN, *self._credentials.values()}
        name = str(wanted or next(name for number in count(1) if (name := f"worker-{number}") not in taken))
        if name in taken:
            raise Refused(
                f"An invitation cannot be named `{name}`: that name is taken.",
                f"Choose another, or first: jobyard revoke {name}",
            )
        if not re.fullmatch(NAME, name, re.ASCII):
            raise Refused(f"An invitation cannot be named `{name}`.", "Use letters, digits and dashes.")
        return name

    async def _issue(self, name: str) -> str:
        token = secrets.token_urlsafe(32)
        await self._pump.request(Outcome([Credential(name, "worker", digest=tls.digest(token))]))
        self._credentials[tls.digest(token)] = name
        return token

    def _forget(self, name: str) -> None:
        self._credentials = {digest: other for digest, other in self._credentials.items() if other != name}
        for channel in [channel for channel, other in self.admitted.items() if other == name]:
            channel.abort()

    def _invitation(self, name: str, token: str) -> str:
        assert self.address
        host, port = self.address
        reachable = socket.getfqdn() if host in ("", "0.0.0.0", "::") else host
        return tls.Invitation(name, reachable, port, token, tls.certificate_in(Path(self._home.tls).read_text())).text()
