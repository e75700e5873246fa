"""Puts a winning attempt's outputs in place, on the submitter's host. Safe to repeat after a crash at any point."""

import errno
import os
import shutil

from msgspec.structs import replace

from jobyard.launch import checksums, scratch, urls
from jobyard.launch.checksums import Checksums
from jobyard.launch.counter import FILES, SEALED, in_candidate, source
from jobyard.launch.troubles import Trouble, legible
from jobyard.model.errands import Scope
from jobyard.model.files import FileRecord, Place, is_url

_PASSED = b"passed"


class Candidate:
    def __init__(self, scope: Scope, produced: list[FileRecord], sums: Checksums) -> None:
        self._scope = scope
        self._sums = sums
        self._produced = {file.path: file for file in produced if file.role == "output"}
        self._outputs = [place for place in scope.outputs if place.path in self._produced or not place.declared.where]
        self._sealed = os.path.exists(os.path.join(scope.candidate, SEALED))

    def needs_check(self) -> bool:
        """Not if it has passed before, and some of its files have moved on."""
        return not self._outputs or (self._sealed and not os.path.exists(os.path.join(self._scope.candidate, _PASSED)))

    def folder_for_check(self) -> bytes:
        """It holds the outputs, and links to the inputs."""
        os.makedirs(folder := os.path.join(self._scope.candidate, FILES), exist_ok=True)
        for place in (place for place in self._scope.inputs if place.staged):
            link = in_candidate(place, self._scope.candidate)
            if not os.path.lexists(link) and os.path.realpath(link).startswith(os.path.realpath(folder) + b"/"):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(source(place, self._scope), link)
        return folder

    def publish(self) -> list[FileRecord]:
        if self._sealed:
            with open(os.path.join(self._scope.candidate, _PASSED), "wb"):
                pass
        published = {place.path: self._publish(place) for place in self._outputs}
        return list(published.values())

    def discard(self) -> None:
        scratch.remove(self._scope.candidate)

    def _publish(self, place: Place) -> FileRecord:
        staged, claimed = in_candidate(place, self._scope.candidate), self._produced.get(place.path)
        if claimed and self._sealed and os.path.exists(staged):
            if is_url(place.path):
                urls.upload(staged, place.path)
                return replace(claimed, stamp=b"")
            final = os.path.join(self._scope.folder, place.path).rstrip(b"/")
            _move_whole(staged, final)
            return replace(claimed, stamp=checksums.trusted_stamp(checksums.walk(final)))
        present = self._sums.record("output", place.path, source(place, self._scope), lambda: None)
        if not (claimed and present and present.sha256 == claimed.sha256):
            raise Trouble("output", f"output {legible(place.path)} vanished before it was published", exit_code=None)
        return present


def _move_whole(staged: bytes, final: bytes) -> None:
    """At no moment does the final name stand for a part."""
    folder = os.path.dirname(final)
    os.makedirs(folder, exist_ok=True)
    aside = os.path.join(folder, b".jobyard-" + os.urandom(6).hex().encode())
    try:
        try:
            _rename_over(staged, final, aside)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            os.makedirs(aside, exist_ok=True)
            _rename_over(_durable_copy(staged, os.path.join(aside, b"new")), final, aside)
    finally:
        scratch.remove(aside)
    _sync(folder)


def _rename_over(new: bytes, final: bytes, aside: bytes) -> None:
    """Only a file can replace a file in one step. Anything else is first moved out of the way."""
    if os.path.lexists(final) and (os.path.isdir(new) or os.path.isdir(final)):
        os.makedirs(aside, exist_ok=True)
        os.rename(new, os.path.join(aside, b"next"))  # fails now, if it is going to
        os.rename(final, os.path.join(aside, b"old"))
        new = os.path.join(aside, b"next")
    os.replace(new, final)


def _durable_copy(original: bytes, copy: bytes) -> bytes:
    (shutil.copytree if os.path.isdir(original) else shutil.copy)(os.fsdecode(original), os.fsdecode(copy))
    for within, _ in checksums.walk(copy):
        _sync(os.path.join(copy, within) if within else copy)
    return copy


def _sync(path: bytes) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
