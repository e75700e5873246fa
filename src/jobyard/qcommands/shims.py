"""Writes the commands into a folder, as small programs that call this installation."""

import os
import shlex
import sys

from jobyard.model.errors import Refused
from jobyard.qcommands.main import COMMANDS

_MARK = "# Written by `jobyard shims`."
_LONGEST_FIRST_LINE = 127  # that every kernel reads


def write(folder: str) -> None:
    paths = {command: os.path.join(folder, command) for command in COMMANDS}
    try:
        for path in paths.values():
            if os.path.lexists(path) and not _is_shim(path):
                raise Refused(f"{path} is there already and is no shim, so nothing was written.", "Give a new folder.")
        os.makedirs(folder, exist_ok=True)
        for command, path in paths.items():
            draft = f"{path}.{os.getpid()}"
            with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o777)) as file:
                file.write(os.fsencode(_shim(command)))
            os.replace(draft, path)
    except OSError as error:
        raise Refused(f"The shims cannot be written to {folder}: {error.strerror}.", "Give another folder.") from None


def _is_shim(path: str) -> bool:
    with open(path, "rb") as file:
        return _MARK.encode() in file.read(4096)


def _shim(command: str) -> str:
    """Isolated, as `module load` changes PYTHONPATH and PYTHONHOME. It has no need of `site` then, which is slow."""
    first_line = f"#!{sys.executable} -IS"
    if len(os.fsencode(first_line)) > _LONGEST_FIRST_LINE or len(first_line.split()) > 2:
        first_line = f"#!/bin/sh\n''':'\nexec {shlex.quote(sys.executable)} -IS \"$0\" \"$@\"\n'''"
    folders = [os.path.abspath(folder) for folder in sys.path[0 if sys.flags.safe_path else 1 :]]
    package = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    search = [folder for folder in dict.fromkeys([*folders, package]) if os.path.exists(folder)]
    lines = [first_line, _MARK, "import sys", f"sys.path[:] = {search!a}"]
    return "\n".join([*lines, "from jobyard.qcommands.main import main", f"main({command!r})", ""])
