"""When someone last used this machine's terminals or its desktop."""

import glob
import os
import time
from contextlib import suppress

from jobyard.worker import helpers

TERMINALS = ("/dev/tty[0-9]*", "/dev/pts/[0-9]*")
_ASK_LOGIND = ("loginctl", "show-seat", "seat0", "--property=IdleHint", "--property=IdleSinceHint")


async def last_use() -> float:
    return max(_last_typed(), await _last_at_the_desktop())


def _last_typed() -> float:
    """The kernel moves a terminal's access time on when input is read from it, in steps of 8 seconds."""
    times = [0.0]
    for path in (path for pattern in TERMINALS for path in glob.glob(pattern)):
        with suppress(OSError):
            times.append(os.stat(path).st_atime)
    return max(times)


async def _last_at_the_desktop() -> float:
    """The desktop tells logind when it has gone idle. A machine without logind or a seat has no desktop to watch."""
    try:
        _, said = await helpers.run(_ASK_LOGIND, seconds=5)
    except OSError:
        return 0
    hints = dict(line.split("=", 1) for line in said.splitlines() if "=" in line)
    since = hints.get("IdleSinceHint", "")
    return time.time() if hints.get("IdleHint") == "no" else int(since) / 1e6 if since.isdecimal() else 0
