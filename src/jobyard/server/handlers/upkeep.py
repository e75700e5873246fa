"""Copying the home and checking its store, while the work goes on."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from jobyard.home.paths import Home
from jobyard.model.errors import Refused
from jobyard.server.disk import DISK_ERRORS
from jobyard.server.visits import Visit, answers
from jobyard.store import backups
from jobyard.wire import upkeep

SLICE_BYTES = 8 << 20


@answers(upkeep.Backup)
async def backup(visit: Visit, request: upkeep.Backup) -> int:
    return await asyncio.shield(_back_up(visit, request.folder))


@answers(upkeep.CheckStore)
async def check_store(visit: Visit, _: upkeep.CheckStore) -> list[str]:
    return await asyncio.shield(_check(visit))


async def _back_up(visit: Visit, folder: str) -> int:
    """The folder appears only once it is whole. Returns its size."""
    home = visit.server.home
    if os.path.lexists(folder):
        raise Refused(f"{folder} exists already.", "Name a new folder.")
    if Path(folder).resolve().is_relative_to(Path(home.path).resolve()):
        raise Refused(f"{folder} is in the home that is to be copied.", "Name a folder elsewhere.")
    async with visit.server.disk.upkeep:
        draft, links = Home(f"{folder}.{os.urandom(4).hex()}.partial"), os.path.join(home.upkeep, "packs")
        try:
            os.mkdir(draft.path, 0o700)
            await _freeze(visit, draft.database, links)
            return await asyncio.to_thread(_complete, home, draft, links, folder)
        except DISK_ERRORS as error:
            cause = f"The home could not be copied to {folder}: {getattr(error, 'strerror', None) or error}."
            raise Refused(cause, "Name a folder whose parent exists and has room, on the server's host.") from None
        finally:
            await asyncio.to_thread(_remove, draft.path, home.upkeep)


def _complete(home: Home, draft: Home, links: str, folder: str) -> int:
    backups.set_apart(draft.database)
    if os.path.isdir(links):
        shutil.copytree(links, draft.packs, copy_function=_copy_in_slices)
    for source, target in ((home.settings, draft.settings), (home.tls, draft.tls)):
        if os.path.exists(source):
            shutil.copy(source, target)
    size = 0
    for parent, _, names in os.walk(draft.path):
        for path in [*(os.path.join(parent, name) for name in names), parent]:
            os.fsync(descriptor := os.open(path, os.O_RDONLY))
            size += os.fstat(descriptor).st_size
            os.close(descriptor)
    os.rename(draft.path, folder)
    return size


def _copy_in_slices(source: str, target: str) -> None:
    """Each slice is flushed, or the server's commits would wait behind gigabytes that the kernel writes at once."""
    with open(source, "rb") as original, open(target, "wb") as copy:
        shutil.copymode(source, target)
        while data := original.read(SLICE_BYTES):
            copy.write(data)
            copy.flush()
            os.fdatasync(copy.fileno())


async def _check(visit: Visit) -> list[str]:
    home, folders = visit.server.home, list[str]()
    async with visit.server.disk.upkeep:
        try:
            folders.append(tempfile.mkdtemp(prefix="jobyard-check-"))
            copy, links = os.path.join(folders[0], "copy"), os.path.join(home.upkeep, "packs")
            await _freeze(visit, copy, links)
            return await asyncio.to_thread(
                lambda: list(dict.fromkeys(backups.faults(copy, links)))[: backups.MOST_FAULTS]
            )
        except DISK_ERRORS as error:
            return [f"it could not be copied to {tempfile.gettempdir()} and read there: {error}"]
        finally:
            await asyncio.to_thread(_remove, home.upkeep, *folders)


async def _freeze(visit: Visit, copy: str, links: str) -> None:
    await asyncio.to_thread(_remove, links)
    await visit.server.disk(lambda store: store.freeze(copy, links))


def _remove(*folders: str) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
