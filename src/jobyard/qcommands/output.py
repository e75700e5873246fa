"""Standard output and error, unbuffered and byte for byte, and the ways in which Grid Engine writes things."""

import os
import time
from collections.abc import Iterable

RULE = "=" * 62


class Failure(Exception):
    """Ends the command, with this on stderr."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


def rejected(reason: str) -> Failure:
    return Failure(f"Unable to run job: {reason}\nExiting.")


def say(*lines: str) -> None:
    show(lines)


def show(lines: Iterable[str]) -> None:
    if text := "\n".join(lines):
        _write(1, text)


def complain(*lines: str) -> None:
    _write(2, "\n".join(lines))


def _write(descriptor: int, text: str) -> None:
    try:
        rest = memoryview(os.fsencode(text + "\n"))
    except UnicodeEncodeError:  # a locale that is not UTF-8
        rest = memoryview(f"{text}\n".encode("ascii", "backslashreplace"))
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # another program left it non-blocking
            time.sleep(0.001)
        except BrokenPipeError:
            raise
        except OSError as error:
            if descriptor == 2:  # there is nowhere left to complain
                return
            raise Failure(f"error: the output cannot be written: {error.strerror}") from None


def one_word(name: str) -> str:
    """Clients split lines at white space, and jobs that did not come through `qsub` may have any name."""
    if name.isprintable() and " " not in name:
        return name
    return "".join(each if each.isprintable() and each != " " else "_" for each in name)


def table_time(seconds: float) -> str:
    return time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(seconds))


def xml_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))


def clock(seconds: float) -> str:
    whole = round(seconds)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def size(amount: float, digits: int) -> str:
    """As `4.453K`. Bytes have no letter."""
    power = min(max(int(amount).bit_length() - 1, 0) // 10, 4)
    return f"{amount / 1024**power:.{digits}f}{' KMGT'[power]}".rstrip()
