"""What the two ends of an ssh pool's session say, before it carries a worker's link."""

READY = b"\njobyard tunnel 1\n"  # from the far end, after whatever its shell has printed

# The answer is a line: one of these, and the name of the engine's job.
START, RESUME, END = b"s", b"r", b"e"

# The far end's exit codes.
GONE = 0
DETACHED = 75
