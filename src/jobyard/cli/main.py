"""The entry point: starts quickly, turns errors into messages and exit codes, and ends quickly."""

import gc
import os
from typing import NoReturn

from jobyard.cli import exits, streams
from jobyard.model.errors import JobyardError


def main() -> NoReturn:
    # Collecting during imports and tearing the interpreter down would each add a tenth to a short command.
    # Nothing here makes cycles in bulk, and no output is buffered.
    gc.disable()
    streams.fill_closed()
    os._exit(_dispatch())


def _dispatch() -> int:
    try:
        from jobyard.cli.root import invoke  # here, so that Ctrl-C during the imports shows no traceback

        return invoke()
    except JobyardError as error:
        streams.say(*str(error).split("\n"))
        return exits.REFUSED
    except streams.ReaderGone:
        return exits.READER_GONE
    except KeyboardInterrupt:
        return exits.INTERRUPTED
