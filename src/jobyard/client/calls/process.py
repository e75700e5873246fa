"""The resident process: initialises, and then makes one call after another. `model/calls.py` has its protocol."""

import os
import pickle
import select
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from time import perf_counter, process_time, sleep, time
from typing import Any

from jobyard.client.calls import pickling
from jobyard.client.calls.pickling import Parts, Picklers
from jobyard.model import calls
from jobyard.model.calls import ANSWERS, BLOCK_BYTES, GO, HEADER, INLINE_BYTES, KEY_BYTES, PERMITS, SIZE
from jobyard.model.codec import decode
from jobyard.model.items import Row

FUNCTIONS_KEPT = 64
DRAIN_SECONDS = 0.00002


class Resident:
    def __init__(self) -> None:
        for descriptor in range(calls.ORDERS, calls.OWN_STDERR + 1):
            os.set_inheritable(descriptor, False)
        self._pid = os.getpid()
        self._orders = open(calls.ORDERS, "rb")  # noqa: SIM115
        self._printed = select.poll()
        for descriptor in (calls.OWN_STDOUT, calls.OWN_STDERR):
            self._printed.register(descriptor, select.POLLIN)
        self._streams = sys.stdout, sys.stderr
        self._picklers = Picklers(self._key_of)
        self._keys: dict[int, bytes] = {}  # of the classes that have come as blobs, by their ids
        self._inline = b""  # the function that came with the present call
        self._function = lru_cache(FUNCTIONS_KEPT)(self._load)
        pickling.fetch = self._fetch

    def serve(self) -> None:
        try:
            pickling.initialize(self._fetch(calls.INITIALIZER))
        except Exception as error:
            sys.exit(_traceback(error).rstrip())
        self._await_drain()
        _send(calls.READY)
        while (window := self._receive()) is not None:
            self._make(decode(window, list[Row]))

    def _make(self, rows: list[Row]) -> None:
        last_cell, function, parts_of, later = b"", _nothing, self._picklers.parts, False
        for _, cell, pickled in rows:
            if later and os.read(PERMITS, 1) != GO:
                return
            later, started, began, cpu = True, time(), perf_counter(), process_time()
            try:
                if cell != last_cell:
                    self._inline = cell[KEY_BYTES:]
                    function, last_cell = self._function(cell[:KEY_BYTES]), cell
                arguments = pickle.loads(pickled if pickled[0] == pickle.PROTO[0] else self._fetch(pickled))
                value = function(*arguments) if type(arguments) is tuple else function(*arguments[0], **arguments[1])
                kind, parts = calls.RETURNED, parts_of(value)
            except BaseException as error:
                if os.getpid() != self._pid:  # the call has forked, and this is its child ending
                    raise
                kind, parts = calls.RAISED, self._failure(error)
            arguments = value = None
            wall, cpu = perf_counter() - began, process_time() - cpu
            self._await_drain()
            answer = parts[0] if len(parts) == 1 and len(parts[0]) <= INLINE_BYTES else _send_in_pieces(parts)
            _write(HEADER.pack(kind, len(answer), started, wall, cpu) + answer)

    def _load(self, key: bytes) -> Callable[..., Any]:
        function: Callable[..., Any] = pickle.loads(self._inline or self._fetch(key))[1]
        return function

    def _failure(self, error: BaseException) -> Parts:
        """The exception is pickled apart, so that its traceback arrives even if it does not."""
        text, pickled = _traceback(error), b""
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
        with suppress(Exception):
            pickled = b"".join(self._picklers.parts(error))
        return self._picklers.parts((text, pickled))

    def _await_drain(self) -> None:
        """What a call has printed is taken for its own only if the launcher gets it before the answer."""
        try:
            for stream in self._streams:
                stream.flush()
        except ValueError:  # a call has closed it
            pass
        while self._printed.poll(0):
            sleep(DRAIN_SECONDS)

    def _key_of(self, kind: type) -> bytes | None:
        if len(self._keys) < len(pickling.definitions):
            self._keys = {id(each): key for key, each in pickling.definitions.items()}
        return self._keys.get(id(kind))

    def _fetch(self, key: bytes) -> bytes:
        _send(calls.WANTED, key)
        if (blob := self._receive()) is None:
            os._exit(1)
        return blob

    def _receive(self) -> bytes | None:
        """None once the launcher has no more use for this process."""
        size = self._orders.read(SIZE.size)
        return self._orders.read(*SIZE.unpack(size)) if size else None


def _nothing(*arguments: Any, **named: Any) -> Any:
    pass


def _traceback(error: BaseException) -> str:
    """From the first frame that is not Jobyard's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename in (__file__, pickling.__file__):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _send_in_pieces(parts: Parts) -> bytes:
    for part in [memoryview(each) for each in parts]:
        for offset in range(0, len(part), BLOCK_BYTES):
            _send(calls.PIECE, part[offset : offset + BLOCK_BYTES])
    return b""


def _send(kind: int, data: bytes | memoryview = b"") -> None:
    _write(HEADER.pack(kind, len(data), 0, 0, 0) + data)


def _write(data: bytes) -> None:
    while (written := os.write(ANSWERS, data)) < len(data):  # a signal may cut it short
        data = data[written:]


if __name__ == "__main__":
    Resident().serve()
