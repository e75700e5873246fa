"""Short-lived children of a worker, which must not be taken for the orphans of a dead launcher."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence

pids: set[int] = set()


async def run(command: Sequence[str], seconds: float, env: Mapping[str, str] | None = None) -> tuple[int, str]:
    """Its exit code and all that it printed. It is killed when its time is up. Raises OSError."""
    child = _start(command, env)
    pids.add(child.pid)
    try:
        return await asyncio.to_thread(_finish, child, seconds)
    finally:
        pids.remove(child.pid)


def run_now(command: Sequence[str], seconds: float, env: Mapping[str, str] | None = None) -> tuple[int, str]:
    return _finish(_start(command, env), seconds)


def _start(command: Sequence[str], env: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def _finish(child: subprocess.Popen[bytes], seconds: float) -> tuple[int, str]:
    with child:
        try:
            said = child.communicate(timeout=seconds)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            child.kill()
            said = "it did not end in time"
    return child.returncode, said
