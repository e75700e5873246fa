"""A loopback link between a worker and its server, which a test can cut and heal."""

import math
import select
import socket
import threading
from contextlib import suppress


class Relay:
    """While it is cut, bytes are neither passed on nor refused, as when a cable is pulled."""

    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._peers = {}
        self._whole = threading.Event()
        self._whole.set()
        self._allowance = math.inf
        self._closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing = True
        self.heal()
        self._thread.join()
        for link in [self._listener, *self._peers]:
            link.close()

    def cut(self):
        self._whole.clear()

    def cut_after(self, size):
        """Once about so many more bytes have passed, either way."""
        self._allowance = size

    @property
    def is_cut(self):
        return not self._whole.is_set()

    def heal(self):
        self._whole.set()

    def _serve(self):
        while not self._closing:
            readable, _, _ = select.select([self._listener, *self._peers], [], [], 0.05)
            self._whole.wait()
            for link in readable:
                if link is self._listener:
                    self._accept()
                elif link in self._peers:
                    self._pass_on(link)

    def _accept(self):
        near, _ = self._listener.accept()
        try:
            far = socket.create_connection(("127.0.0.1", self._port))
        except OSError:
            near.close()
        else:
            self._peers |= {near: far, far: near}

    def _pass_on(self, link):
        with suppress(OSError):
            if data := link.recv(1 << 16):
                self._peers[link].sendall(data)
                self._allowance -= len(data)
                if self._allowance < 0:
                    self._allowance = math.inf
                    self.cut()
                return
        other = self._peers.pop(link)
        del self._peers[other]
        link.close()
        other.close()
