"""One connection to the server, from its greeting on."""

import asyncio
import logging
import os
from collections.abc import Coroutine
from typing import TYPE_CHECKING

from msgspec import Raw

import jobyard
from jobyard.core.events import Arrived, Disconnected, Heard, Outcome
from jobyard.model.changes import UploadAbandoned
from jobyard.model.codec import Text, decode, decode_any, encode
from jobyard.model.errands import Ask, Reply
from jobyard.model.errors import Refused
from jobyard.model.orders import Delivery, Hello, Report, WorkerMessage
from jobyard.server.desk import Visit, request_shape
from jobyard.server.disk import DISK_ERRORS, RESERVE_BYTES
from jobyard.server.pump import RETRY_SECONDS
from jobyard.wire import requests
from jobyard.wire.channel import Channel
from jobyard.wire.frames import MAX_FIRST_FRAME, MAX_FRAME
from jobyard.wire.greeting import PROTOCOL, Greeted, Greeting, Refusal

if TYPE_CHECKING:
    from jobyard.server.service import Server

GREETING_SECONDS = 10

log = logging.getLogger("jobyard.server")


class Caller:
    """Whoever can reach the Unix socket is the owner. Over TLS there are only workers, each with a credential."""

    def __init__(self, server: "Server", over_tls: bool) -> None:
        self._server = server
        self._over_tls = over_tls
        self.channel = Channel(self._on_greeting, self._on_close, MAX_FIRST_FRAME)
        self._impatience = (
            asyncio.get_running_loop().call_later(GREETING_SECONDS, self.channel.abort) if over_tls else None
        )
        self._chores: set[asyncio.Task[None]] = set()
        self._credential = ""
        self._worker = ""
        self._visit = Visit(server)

    def _on_greeting(self, body: bytearray) -> None:
        greeting, gate = decode(body, Greeting), self._server.gate
        if self._over_tls:
            name = gate.name_of(greeting.token)
            if name is None or greeting.role != "worker":  # the same words for every stranger
                self._refuse("This invitation is not valid here.", "Ask for a new one.")
                return
            self._credential = gate.admitted[self.channel] = name
        if greeting.protocol != PROTOCOL:
            self._refuse(
                f"The server is Jobyard {jobyard.__version__} and speaks protocol {PROTOCOL}; "
                f"this {greeting.role} speaks {greeting.protocol}.",
                "Install one version everywhere, then: jobyard server restart",
            )
            return
        if self._impatience:
            self._impatience.cancel()
        self.channel.frames.limit = MAX_FRAME
        self.channel.on_frame = self._on_request if greeting.role == "client" else self._on_hello
        self.channel.send(Greeted(self._server.yard_id))

    def _refuse(self, cause: str, cure: str) -> None:
        self.channel.send(Refusal(Text(cause), Text(cure)))
        self.channel.close()

    def _on_close(self) -> None:
        server = self._server
        for chore in self._chores:
            chore.cancel()
        server.gate.admitted.pop(self.channel, None)
        if self._visit.upload:
            server.pump.post(Outcome([UploadAbandoned(self._visit.upload)]))
        if self._worker:
            server.pump.post(Disconnected(self._worker), self.channel)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)

    # A client.

    def _on_request(self, body: bytearray) -> None:
        self._start(self._answer(decode_any(body, request_shape())))

    async def _answer(self, request: requests.Request) -> None:
        if isinstance(request, requests.Upload):
            self._visit.upload = self._visit.upload or os.urandom(8).hex()
        try:
            await self._server.ready.wait()
            answer = await self._visit.answer(request)
            self.channel.send(requests.Answer(Raw(encode(answer))))
        except Refused as refusal:
            self._refuse(refusal.cause, refusal.cure)
        except Exception as error:
            log.exception("cannot answer %s", type(request).__name__)
            fault = "could not read its home" if isinstance(error, DISK_ERRORS) else "met a fault of its own"
            self._refuse(f"The server {fault}: {error!r}.", f"See {self._server.home.log}.")
        else:
            if isinstance(request, requests.Submit) and self._visit.upload:  # a repeat has no use for the rows
                self._server.pump.post(Outcome([UploadAbandoned(self._visit.upload)]))
                self._visit.upload = ""

    # A worker.

    def _on_hello(self, body: bytearray) -> None:
        self.channel.on_frame = lambda _: self.channel.abort()
        self._start(self._arrive(decode(body, Hello)))

    async def _arrive(self, hello: Hello) -> None:
        pump = self._server.pump
        if not (hello.worker.isascii() and hello.worker.isalnum()) or (self._over_tls and hello.kind != "joined"):
            self._refuse("This is no hello that a worker would send.", "Install one version of Jobyard everywhere.")
            return
        await asyncio.sleep(max(0, pump.failed_at + RETRY_SECONDS - pump.now()))  # let others use a failing disk too
        await self._server.crew.bury_namesakes(hello.host)
        self._worker, self.channel.on_frame = hello.worker, self._on_message
        watched = hello.process.alive() and hello.machine.uid == os.getuid()
        pump.post(Arrived(hello, self._credential, watched), self.channel)

    def _on_message(self, body: bytearray) -> None:
        message = decode_any(body, WorkerMessage)
        if isinstance(message, Ask):
            self._start(self._server.relay.ask(message, self.channel))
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
