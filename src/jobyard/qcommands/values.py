"""Grid Engine's ways of writing values (sge_types(5)). Readers raise ValueError."""

import re
import time

_MOST = 10**9  # of tasks or slots
_MOST_SECONDS = 3650 * 86400
_MOST_BYTES = 1 << 60
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]*)?|\.[0-9]+"


def whole(text: str, least: int = 0, most: int = _MOST) -> int:
    if not (text.isascii() and text.lstrip("+-").isdigit() and least <= int(text) <= most):
        raise ValueError(text)
    return int(text)


def yes(text: str) -> bool:
    if text.lower() not in ("y", "yes", "n", "no"):
        raise ValueError(text)
    return text.lower().startswith("y")


def seconds(text: str) -> float | None:
    """From `90`, `1:30:00` or `::5`; a fourth field counts days. None is no limit."""
    if text.upper() == "INFINITY":
        return None
    fields = text.split(":")
    if len(fields) not in (1, 3, 4) or not any(fields):
        raise ValueError(text)
    total = sum(_number(field or "0") * unit for field, unit in zip(fields[::-1], (1, 60, 3600, 86400), strict=False))
    return total if 0 < total < _MOST_SECONDS else None


def memory(text: str) -> int | None:
    """From `4G` (binary), `4g` (decimal) or `2.0gb`. None is no limit."""
    if text.upper() == "INFINITY":
        return None
    digits = text.rstrip("bB")
    power = " kmgt".find(digits[-1:].lower()) if digits[-1:].isalpha() else 0
    if power < 0:
        raise ValueError(text)
    amount = _number(digits[:-1] if power else digits) * (1024 if digits[-1].isupper() else 1000) ** power
    return int(amount) if amount < _MOST_BYTES else None


def _number(text: str) -> float:
    if not ((text.isascii() and text.isdigit()) or re.fullmatch(_NUMBER, text)):
        raise ValueError(text)
    return float(text)


def tasks(text: str) -> range:
    """From `3`, `1-9` or `1-9:2`. Its `stop` keeps the last number as it was typed."""
    fields = text.replace(":", "-").split("-")
    if len(fields) > 3:
        raise ValueError(text)
    first, last = sorted((whole(fields[0]), whole(fields[1] if fields[1:] else fields[0])))
    return range(first, last + 1, whole(fields[2], least=1) if fields[2:] else 1)


def show_tasks(numbers: range) -> str:
    return f"{numbers.start}-{numbers.stop - 1}:{numbers.step}"


def slots(text: str) -> tuple[int, int]:
    """The least and the most, from `4`, `2-8`, `-8` or `2-`. Of a list of those, the first will do."""
    least, dash, most = text.partition(",")[0].partition("-")
    if not (least or most):
        raise ValueError(text)
    ends = whole(least or "1", least=1), whole(most or (str(_MOST) if dash else least), least=1)
    return min(ends), max(ends)


def moment(text: str) -> float:
    """From `[[CC]YY]MMDDhhmm[.SS]`, in local time."""
    digits, _, second = text.partition(".")
    year = {8: time.strftime("%Y"), 10: "20", 12: ""}.get(len(digits))
    if year is None:
        raise ValueError(text)
    return time.mktime(time.strptime(f"{year}{digits}.{second or '00'}", "%Y%m%d%H%M.%S"))


def assignments(text: str) -> list[tuple[str, str | None]]:
    """From `A=1,B,C='x,y'`. Only a quote that opens a value is one."""
    if "'" not in text and '"' not in text:  # which spares compiling the pattern
        parts = [part.partition("=") for part in text.split(",")]
    else:
        found = re.findall(r"""([^=,]*)(?:(=)(?:"([^"]*)"|'([^']*)'|([^,]*)))?(?:,|\Z)""", text)
        parts = [(name, equals, "".join(value)) for name, equals, *value in found]
    return [(name.strip(), value if equals else None) for name, equals, value in parts if name.strip()]


def path(text: str) -> str:
    """From `[[host]:]path,...`. Hosts are another site's, so the path that names none is taken, or else the first."""
    choices = [part.partition(":") for part in text.split(",")]
    if not any(colon and "/" not in host and not (host[-1:] + rest[:2]).isdigit() for host, colon, rest in choices):
        return text  # a time of day in a file's name included
    return next((rest or host for host, colon, rest in choices if not (colon and host)), choices[0][2])
