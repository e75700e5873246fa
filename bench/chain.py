"""One pipeline, written for Jobyard and for its peers: each sample's file is copied three times in a row."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.harness import Plan, verify
from bench.peers import PROGRAMS

STEPS = ("first", "second", "third")  # each writes to the folder of its name


class Chain:
    def __init__(self, folder: Path, samples: int) -> None:
        self.folder = folder
        self.tasks = len(STEPS) * samples
        self._samples = [f"S{number:05}" for number in range(samples)]

    def lay_out(self) -> None:
        shutil.copytree(PROGRAMS / "chain", self.folder, dirs_exist_ok=True)
        (self.folder / "samples.txt").write_text("".join(f"{sample}\n" for sample in self._samples))
        for name in ("raw", *STEPS):
            (self.folder / name).mkdir()
        for sample in self._samples:
            (self.folder / "raw" / sample).write_text(sample)

    def verify_outputs(self) -> None:
        verify("the outputs", [path.read_text() for path in self._outputs()], self._samples * len(STEPS))

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """Verifies that no output is written meanwhile."""
        before = self._times_written()
        yield
        verify("when the outputs were written", self._times_written(), before)

    def _times_written(self) -> list[int]:
        return [path.stat().st_mtime_ns for path in self._outputs()]

    def _outputs(self) -> Iterator[Path]:
        return (self.folder / step / sample for step in STEPS for sample in self._samples)


@contextmanager
def new_chain(plan: Plan, samples: int) -> Iterator[Chain]:
    with tempfile.TemporaryDirectory(prefix="chain-", dir=plan.folder) as folder:
        chain = Chain(Path(folder), samples)
        chain.lay_out()
        yield chain
