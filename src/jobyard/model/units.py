"""Sizes, durations and amounts as users write and read them. Parsers raise ValueError."""

import re

MILLI = 1000  # CPUs and GPUs are counted in thousandths, so that sums of fractions stay exact
_SIZE_UNITS = "BKMGTP"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"(?:[0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)"


def parse_size(text: str) -> int:
    """Bytes, from `512M`, `4G`, `1.5GiB` or `100B`. A bare number is refused: tools disagree on its unit."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([KMGTP])(?:I?B)?|B)", text.strip().upper())
    if not match:
        raise ValueError(text)
    return int(float(match[1]) * (1 << 10 * _SIZE_UNITS.index(match[2] or "B")))


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `1h30m`, `01:30:00` or `2-00:00:00`."""
    text = text.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if clock := re.fullmatch(r"(?:([0-9]{1,6})-)?([0-9]{1,9}):([0-5]?[0-9]):([0-5]?[0-9])", text):
        return float(sum(int(count) * _SECONDS[unit] for count, unit in zip(clock.groups("0"), "dhms", strict=True)))
    part = rf"({_NUMBER})\s*(ms|[smhdw])\s*"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError(text)
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(part, text))


def show_size(size: float) -> str:
    power = 0
    while size >= 1024 and power < len(_SIZE_UNITS) - 1:
        size, power = size / 1024, power + 1
    return f"{size:.{1 if size < 100 else 0}f}".removesuffix(".0") + _SIZE_UNITS[power]


def show_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    whole = round(seconds)
    large, small = next((large, small) for large, small in ("dh", "hm", "ms") if whole >= _SECONDS[large])
    count, rest = divmod(whole, int(_SECONDS[large]))
    rest //= int(_SECONDS[small])
    return f"{count}{large}{rest}{small}" if rest else f"{count}{large}"


def show_milli(amount: int) -> str:
    return f"{amount / MILLI:g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
