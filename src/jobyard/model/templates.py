"""Text with placeholders, compiled at submission so that filling it in is one cheap pass."""

import os.path
import shlex
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from jobyard.model.items import Row

Part = Literal["", "name", "stem", "dir", "noext"]
Quoting = Literal["", "bare", "single", "double"]


class Field(Struct, frozen=True, array_like=True):
    value: int  # an index into the task's values
    part: Part = ""
    quoting: Quoting = ""  # where it stands in a shell line that is shown; lines that run use variables


Template = tuple[bytes | Field, ...]
VALUE_VARIABLE = b"JOBYARD_VALUE_"  # with a number, it stands for a field in a shell line

_PARTS: dict[Part, Callable[[bytes], bytes]] = {
    "name": lambda path: os.path.basename(path.rstrip(b"/")),
    "stem": lambda path: os.path.splitext(_PARTS["name"](path))[0],
    "dir": lambda path: os.path.dirname(path.rstrip(b"/") or path) or b".",
    "noext": lambda path: os.path.splitext(path)[0],
}
_QUOTINGS: dict[Quoting, Callable[[bytes], bytes]] = {
    "bare": lambda value: os.fsencode(shlex.quote(os.fsdecode(value))),
    "single": lambda value: value.replace(b"'", b"'\\''"),
    "double": lambda value: b"".join(b"\\%c" % byte if byte in b'"$`\\' else b"%c" % byte for byte in value),
}


def has_fields(template: Template) -> bool:
    return any(isinstance(piece, Field) for piece in template)


def fill(template: Template, values: Row) -> bytes:
    filled = b""
    for piece in template:  # there are one to three, for which this is twice as quick as a join
        filled += piece if isinstance(piece, bytes) else _fill_field(piece, values)
    return filled


def _fill_field(field: Field, values: Row) -> bytes:
    value = values[field.value]
    if field.part:
        value = _PARTS[field.part](value)
    return _QUOTINGS[field.quoting](value) if field.quoting else value
