"""A connection that carries messages, for the programs that run an event loop."""

import asyncio
import socket
from collections.abc import Callable
from typing import cast

import msgspec

from jobyard.wire.frames import MAX_FRAME, Frames, FrameTooLarge, frame
from jobyard.wire.greeting import tune_tcp


class _NoTransport(asyncio.Transport):
    """Before a connection, and after it."""

    def _nothing(self) -> None:
        pass

    close = abort = write_eof = pause_reading = resume_reading = _nothing

    def is_closing(self) -> bool:
        return True

    def get_write_buffer_size(self) -> int:
        return 0


class Channel(asyncio.Protocol):
    """Hands each frame to `on_frame`. A frame that is too large, or that cannot be decoded, ends the connection."""

    def __init__(
        self, on_frame: Callable[[bytearray], None], on_close: Callable[[], None], limit: int = MAX_FRAME
    ) -> None:
        self.on_frame = on_frame
        self.on_close = on_close
        self.on_data: Callable[[], None] = lambda: None
        self.censor: Callable[[object], object] | None = None  # of all that `send` is given
        self.frames = Frames(limit)
        self.closed = False
        self.transport: asyncio.Transport = _NoTransport()
        self.has_room = asyncio.Event()  # cleared while the other end is behind with reading
        self.has_room.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        link = transport.get_extra_info("socket")
        if link.family != socket.AF_UNIX:
            tune_tcp(link)

    @property
    def buffered(self) -> int:
        """Bytes that are on their way in or out."""
        return self.frames.buffered + self.transport.get_write_buffer_size()

    def pause_writing(self) -> None:
        self.has_room.clear()

    def resume_writing(self) -> None:
        self.has_room.set()

    def data_received(self, data: bytes) -> None:
        self.frames.feed(data)
        self.on_data()
        try:
            for body in self.frames:
                if self.closed:
                    return
                self.on_frame(body)
        except (FrameTooLarge, msgspec.DecodeError, UnicodeError, RecursionError):
            self.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self.transport, self.frames = _NoTransport(), Frames()  # or their buffers would last until a full collection
        self.on_close()

    def send(self, message: object) -> None:
        self.write(frame(self.censor(message) if self.censor else message))

    def write(self, framed: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(framed)

    def close(self) -> None:
        """What has been sent is still delivered."""
        if not self.closed:  # a TLS transport that is closed twice can no longer be aborted
            self.closed = True
            self.transport.close()

    def abort(self) -> None:
        self.closed = True
        self.transport.abort()
