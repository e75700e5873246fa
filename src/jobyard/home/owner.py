"""The owner file names the one server of a home. It uses no lock, since locks may not hold on NFS or Lustre.

A server that is stopped removes the file. One that dies or restarts leaves it, for the next to replace.
"""

import os
from contextlib import suppress

import msgspec

from jobyard.home.paths import Home, unusable, write_whole
from jobyard.model.errors import Refused
from jobyard.model.process import ProcessId


class Owner(msgspec.Struct, frozen=True):
    process: ProcessId
    socket: str


def read_owner(home: Home) -> Owner | None:
    try:
        return _read(home.owner)
    except OSError as error:
        raise unusable(home.path, error) from None


def claim(home: Home, me: Owner, take_over: bool = False) -> Owner:
    """Become the owner, unless another may be alive. Returns whichever is the owner."""
    draft = f"{home.owner}.{_mark(me)}.new"
    write_whole(draft, msgspec.json.encode(me))
    try:
        return _take(home.owner, draft, take_over) or me
    finally:
        os.unlink(draft)


def release(home: Home, me: Owner) -> None:
    if _read(home.owner) == me:
        os.unlink(home.owner)


def owned_elsewhere(home: Home, owner: Owner) -> Refused:
    return Refused(
        f"The server of {home.path} was started on {owner.process.host}, and may still be running there.",
        "Run Jobyard on that host. If you are sure that server is gone: jobyard server start --take-over",
    )


def _take(path: str, draft: str, take_over: bool) -> Owner | None:
    """Put `draft` at `path`, or return the holder that stands in the way."""
    while True:
        with suppress(FileExistsError):
            os.link(draft, path)
            return None
        holder = _read(path)
        if holder is None:
            continue
        if holder.process.alive() or not (holder.process.gone() or take_over):
            return holder
        # Only one process may replace a dead holder, and the right to do so is taken in the same way.
        right = f"{path}.{_mark(holder)}"
        if rival := _take(right, draft, take_over):
            return rival
        if _read(path) == holder:
            os.replace(right, path)
            return None
        os.unlink(right)


def _mark(owner: Owner) -> str:
    return f"{owner.process.boot[:8]}-{owner.process.pid}-{owner.process.started}"


def _read(path: str) -> Owner | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=Owner)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        raise Refused(f"{path} is damaged.", "Make sure that no Jobyard server is running, then delete it.") from None
