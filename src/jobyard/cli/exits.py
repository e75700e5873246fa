"""Exit codes."""

SUCCESS = 0
FAILURE = 1  # the work did not succeed
REFUSED = 2
SIGNALLED = 128  # plus the signal's number, as shells report it
INTERRUPTED = SIGNALLED + 2
READER_GONE = SIGNALLED + 13
