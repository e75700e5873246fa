"""Writes nested mappings in the layout of Kickstart's records, which Pegasus's tools pick apart line by line.

A general YAML emitter is far too slow for a large job.
"""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from jobyard.formats.export.facts import readable, timestamp

_PLAIN_KEY = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)\Z)[a-z][a-z0-9_-]*", re.IGNORECASE | re.ASCII)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")  # what JSON lets pass and YAML does not
_LONGEST_IMPLICIT_KEY = 1000


class Octal(int):
    """A mode or a mask."""


def list_item(fields: Mapping[str, object]) -> bytes:
    return ("- " + "\n  ".join(_lines(fields)) + "\n").encode()


def _lines(fields: Mapping[str, object]) -> Iterator[str]:
    for name, value in fields.items():
        key = name if _PLAIN_KEY.fullmatch(name) else _scalar(name)
        if len(key) > _LONGEST_IMPLICIT_KEY:
            yield f"? {key}"
            key = ""
        if isinstance(value, dict) and value:
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(value))
        elif isinstance(value, list) and value:
            yield f"{key}:"
            yield from (f"  - {_scalar(element)}" for element in value)
        else:
            yield f"{key}: {_scalar(value)}"


def _scalar(value: object) -> str:
    match value:
        case str():
            quoted = json.dumps(readable(value), ensure_ascii=False)
            return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
        case float():
            return str(round(value, 3))
        case Octal():
            return f"0o{value:04o}"
        case datetime():
            return timestamp(value)
        case _:  # whole numbers, truth values, and empty lists and mappings
            return str(value)
