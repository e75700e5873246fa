"""The sandbox's end of staging: moves files to and from the submitter, a few blocks at a time."""

import hashlib
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

from jobyard.launch.files.checksums import Pulse, Tree
from jobyard.launch.files.input_store import InputStore
from jobyard.launch.supervisor import Supervisor
from jobyard.launch.troubles import CANNOT_START, Trouble, legible
from jobyard.model.codec import decode
from jobyard.model.errands import Read, Request, Seal, Write
from jobyard.model.files import BLOCK_BYTES, Entry, Listing
from jobyard.model.records import Cause

T = TypeVar("T")
IN_FLIGHT = 6


def ask_all(supervisor: Supervisor, requests: Iterable[Request], shape: type[T], cause: Cause) -> Iterator[T]:
    """The answers, in order. If one is an error, the attempt ends with this cause."""
    asked: deque[int] = deque()
    pending = iter(requests)
    while True:
        while len(asked) < IN_FLIGHT and (request := next(pending, None)):
            asked.append(supervisor.ask(request))
        if not asked:
            return
        reply = supervisor.reply(asked.popleft())
        if reply is None:
            raise Trouble(supervisor.stop or "lost", "", exit_code=None)
        if reply.error:
            raise Trouble(cause, f"cannot stage {reply.error}", exit_code=None if cause == "output" else CANNOT_START)
        yield decode(reply.answer, shape)


def stage_in(supervisor: Supervisor, store: InputStore, index: int, listing: Listing, top: bytes, pulse: Pulse) -> int:
    """Returns the bytes that crossed."""
    crossed = 0

    def fetch(entries: list[Entry], paths: list[bytes]) -> None:
        nonlocal crossed
        reads = (Read(index, entry.within, offset) for entry in entries for offset in _offsets(entry))
        blocks = ask_all(supervisor, reads, bytes, "start")
        for entry, path in zip(entries, paths, strict=True):
            digest = hashlib.sha256()
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                for _, block in zip(_offsets(entry), blocks, strict=False):
                    digest.update(block)
                    crossed += file.write(block)
            if digest.digest() != entry.sha256:
                raise Trouble(
                    "start", f"input {legible(_at(listing.record.path, entry))} changed while it was being sent"
                )

    def fetch_one(entry: Entry, path: bytes) -> None:
        fetch([entry], [path])

    files = [entry for entry in listing.entries if not stat.S_ISDIR(entry.mode)]
    for entry in listing.entries:
        if stat.S_ISDIR(entry.mode):
            os.makedirs(_at(top, entry), exist_ok=True)
        elif store.keeps(entry):
            store.supply(entry, _at(top, entry), partial(fetch_one, entry), pulse)
    direct = [entry for entry in files if not store.keeps(entry)]
    fetch(direct, [_at(top, entry) for entry in direct])
    return crossed


def set_modes(listing: Listing, top: bytes) -> None:
    for entry in listing.entries:
        os.chmod(_at(top, entry), entry.mode & 0o777 | (0o700 if stat.S_ISDIR(entry.mode) else 0))


def move(listing: Listing, draft: bytes, top: bytes) -> None:
    """Each file takes the place of its namesake in one step."""
    for entry in listing.entries:
        if stat.S_ISDIR(entry.mode):
            os.makedirs(_at(top, entry), exist_ok=True)
        else:
            os.replace(_at(draft, entry), _at(top, entry))


def stage_out(supervisor: Supervisor, index: int, top: bytes, tree: Tree) -> dict[bytes, bytes]:
    """Returns the checksums of what was sent, by its place within `top`."""
    sent = {}

    def writes() -> Iterator[Write]:
        for within, status in tree:
            if stat.S_ISREG(status.st_mode) and status.st_size:
                digest = hashlib.sha256()
                with open(os.path.join(top, within) if within else top, "rb", buffering=0) as file:
                    for offset in range(0, status.st_size, BLOCK_BYTES):
                        digest.update(block := file.read(BLOCK_BYTES))
                        yield Write(index, within, offset, block)
                sent[within] = digest.digest()

    deque(ask_all(supervisor, writes(), type(None), "output"), maxlen=0)
    return sent


def seal(supervisor: Supervisor, listings: dict[int, Listing]) -> None:
    next(ask_all(supervisor, [Seal(listings)], type(None), "output"))


def _offsets(entry: Entry) -> range:
    return range(0, entry.size, BLOCK_BYTES)


def _at(top: bytes, entry: Entry) -> bytes:
    return os.path.join(top, entry.within) if entry.within else top
