"""A frame is a message's length in four bytes, then the message."""

from collections.abc import Iterator

from jobyard.model.codec import encode

MAX_FRAME = 64 << 20
MAX_FIRST_FRAME = 4 << 10  # what a stranger can make the server hold
READ_SIZE = 1 << 18

# Once glibc has freed a block this large, it reuses the memory of smaller ones, and need not fault it in each time.
bytes(8 << 20)


class FrameTooLarge(ValueError):
    pass


def frame(message: object) -> bytes:
    body = encode(message)
    if len(body) > MAX_FRAME:
        raise FrameTooLarge(f"a message of {len(body):,} bytes is over the limit of {MAX_FRAME:,}")
    return len(body).to_bytes(4) + body


class Frames:
    """Cuts a stream of bytes into messages."""

    def __init__(self, limit: int = MAX_FRAME) -> None:
        self.limit = limit
        self._buffer = bytearray()

    @property
    def buffered(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def __iter__(self) -> Iterator[bytearray]:
        while len(self._buffer) >= 4:
            size = int.from_bytes(self._buffer[:4])
            if size > self.limit:
                raise FrameTooLarge(f"a frame of {size:,} bytes is over the limit of {self.limit:,}")
            if len(self._buffer) < 4 + size:
                return
            body = self._buffer[4 : 4 + size]
            del self._buffer[: 4 + size]
            yield body
