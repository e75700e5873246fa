"""Standard output and error: exact bytes, unbuffered, whatever has become of the reader."""

import os
import select
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TypeVar

from jobyard.model.errors import JobyardError
from jobyard.model.text import printable

T = TypeVar("T")

STDIN, STDOUT, STDERR = range(3)
_LINES_PER_WRITE = 500
_READER_CHECK_SECONDS = 0.25


class ReaderGone(Exception):
    """The other end of the pipe was closed. No BrokenPipeError, which could be taken for the server's."""


def fill_closed() -> None:
    """Put /dev/null in place of closed standard streams, or the first socket opened would become one."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(fd, True)
    os.close(fd)


def write(data: bytes, fd: int = STDOUT) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:  # another program left it non-blocking
            select.select([], [fd], [])
        except BrokenPipeError:
            raise ReaderGone from None
        except OSError as error:
            cure = "Send it elsewhere, or make room. Jobs go on, and their output is kept: jobyard status"
            raise JobyardError(f"The output cannot be written: {error.strerror}.", cure) from None


def show(lines: Iterable[str]) -> None:
    """Lines for stdout. Users' text in them must already be `printable`."""
    for batch in batches(lines):
        write(encode("\n".join(batch) + "\n"))


def say(*lines: str) -> None:
    """A message for stderr. If that fails, there is nowhere left to complain."""
    with suppress(ReaderGone, JobyardError):
        write(encode("".join(f"{printable(line)}\n" for line in lines)), STDERR)


def encode(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:  # a locale that is not UTF-8
        return text.encode("ascii", "backslashreplace")


def batches(entries: Iterable[T]) -> Iterator[list[T]]:
    """Enough at a time to make writing cheap, and few enough to keep memory small."""
    rest = iter(entries)
    while batch := list(islice(rest, _LINES_PER_WRITE)):
        yield batch


@contextmanager
def watching_reader() -> Iterator[None]:
    """Raise ReaderGone soon after the reader of stdout has left, even if nothing more is written."""
    poller = select.poll()
    poller.register(STDOUT, 0)

    def check(*_: object) -> None:
        # A closed terminal reports a hang-up too; a pipe without a reader does not.
        if poller.poll(0) == [(STDOUT, select.POLLERR)]:
            raise ReaderGone

    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, _READER_CHECK_SECONDS, _READER_CHECK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
