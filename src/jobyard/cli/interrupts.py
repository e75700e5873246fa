"""Keeps Ctrl-C from landing between a submission and its answer, where it would leave a job that nobody knows of."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_while_submitting() -> Iterator[None]:
    """Raise the KeyboardInterrupt at the end of the block, unless Ctrl-C is pressed twice or nothing is sent yet."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        yield
        return
    pending = False

    def on_interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal pending
        if pending or _is_reading_items(frame):
            raise KeyboardInterrupt
        pending = True

    previous = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if pending:
        raise KeyboardInterrupt


def _is_reading_items(frame: FrameType | None) -> bool:
    """That may take for ever, and the same Ctrl-C may have cut the list short by ending its writer."""
    while frame and not frame.f_globals.get("__name__", "").startswith("jobyard.formats."):
        frame = frame.f_back
    return frame is not None
