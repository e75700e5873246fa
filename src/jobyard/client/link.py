"""Carries requests to the server, through its absences and restarts."""

import os
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from jobyard.client import daemon
from jobyard.home.owner import owned_elsewhere, read_owner
from jobyard.home.paths import Home
from jobyard.model.codec import decode, decode_any
from jobyard.model.errors import Refused, Unreachable
from jobyard.wire.frames import READ_SIZE, Frames, FrameTooLarge, frame
from jobyard.wire.greeting import PROTOCOL, Greeted, Greeting, Refusal, connect_locally
from jobyard.wire.requests import Answer, Request

T = TypeVar("T")
TASKS_DEFER_SECONDS = 3


def new_id() -> str:
    """Begins with the time, so that the server's index of ids grows at one end."""
    return f"{time.time_ns():016x}{os.urandom(8).hex()}"


class Stopped(Unreachable):
    def __init__(self) -> None:
        super().__init__("The server was stopped.", "Unfinished jobs go on when it starts again: jobyard server start")


class _Connection:
    def __init__(self, path: str) -> None:
        self.socket = connect_locally(path)
        self._frames = Frames()
        try:
            self._exchange(Greeting(PROTOCOL, "client"), Greeted, timeout=daemon.PATIENCE)
        except BaseException:
            self.socket.close()
            raise

    def ask(self, request: Request, timeout: float | None) -> Answer:
        return self._exchange(request, Answer, timeout)

    def _exchange(self, message: object, shape: type[T], timeout: float | None) -> T:
        self.socket.settimeout(timeout)
        try:
            self.socket.sendall(frame(message), socket.MSG_NOSIGNAL)
        except (FrameTooLarge, OverflowError, UnicodeError) as error:
            raise Refused(f"The request cannot be sent: {error}.", "Ask for less, or in plainer text.") from None
        while (body := next(iter(self._frames), None)) is None:
            if not (data := self.socket.recv(READ_SIZE)):
                raise ConnectionResetError
            self._frames.feed(data)
        reply: T | Refusal = decode_any(body, shape | Refusal)
        if isinstance(reply, Refusal):
            raise Refused(reply.cause, reply.cure)
        return reply


class Link:
    """Each request in flight has a connection to itself, so threads and forked processes may share a link."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._idle: list[_Connection] = []
        self._pid = os.getpid()

    def ask(
        self,
        request: Request,
        shape: type[T],
        *,
        after: Sequence[Request] = (),
        timeout: float | None = None,
        start: bool = True,
    ) -> T:
        """Send `after`, then the request. Without `start`, a dead server is replaced, but a stopped one is not."""
        for _ in range(100):  # a request that kills every server must not do so for ever
            connection = self._connection(start)
            try:
                for earlier in after:
                    connection.ask(earlier, timeout)
                answer = connection.ask(request, timeout)
            except BaseException as error:
                connection.socket.close()
                if not isinstance(error, ConnectionError):
                    raise
            else:
                self._idle.append(connection)
                return decode(answer.body, shape)
        raise Unreachable("The server keeps ending before it answers.", f"See {self.home.log}.")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().socket.close()

    def _connection(self, start: bool) -> _Connection:
        if self._pid != os.getpid():  # after a fork, the parent's connections would bring each other's answers
            self.close()
            self._pid = os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            deadline, deferring = time.monotonic() + daemon.PATIENCE, time.monotonic() + TASKS_DEFER_SECONDS
        while time.monotonic() < deadline:
            owner = read_owner(self.home)
            if owner is None and not start:
                raise Stopped
            if owner and owner.process.gone() and "JOBYARD_WORKER" in os.environ and time.monotonic() < deferring:
                time.sleep(daemon.POLL)  # a server that a task starts ends with that task, so let others go first
            elif owner is None or owner.process.gone():
                daemon.start(self.home)
            elif not owner.process.alive():
                raise owned_elsewhere(self.home, owner)
            else:
                try:
                    return _Connection(owner.socket)
                except OSError:  # it is starting, ending or frozen
                    time.sleep(daemon.POLL)
        raise Unreachable("The server does not answer.", f"See {self.home.log}, or try: jobyard server restart")
