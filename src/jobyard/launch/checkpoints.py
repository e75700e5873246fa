"""Carries a task's checkpoint folder from one attempt to the next, as a tar archive in its chunks."""

import hashlib
import io
import os
import tarfile
from collections.abc import Callable

from jobyard.launch.supervisor import Supervisor
from jobyard.launch.troubles import Trouble
from jobyard.model.codec import decode_any
from jobyard.model.errands import FetchCheckpoint
from jobyard.model.records import Chunk


class _Fetching(io.RawIOBase):
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._serial = -1
        self._rest = memoryview(b"")

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._rest:
            reply = self._supervisor.reply(self._supervisor.ask(FetchCheckpoint(self._serial)))
            if chunk := reply and decode_any(reply.answer, Chunk | None):
                self._serial, self._rest = chunk.serial, memoryview(chunk.data)
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class _Sending(io.RawIOBase):
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._send(bytes(data))
        return len(data)


def restore(folder: bytes, supervisor: Supervisor) -> None:
    try:
        with tarfile.open(fileobj=_Fetching(supervisor), mode="r|", bufsize=1 << 16) as archive:
            # It comes from another host. Filters came with Python 3.11.4, and Debian 12 has 3.11.2.
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)
            archive.extractall(os.fsdecode(folder))
    except (OSError, tarfile.TarError) as error:
        cause = supervisor.stop or ("host" if isinstance(error, OSError) else "start")
        raise Trouble(cause, f"cannot restore its checkpoint: {error}") from None


def save(folder: bytes, send: Callable[[bytes], None]) -> None:
    with tarfile.open(fileobj=_Sending(send), mode="w|", bufsize=1 << 16) as archive:
        archive.add(os.fsdecode(folder), arcname=".")


def fingerprint(folder: bytes) -> bytes:
    """Of names and content alone: a checkpoint that is merely written again is no progress."""
    digest = hashlib.sha256()
    for parent, folders, files in os.walk(folder):
        folders.sort()
        for path in sorted(os.path.join(parent, name) for name in files + folders):
            digest.update(path + b"\0")
            if os.path.islink(path):
                digest.update(os.readlink(path))
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()
