"""What a terminal can show: its width, and colours."""

import os
from contextlib import suppress
from functools import cache

import click

from jobyard.cli.streams import STDOUT

_STATE_COLOURS = {
    **dict.fromkeys(("succeeded", "ok", "up", "active", "available"), "green"),
    **dict.fromkeys(("failed", "quarantined", "unreachable", "disabled"), "red"),
    **dict.fromkeys(("held", "cancelled", "skipped", "draining"), "yellow"),
    "running": "cyan",
}


def columns(fd: int = STDOUT) -> int | None:
    """None for a pipe or a file, whose lines may be of any length."""
    with suppress(OSError):
        return os.get_terminal_size(fd).columns or 80
    return None


def is_capable(fd: int) -> bool:
    """Does it understand escape sequences?"""
    return os.isatty(fd) and os.environ.get("TERM") != "dumb"


def in_foreground(fd: int) -> bool:
    with suppress(OSError):  # it is not our controlling terminal
        return os.tcgetpgrp(fd) == os.getpgrp()
    return True


@cache
def _is_colourful() -> bool:
    return is_capable(STDOUT) and not os.environ.get("NO_COLOR")


def bold(text: str) -> str:
    return click.style(text, bold=True) if _is_colourful() else text


def dim(text: str) -> str:
    return click.style(text, dim=True) if _is_colourful() else text


def in_colour_of(state: str | None, text: str) -> str:
    """`state` is that of a task, a host, a reservation or a service."""
    return click.style(text, fg=_STATE_COLOURS[state]) if _is_colourful() and state in _STATE_COLOURS else text
