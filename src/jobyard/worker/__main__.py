"""`python -m jobyard.worker SETTINGS [KIND HOME]`, where SETTINGS is JSON."""

import asyncio
import logging
import os
import sys
import time
from typing import cast

import msgspec

from jobyard.home.paths import Home
from jobyard.launch import tree
from jobyard.model.errors import JobyardError
from jobyard.model.orders import WorkerKind
from jobyard.model.settings import WorkerSettings
from jobyard.worker import grant, sweep
from jobyard.worker.service import Service

COURIER_SLOTS = 4  # so many checks, publications and notices at once


async def serve(settings_json: str, kind: str = "joined", home: str | None = None) -> None:
    settings = msgspec.json.decode(settings_json, type=WorkerSettings)
    settings.check()
    if kind == "courier":
        settings = msgspec.structs.replace(settings, cpus=COURIER_SLOTS, gpu_ids="")
    if kind == "joined":
        settings = grant.applied(settings)
    service = Service(Home(home), settings, cast(WorkerKind, kind))
    os.chdir("/")
    # After an error that nobody expected, the agent cannot be trusted. The server will run its tasks again.
    asyncio.get_running_loop().set_exception_handler(lambda _, context: service.leave(context.get("exception")))
    try:
        await service.run()
    finally:
        while tree.kill():
            time.sleep(0.01)
        sweep.move_out(service.root, service.id)


if __name__ == "__main__":
    tree.become_root()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s worker: %(message)s", datefmt="%F %T")
    try:
        asyncio.run(serve(*sys.argv[1:]))
    except JobyardError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
