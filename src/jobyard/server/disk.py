"""The store, on a thread of its own so that a slow disk never holds up the event loop; and room kept for a full one."""

import asyncio
import errno
import os
import shutil
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from jobyard.home.paths import Home
from jobyard.model.errors import Refused
from jobyard.store.store import Store

T = TypeVar("T")
DISK_ERRORS = (sqlite3.DatabaseError, OSError)
RESERVE_BYTES = 8 << 20


class Disk:
    """When a commit fails, the reserve is given up. That room is for finishing, cancelling and forgetting work."""

    def __init__(self, home: Home) -> None:
        self._home = home
        try:
            self.store = Store(home.database, home.packs)
        except DISK_ERRORS as error:
            cure = "Free some space there." if "full" in str(error) or "I/O" in str(error) else "Mend or restore it."
            raise Refused(f"{home.database} cannot be opened: {error}.", cure) from None
        self._thread = ThreadPoolExecutor(1)
        self._short_of_room = self._keep_reserve() in (errno.ENOSPC, errno.EDQUOT)

    async def __call__(self, work: Callable[[Store], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self.store)

    def give_up_reserve(self) -> None:
        self._short_of_room = True
        with suppress(OSError):
            os.unlink(self._home.reserve)

    def require_room(self) -> None:
        """For new work."""
        if self._short_of_room and (code := self._keep_reserve()):
            raise self.refusal(os.strerror(code))
        self._short_of_room = False

    def refusal(self, reason: object) -> Refused:
        return Refused(
            f"Jobyard cannot write to {self._home.path} ({reason}), so nothing was done. The disk may be full.",
            "Free some space there, for instance with `jobyard forget --older-than 7d`, and try again.",
        )

    async def close(self) -> None:
        await self(Store.close)

    def _keep_reserve(self) -> int | None:
        """Returns the error's number, if there is one."""
        usage = shutil.disk_usage(self._home.path)
        size = min(RESERVE_BYTES, usage.total // 16)
        if os.path.exists(self._home.reserve) or not size:
            return None
        if usage.free < 2 * size:
            return errno.ENOSPC
        try:
            with open(self._home.reserve, "wb") as file:
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            with suppress(OSError):
                os.unlink(self._home.reserve)
            return error.errno
        return None
