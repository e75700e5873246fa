"""The courier's own part in staging. Checks, notices and publishing go through launchers, as any task does."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from jobyard.launch import counter
from jobyard.launch.checksums import Checksums
from jobyard.model.errands import Errand, Read, Reply, Write


class Courier:
    def __init__(self, folder: bytes) -> None:
        self._sums = Checksums(os.path.join(folder, b"sums"))
        # Apart, so that blocks keep moving while large files are being checksummed.
        self._movers = ThreadPoolExecutor(4)
        self._readers = ThreadPoolExecutor(8)

    def run(self, errand: Errand, answer: Callable[[Reply], None]) -> None:
        threads = self._movers if isinstance(errand.ask.request, Read | Write) else self._readers
        served = asyncio.get_running_loop().run_in_executor(threads, counter.serve, errand, self._sums)
        served.add_done_callback(lambda done: answer(done.result()))
