"""What both exports say, in the forms that both want."""

import os
from datetime import UTC, datetime
from typing import NamedTuple

from jobyard.model.records import Machine

SUCCESSES = ("ok", "cached")


class Uname(NamedTuple):
    system: str
    release: str
    architecture: str


def readable(text: str) -> str:
    r"""Valid Unicode, which strict readers insist on: a byte that is not UTF-8 becomes `\xff`."""
    return os.fsencode(text).decode(errors="backslashreplace")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def timestamp(when: datetime) -> str:
    return when.isoformat(timespec="milliseconds")


def uname(machine: Machine) -> Uname:
    words = machine.system.split()
    return Uname(words[0].lower(), words[1], words[-1]) if len(words) > 2 else Uname("", "", "")


def known(fields: dict[str, object]) -> dict[str, object]:
    """Both formats leave out what was not measured."""
    return {name: value for name, value in fields.items() if value not in (None, "", {})}
