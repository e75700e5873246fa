"""One connection to the server, from its greeting on."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import nullcontext
from typing import TYPE_CHECKING, Literal

from msgspec import Raw, ValidationError

import jobyard
from jobyard.model.codec import Text, decode, decode_any, encode
from jobyard.model.credentials import Credential
from jobyard.model.errors import Refused
from jobyard.model.sharing import OWNER
from jobyard.server.access import quotas, vetting
from jobyard.server.access.gate import HOME_CLIENTS, HOME_WORKERS
from jobyard.server.access.quotas import Tab
from jobyard.server.disk import DISK_ERRORS
from jobyard.server.visits import Visit, request_shape
from jobyard.server.workers.census import Sender
from jobyard.server.workers.connection import WorkerConnection
from jobyard.wire import requests
from jobyard.wire.channel import Channel
from jobyard.wire.frames import MAX_FIRST_FRAME, MAX_FRAME
from jobyard.wire.greeting import PROTOCOL, Greeted, Greeting, Refusal

if TYPE_CHECKING:
    from jobyard.server.server import Server

Way = Literal["socket", "tls", "tunnel"]
GREETING_SECONDS = 10
_MAY_GREET_AS = {
    "worker": ("worker",),
    "user": ("worker", "client"),
    "owner": ("worker", "client"),
    "peer": ("worker", "peer"),
}

log = logging.getLogger("jobyard.server")


class Connection:
    """Whoever reaches the Unix socket is the owner, and a tunnel leads to a worker of theirs. TLS needs a token."""

    def __init__(self, server: "Server", via: Way) -> None:
        self._server = server
        self.via = via
        self.channel = Channel(self._on_greeting, self._on_close, MAX_FIRST_FRAME)
        self._impatience = (
            asyncio.get_running_loop().call_later(GREETING_SECONDS, self.channel.abort) if via == "tls" else None
        )
        self._chores: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()
        self._worker: WorkerConnection | None = None
        self.visit = Visit(server, HOME_WORKERS, "", Tab())  # until it has greeted

    def _on_greeting(self, body: bytearray) -> None:
        greeting = decode(body, Greeting)
        try:
            self._admit(greeting, self._credential_for(greeting))
        except Refused as refusal:
            self.refuse(refusal.cause, refusal.cure)
            return
        if self._impatience:
            self._impatience.cancel()
        self.channel.frames.limit = MAX_FRAME
        match greeting.role:
            case "client":
                self.channel.on_frame = self._on_request
            case "worker":
                self._worker = WorkerConnection(self)
            case "peer":
                self._server.peers.take_call(self.visit.credential.name, self.channel)
        self.channel.send(Greeted(self._server.yard_id))

    def _credential_for(self, greeting: Greeting) -> Credential:
        implied = HOME_CLIENTS if self.via == "socket" else HOME_WORKERS
        credential = self._server.gate.credential_of(greeting.token) if self.via == "tls" else implied
        if credential is None or greeting.role not in _MAY_GREET_AS[credential.role]:
            raise Refused("This invitation is not valid here.", "Ask for a new one.")  # the same for every stranger
        return credential

    def _admit(self, greeting: Greeting, credential: Credential) -> None:
        if greeting.protocol != PROTOCOL:
            raise Refused(
                f"The server is Jobyard {jobyard.__version__} and speaks protocol {PROTOCOL}; "
                f"this {greeting.role} speaks {greeting.protocol}.",
                "Install one version everywhere, then: jobyard server restart",
            )
        tab = self._server.census.tabs[credential.user]
        if credential.user != OWNER:
            vetting.require(greeting.host or greeting.role != "client", "an empty host's name")
            (quotas.PEER_CONNECTIONS if credential.role == "peer" else quotas.CONNECTIONS).check(len(tab.channels) + 1)
            tab.channels.add(self.channel)
            self.channel.on_data = self._keep_to_quota
        if self.via == "tls":
            self._server.gate.admitted[self.channel] = credential
        self.visit = Visit(self._server, credential, greeting.host, tab)

    def _keep_to_quota(self) -> None:
        try:
            self.visit.tab.check_buffers()
        except Refused as refusal:
            self.refuse(refusal.cause, refusal.cure)

    def refuse(self, cause: str, cure: str) -> None:
        self.channel.send(Refusal(Text(cause), Text(cure)))
        self.channel.close()

    def _on_close(self) -> None:
        server = self._server
        for chore in self._chores:
            chore.cancel()
        server.gate.admitted.pop(self.channel, None)
        self.visit.tab.channels.discard(self.channel)
        self.visit.drop_upload()
        if self._worker:
            self._worker.on_close()

    def start(self, work: Coroutine[None, None, None], size: int) -> None:
        """`size` is that of the message which it answers."""

        def finish(chore: asyncio.Task[None]) -> None:
            self._chores.discard(chore)
            tab.unanswered -= size

        tab, chore = self.visit.tab, asyncio.create_task(work)
        tab.unanswered += size
        self._chores.add(chore)
        chore.add_done_callback(finish)
        if self.visit.user != OWNER and len(self._chores) > quotas.MOST_UNANSWERED:
            self.channel.abort()

    def _on_request(self, body: bytearray) -> None:
        try:
            answer = self._answer
            if self.visit.user != OWNER:
                vetting.vet_size(body)
                answer = self._answer_in_turn
            self.start(answer(decode_any(body, request_shape())), len(body))
        except Refused as refusal:
            self.refuse(refusal.cause, refusal.cure)
        except ValidationError as error:  # a dropped connection would be taken for a restart, and the request repeated
            self.refuse(f"A value in this request is not valid: {str(error)[:200]}.", "Check the arguments' types.")

    async def _answer_in_turn(self, request: requests.Request) -> None:
        """So that answers which are never read cannot pile up."""
        async with self._turn:
            await self.channel.has_room.wait()
            if not self.channel.closed:
                await self._answer(request)
                self._keep_to_quota()

    async def _answer(self, request: requests.Request) -> None:
        server, visit = self._server, self.visit
        sender = Sender(visit.user, visit.host)
        try:
            await server.ready.wait()
            with server.summoner.attending(sender, self.channel) if visit.host else nullcontext():
                answer = await visit.answer(request)
            self.channel.send(requests.Answer(Raw(encode(answer))))
        except Refused as refusal:
            self.refuse(refusal.cause, refusal.cure)
        except OverflowError:
            self.refuse("A number in this request is too large.", "Give a smaller one.")
        except Exception as error:
            log.exception("cannot answer %s", type(request).__name__)
            fault = "could not read its home" if isinstance(error, DISK_ERRORS) else "met a fault of its own"
            self.refuse(f"The server {fault}: {error!r}.", f"See {server.home.log}.")
