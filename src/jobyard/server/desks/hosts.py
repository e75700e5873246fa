"""Hosts, invitations and the server itself. What takes several steps is shielded from its client's going away."""

import asyncio

from jobyard.core import events, explain
from jobyard.model.views import HostInfo, ServerInfo
from jobyard.server.desk import Visit, answers
from jobyard.wire import requests


@answers(requests.Hosts, for_users=True)
async def hosts(visit: Visit, _: requests.Hosts) -> list[HostInfo]:
    return [explain.host_info(visit.yard, host) for _, host in sorted(visit.yard.hosts.items())]


@answers(requests.SteerHost)
async def steer_host(visit: Visit, request: requests.SteerHost) -> int:
    return await visit.server.pump.request(events.HostSteered(request.action, request.name), request.id)


@answers(requests.Invite)
async def invite(visit: Visit, request: requests.Invite) -> str:
    return await asyncio.shield(visit.server.gate.invite(request.name))


@answers(requests.Revoke)
async def revoke(visit: Visit, request: requests.Revoke) -> int:
    return await asyncio.shield(visit.server.gate.revoke(request.name, request.id))


@answers(requests.Configure)
async def configure(visit: Visit, request: requests.Configure) -> ServerInfo:
    return await asyncio.shield(visit.server.configure(request.settings))


@answers(requests.Stop)
async def stop(visit: Visit, request: requests.Stop) -> int:
    return await asyncio.shield(visit.server.stop(request.force))
