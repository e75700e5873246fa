"""Every decision. No I/O, no clock and no randomness: see `door.py`."""
