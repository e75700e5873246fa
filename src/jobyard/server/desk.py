"""Answers clients' requests. Each module of `desks/` has the handlers of one topic."""

import asyncio
import pkgutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from importlib import import_module
from operator import or_
from typing import TYPE_CHECKING, Any, TypeVar

from jobyard.core.state import Yard
from jobyard.model.errors import Refused
from jobyard.model.sharing import OWNER
from jobyard.server import desks
from jobyard.server.addresses import Target, resolve
from jobyard.store.store import Store
from jobyard.wire.requests import Request

if TYPE_CHECKING:
    from jobyard.server.service import Server

T = TypeVar("T")
R = TypeVar("R", bound=Request)
Handler = Callable[["Visit", R], Awaitable[object]]

_handlers: dict[type, tuple[Handler[Any], bool]] = {}


@dataclass(eq=False)
class Visit:
    """One client's connection."""

    server: "Server"
    user: str = OWNER
    upload: str = ""

    @property
    def yard(self) -> Yard:
        """Only for looking at, on the event loop."""
        return self.server.pump.core.yard

    def may_see(self, user: str) -> bool:
        return self.user in (OWNER, user)

    def resolve(self, store: Store, address: str) -> Target:
        """On the store's thread. The only way from an address to a job, as it refuses those of other users."""
        return resolve(store, address)

    async def read(self, address: str, query: Callable[[Store, Target], T]) -> T:
        return await self.server.disk(lambda store: query(store, self.resolve(store, address)))

    async def answer(self, request: Request) -> object:
        handler, for_users = _handlers[type(request)]
        if self.user != OWNER and not for_users:
            raise Refused("Only the server's owner may do that.", "Ask them to.")
        return await handler(self, request)


def answers(kind: type[R], *, for_users: bool = False) -> Callable[[Handler[R]], Handler[R]]:
    """Registers a handler. One that is `for_users` must show and change only what is the visitor's."""

    def register(handler: Handler[R]) -> Handler[R]:
        _handlers[kind] = handler, for_users
        return handler

    return register


@cache
def request_shape() -> object:
    """The union of all that is answered."""
    for module in pkgutil.iter_modules(desks.__path__):
        import_module(f"{desks.__name__}.{module.name}")
    return reduce(or_, _handlers)


async def set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def job_in(address: str) -> int:
    """Clients give `last` only to learn which job it is."""
    id = address.partition(".")[0]
    return int(id) if id.isdecimal() else 0
