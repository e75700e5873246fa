"""One connection to the server, from its greeting on."""

import asyncio
import logging
import os
from collections.abc import Coroutine
from contextlib import nullcontext
from typing import TYPE_CHECKING, Literal

from msgspec import Raw
from msgspec.structs import replace

import jobyard
from jobyard.core.events import Arrived, Disconnected, Heard
from jobyard.model.codec import Text, decode, decode_any, encode
from jobyard.model.credentials import Credential
from jobyard.model.errands import Ask, Reply
from jobyard.model.errors import Refused
from jobyard.model.orders import Delivery, Hello, Report, WorkerMessage
from jobyard.model.sharing import OWNER
from jobyard.server import quotas, vetting
from jobyard.server.census import Sender
from jobyard.server.desk import Visit, request_shape
from jobyard.server.disk import DISK_ERRORS, RESERVE_BYTES
from jobyard.server.gate import HOME_CLIENTS, HOME_WORKERS, RESERVED
from jobyard.server.pump import RETRY_SECONDS
from jobyard.server.quotas import Tab
from jobyard.wire import requests
from jobyard.wire.channel import Channel
from jobyard.wire.frames import MAX_FIRST_FRAME, MAX_FRAME
from jobyard.wire.greeting import PROTOCOL, Greeted, Greeting, Refusal

if TYPE_CHECKING:
    from jobyard.server.service import Server

Way = Literal["socket", "tls", "tunnel"]
GREETING_SECONDS = 10

log = logging.getLogger("jobyard.server")


class Caller:
    """Whoever reaches the Unix socket is the owner, and a tunnel leads to a worker of theirs. TLS needs a token."""

    def __init__(self, server: "Server", via: Way) -> None:
        self._server = server
        self._via = via
        self.channel = Channel(self._on_greeting, self._on_close, MAX_FIRST_FRAME)
        self._impatience = (
            asyncio.get_running_loop().call_later(GREETING_SECONDS, self.channel.abort) if via == "tls" else None
        )
        self._chores: set[asyncio.Task[None]] = set()
        self._worker = ""
        self._visit = Visit(server, HOME_WORKERS, "", Tab())  # until it has greeted

    def _on_greeting(self, body: bytearray) -> None:
        greeting = decode(body, Greeting)
        try:
            self._admit(greeting, self._credential_for(greeting))
        except Refused as refusal:
            self._refuse(refusal.cause, refusal.cure)
            return
        if self._impatience:
            self._impatience.cancel()
        self.channel.frames.limit = MAX_FRAME
        self.channel.on_frame = self._on_request if greeting.role == "client" else self._on_hello
        self.channel.send(Greeted(self._server.yard_id))

    def _credential_for(self, greeting: Greeting) -> Credential:
        implied = HOME_CLIENTS if self._via == "socket" else HOME_WORKERS
        credential = self._server.gate.credential_of(greeting.token) if self._via == "tls" else implied
        if credential is None or (credential.role == "worker" and greeting.role != "worker"):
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
            vetting.require(greeting.host or greeting.role == "worker", "an empty host's name")
            quotas.CONNECTIONS.check(len(tab.channels) + 1)
            tab.channels.add(self.channel)
            self.channel.on_data = self._keep_to_quota
        if self._via == "tls":
            self._server.gate.admitted[self.channel] = credential
        self._visit = Visit(self._server, credential, greeting.host, tab)

    def _keep_to_quota(self) -> None:
        try:
            self._visit.tab.check_buffers()
        except Refused as refusal:
            self._refuse(refusal.cause, refusal.cure)

    def _refuse(self, cause: str, cure: str) -> None:
        self.channel.send(Refusal(Text(cause), Text(cure)))
        self.channel.close()

    def _on_close(self) -> None:
        server = self._server
        for chore in self._chores:
            chore.cancel()
        server.gate.admitted.pop(self.channel, None)
        self._visit.tab.channels.discard(self.channel)
        self._visit.drop_upload()
        if self._worker:
            server.pump.post(Disconnected(self._worker), self.channel)

    def _start(self, work: Coroutine[None, None, None], size: int) -> None:
        """`size` is that of the message which it answers."""

        def finish(chore: asyncio.Task[None]) -> None:
            self._chores.discard(chore)
            tab.unanswered -= size

        tab, chore = self._visit.tab, asyncio.create_task(work)
        tab.unanswered += size
        self._chores.add(chore)
        chore.add_done_callback(finish)
        if self._visit.user != OWNER and len(self._chores) > quotas.MOST_UNANSWERED:
            self.channel.abort()

    # A client.

    def _on_request(self, body: bytearray) -> None:
        self._start(self._answer(decode_any(body, request_shape())), len(body))

    async def _answer(self, request: requests.Request) -> None:
        server, visit = self._server, self._visit
        sender = Sender(visit.user, visit.host)
        try:
            await server.ready.wait()
            with server.summoner.attending(sender, self.channel) if visit.host else nullcontext():
                answer = await visit.answer(request)
            self.channel.send(requests.Answer(Raw(encode(answer))))
        except Refused as refusal:
            self._refuse(refusal.cause, refusal.cure)
        except Exception as error:
            log.exception("cannot answer %s", type(request).__name__)
            fault = "could not read its home" if isinstance(error, DISK_ERRORS) else "met a fault of its own"
            self._refuse(f"The server {fault}: {error!r}.", f"See {server.home.log}.")

    # A worker.

    def _on_hello(self, body: bytearray) -> None:
        self.channel.on_frame = lambda _: self.channel.abort()
        self._start(self._arrive(decode(body, Hello)), len(body))

    async def _arrive(self, hello: Hello) -> None:
        pump = self._server.pump
        try:
            arrival = self._arrival(hello)
        except Refused as refusal:
            self._refuse(refusal.cause, refusal.cure)
            return
        await asyncio.sleep(max(0, pump.failed_at + RETRY_SECONDS - pump.now()))  # let others use a failing disk too
        if hello.swept:
            await self._server.salvage.collect()
        await self._server.crew.bury_namesakes(hello.host)
        self._worker, self.channel.on_frame = hello.worker, self._on_message
        pump.post(arrival, self.channel)

    def _arrival(self, hello: Hello) -> Arrived:
        """What a worker says of itself counts only as far as its credential goes."""
        visit, credential = self._visit, self._visit.credential
        by_home = credential.name in RESERVED
        origin = visit.host if hello.kind == "courier" else ""
        may_be = {
            "joined": visit.user == OWNER or not hello.requisition,
            "local": by_home and self._via != "tunnel",
            "courier": (by_home and self._via != "tunnel") or (credential.role == "user" and bool(origin)),
        }
        if not (hello.worker.isascii() and hello.worker.isalnum() and may_be[hello.kind]):
            raise Refused("This is no hello that a worker would send.", "Install one version of Jobyard everywhere.")
        if visit.user != OWNER:
            vetting.vet_hello(hello)
            quotas.check_newcomer(visit.yard, visit.user, hello.worker, hello.host)
            hello = replace(hello, trust=frozenset(), switches=False)
        # One that the server watches, it also cleans up after. One of the home's then holds no lease.
        may_watch = (self._via == "socket" and not self._server.may_move) if by_home else visit.user == OWNER
        watched = may_watch and hello.process.alive() and hello.machine.uid == os.getuid()
        return Arrived(hello, "" if by_home else credential.name, watched, visit.user, origin)

    def _on_message(self, body: bytearray) -> None:
        message = decode_any(body, WorkerMessage)
        if isinstance(message, Ask):
            self._start(self._server.relay.ask(message, self.channel), len(body))
        elif isinstance(message, Reply):
            self._server.relay.reply(message, self.channel)
        elif not isinstance(message, Hello):
            if isinstance(message, Delivery) and message.report.chunks:
                self._shed_cancelled_output(message.report)
            self._server.pump.post(Heard(self._worker, message), self.channel)

    def _shed_cancelled_output(self, report: Report) -> None:
        """Reports come in order, so output that does not fit holds up all that follows. Cancelling is the way out."""
        batch = self._server.pump.core.yard.batches.get(report.batch)
        if batch and not self._server.disk.has_room_for_output(RESERVE_BYTES):
            for standing in batch.piles:
                if standing.intent and standing.intent.then == "cancelled":
                    cancelled = batch.slot.step.piles[standing]
                    report.chunks = [chunk for chunk in report.chunks if chunk.position not in cancelled]
