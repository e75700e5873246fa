"""Inputs and outputs given as URLs, through fsspec. Only the submitter's side touches them."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jobyard.launch import checksums, scratch


def download(url: bytes, staging: bytes) -> bytes:
    """Once per job. Returns a local path, at which there is nothing if the URL has nothing."""
    path = os.path.join(staging, b"urls", hashlib.sha256(url).hexdigest().encode())
    with checksums.turn_at(path + b".turn", lambda: None), _reaching(url) as (system, remote):
        if not os.path.exists(path) and system.exists(remote):
            scratch.remove(draft := path + b".part")
            whole_folder = url.endswith(b"/")
            system.get(remote, os.fsdecode(draft), recursive=True) if whole_folder else system.get_file(
                remote, os.fsdecode(draft)
            )
            os.rename(draft, path)
    return path


def upload(path: bytes, url: bytes) -> None:
    with _reaching(url) as (system, remote):
        if os.path.isdir(path):
            system.put(os.fsdecode(path) + "/", remote, recursive=True)
        else:
            system.put_file(os.fsdecode(path), remote, **({"method": "put"} if url.startswith(b"http") else {}))


@contextmanager
def _reaching(url: bytes) -> Iterator[tuple[Any, str]]:
    try:
        import fsspec

        yield fsspec.url_to_fs(os.fsdecode(url), **({"auto_mkdir": True} if url.startswith(b"file:") else {}))
    except Exception as error:  # each protocol's library has exceptions of its own
        raise OSError(0, str(error) or type(error).__name__, url) from error
