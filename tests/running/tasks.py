"""Things for tasks to do, and ways to see what they did."""

import os
import sys
import textwrap

from tests.support.yard import eventually

AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"
ONE_AT_A_TIME = ("-j", 1)


def sh(line):
    return ["--", "sh", "-c", line]


def python(code):
    return ["--", sys.executable, "-I", "-S", "-c", textwrap.dedent(code)]


def go(yard):
    (yard.folder / "go").touch()


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))
    path.chmod(0o755)


def words(yard, name):
    path = yard.folder / name
    return path.read_text().split() if path.exists() else []


def await_words(yard, name, count):
    eventually(lambda: len(words(yard, name)) >= count)
    return words(yard, name)


def only_attempt(yard, address="last"):
    [attempt] = yard.attempts(address)
    return attempt


def environment(printed):
    """From the output of `env -0`."""
    return dict(os.fsdecode(entry).split("=", 1) for entry in printed.split(b"\0") if entry)
