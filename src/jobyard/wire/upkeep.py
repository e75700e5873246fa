"""Requests that concern the home as a whole."""

from jobyard.model.codec import Text
from jobyard.wire.requests import Request


class Backup(Request):
    folder: Text  # absolute


class CheckStore(Request):
    """Answered with a sentence for each fault."""
