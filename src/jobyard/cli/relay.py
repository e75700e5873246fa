"""Passes tasks' output on to ours, with one write per stream however many tasks it comes from."""

import os
from collections.abc import Iterator

from jobyard.cli.streams import STDERR, STDOUT
from jobyard.model.views import Piece


class Relay:
    def __init__(self, *, tag: bool) -> None:
        self._tag = tag
        # Where both streams lead to one place, writing through one of them keeps each task's output together.
        self._stderr = STDOUT if os.path.sameopenfile(STDOUT, STDERR) else STDERR
        self._open_lines: dict[int, int] = {}  # by descriptor, the task whose last line has not ended

    def writes(self, pieces: list[Piece]) -> Iterator[tuple[bytes, int]]:
        """The bytes to write, and the descriptor for each."""
        parts: dict[int, list[bytes]] = {STDOUT: [], STDERR: []}
        for piece in pieces:
            if piece.data:
                fd = STDOUT if piece.stream == "stdout" else self._stderr
                parts[fd].append(self._tagged(piece, fd) if self._tag else piece.data)
        return ((b"".join(data), fd) for fd, data in parts.items() if data)

    def _tagged(self, piece: Piece, fd: int) -> bytes:
        tag = piece.item + b"\t"
        writer = self._open_lines.pop(fd, None)
        opening = tag if writer is None else b"" if writer == piece.position else b"\n" + tag
        if not piece.data.endswith(b"\n"):
            self._open_lines[fd] = piece.position
        return opening + piece.data[:-1].replace(b"\n", b"\n" + tag) + piece.data[-1:]
