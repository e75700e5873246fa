"""On a server's PYTHONPATH, this adds $COMMIT_DELAY seconds to every commit, and a byte to the file $COMMIT_TALLY."""

import os
import sys
import time
from contextlib import contextmanager

if "jobyard.server" in sys.orig_argv:  # its workers inherit the PYTHONPATH
    from jobyard.store.database import Database

    prompt_transaction = Database.transaction

    @contextmanager
    def slow_transaction(database):
        with prompt_transaction(database):
            yield
        time.sleep(float(os.environ["COMMIT_DELAY"]))
        with open(os.environ["COMMIT_TALLY"], "ab") as tally:
            tally.write(b".")

    Database.transaction = slow_transaction
