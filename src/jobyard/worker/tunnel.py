"""`python -m jobyard.worker.tunnel SETTINGS`: the far end of an ssh pool's session.

It joins the session's stdin and stdout to a worker, which it starts or finds. The worker is detached, so it outlives
the session, and waits for the next on an abstract Unix socket. No port is opened, and no credential is needed.
"""

import asyncio
import os
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from threading import Thread

import msgspec

from jobyard.model import tunnels
from jobyard.wire.channel import Channel
from jobyard.wire.greeting import PROTOCOL, Greeting, connect_locally

PATIENCE = 3


class Tunnel:
    """The worker's side. A new session replaces the last, which may hang on for long after its network has gone."""

    def __init__(self, listener: int) -> None:
        self._listener = socket.socket(fileno=listener)
        self._listener.set_inheritable(False)
        self._links: asyncio.Queue[socket.socket] = asyncio.Queue()
        self._channel: Channel | None = None
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    async def dial(self, channel: Channel) -> None:
        link = await self._links.get()
        self._channel = channel
        await asyncio.get_running_loop().connect_accepted_socket(lambda: channel, link)
        channel.send(Greeting(PROTOCOL, "worker"))

    def _accept(self) -> None:
        with suppress(OSError, ValueError):
            link, _ = self._listener.accept()
            _, uid, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if uid != os.geteuid():
                link.close()
                return
            link.settimeout(PATIENCE)
            verb, [log], _, _ = socket.recv_fds(link, 1, 1)
            os.dup2(log, 2)
            os.close(log)
            if self._channel:
                self._channel.abort()
            self._links.put_nowait(link)
            if verb == tunnels.END:
                signal.raise_signal(signal.SIGTERM)


def bridge(settings_json: str) -> int:
    os.write(1, tunnels.READY)
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        verb, name = stdin.readline().split()
    address, (log, log_inlet) = f"\0{name.decode()}", os.pipe()
    if verb == tunnels.START:
        _start_worker(settings_json, address, log_inlet)
    logging = Thread(target=_copy, args=(log, 2), daemon=True)
    logging.start()
    with suppress(ConnectionError), connect_locally(address) as link:
        socket.send_fds(link, [verb], [log_inlet])
        os.close(log_inlet)
        Thread(target=_feed, args=(link,), daemon=True).start()
        _copy(link.fileno(), 1)
        logging.join(PATIENCE)  # it ends when the worker and its launchers have
        return tunnels.DETACHED if logging.is_alive() else tunnels.GONE
    os.close(log_inlet)
    logging.join(PATIENCE)
    return tunnels.GONE


def _start_worker(settings_json: str, address: str, log: int) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        settings = msgspec.json.encode(msgspec.json.decode(settings_json) | {"tunnel": listener.fileno()})
        subprocess.Popen(
            [sys.executable, "-P", "-m", "jobyard.worker", settings],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )


def _feed(link: socket.socket) -> None:
    _copy(0, link.fileno())
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


def _copy(source: int, sink: int) -> None:
    with suppress(OSError):
        while data := os.read(source, 1 << 18):
            while data:
                data = data[os.write(sink, data) :]


if __name__ == "__main__":
    os._exit(bridge(sys.argv[1]))
