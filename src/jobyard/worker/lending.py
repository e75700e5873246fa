"""The lender's side of a guest: it is a task like any other, whose program this worker supplies."""

import os
import sys

import msgspec
from msgspec.structs import replace

from jobyard.model.codec import decode, encode
from jobyard.model.orders import Allocate
from jobyard.model.peers import GUEST_OVERHEAD, GUEST_QUEUE
from jobyard.model.settings import WorkerSettings
from jobyard.model.spec import Context, Program, StepSpec
from jobyard.model.units import MILLI
from jobyard.wire.tls import PEER_VARIABLE

_TO_START = (b"PATH", b"PYTHONPATH", b"PYTHONHOME", b"PYTHONUSERBASE", b"HOME", b"LD_LIBRARY_PATH", b"LANG")


def is_for_guests(order: Allocate) -> bool:
    return order.queue == GUEST_QUEUE and not order.user


def with_guest(order: Allocate, settings: WorkerSettings) -> Allocate:
    """Of the order's own program and context, only the invitation is kept."""
    resources, name = order.allocation.resources, os.fsencode(PEER_VARIABLE)
    offered = WorkerSettings(
        name="guest",
        cpus=resources.cpus / MILLI,
        mem=f"{max(resources.mem - GUEST_OVERHEAD, 1)}B",
        gpu_ids="",
        confined_disk=settings.confined_disk,
        confined_processes=settings.confined_processes,
        hidden=settings.hidden,
    )
    argv = (os.fsencode(sys.executable), b"-P", b"-m", b"jobyard.worker.guest", msgspec.json.encode(offered))
    spec = replace(decode(order.spec, StepSpec), program=Program(tuple((word,) for word in argv)))
    env = {each: os.environb[each] for each in _TO_START if each in os.environb}
    env[name] = decode(order.context, Context).env.get(name, b"")
    context = Context(b"/", env, 0o077, {}, "", "")
    return replace(order, spec=msgspec.Raw(encode(spec)), context=msgspec.Raw(encode(context)))
