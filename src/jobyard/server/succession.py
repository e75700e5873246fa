"""Keeps a job queued that will serve next, for as long as the server is to run in a pool."""

import asyncio
import logging
import os
from contextlib import suppress

from jobyard.core.state import Yard
from jobyard.home.paths import Home
from jobyard.model.errors import Refused
from jobyard.model.pools import PoolTerms
from jobyard.server.posting import Posting

NO_POOL = "none"

log = logging.getLogger("jobyard.server")


class Succession:
    def __init__(self, home: Home, job: str) -> None:
        """`job` is the name of the one in which this server runs, if any."""
        self._home = home
        self._job = job
        self._changing = asyncio.Lock()
        self.posting = Posting.read(home)
        self.own_id: str | None = None
        self.successor_id: str | None = None

    @property
    def misplaced(self) -> bool:
        """This server is not where the home's belongs."""
        return not self.posting.includes(self._job) if self.posting else bool(self._job)

    async def arrange(self, pool: str, yard: Yard) -> None:
        async with self._changing:
            present, terms = self.posting, terms_of(pool, yard)
            if present and present.pool == terms:
                await self._keep_one_queued(present)
                return
            wanted = Posting(self._home, terms) if terms else None
            try:
                self._note(wanted)
                if wanted:
                    await self._keep_one_queued(wanted)
            except (Refused, OSError):
                self._note(present)
                raise
            await self._withdraw(present)

    async def end(self) -> None:
        """The posting stays, for the next start."""
        async with self._changing:
            await self._withdraw(self.posting)

    async def _keep_one_queued(self, posting: Posting) -> None:
        jobs = await posting.jobs()
        own = next((job.engine_id for job in jobs if job.name == self._job), "")
        await posting.cancel([job for job in jobs if job.state == "error"])
        fit = ("queued",) if own else ("queued", "running")  # beside this one, a running job is on its way out
        successor = next((job for job in jobs if job.state in fit and job.name != self._job), None)
        if successor is None:
            successor = await posting.submit(after=own)
            log.info("job %s in pool %s will serve next", successor.engine_id, posting.pool.name)
        self.own_id, self.successor_id = own or None, successor.engine_id

    async def _withdraw(self, posting: Posting | None) -> None:
        with suppress(Refused):
            if posting:
                await posting.cancel([job for job in await posting.jobs() if job.name != self._job])

    def _note(self, posting: Posting | None) -> None:
        if posting:
            posting.write()
        elif os.path.exists(self._home.posting):
            os.unlink(self._home.posting)
        self.posting = posting


def terms_of(pool: str, yard: Yard) -> PoolTerms | None:
    if pool == NO_POOL:
        return None
    pools = {name: each.stored.terms for name, each in yard.pools.items() if not each.stored.removed}
    if pool not in pools:
        raise Refused(f"--in-pool {pool}: there is no such pool.", f"There are: {', '.join(sorted(pools)) or 'none'}.")
    if not pools[pool].proves_death:
        raise Refused(
            f"--in-pool {pool}: that pool cannot prove that a server has ended, so two might open this home.",
            "Name a Slurm or Grid Engine pool.",
        )
    return pools[pool]
