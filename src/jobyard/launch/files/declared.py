"""One attempt's declared files: looks at its inputs, brings them into its sandbox, and accounts for its outputs.

Relative paths start at the working directory, which is the task's.
"""

import glob
import hashlib
import os
import re
import time
from collections.abc import Callable

from msgspec import Struct

from jobyard.launch.files import checksums, precedents, transfer
from jobyard.launch.files.checksums import Checksums, Pulse
from jobyard.launch.files.input_store import InputStore
from jobyard.launch.supervisor import Supervisor
from jobyard.launch.troubles import Trouble, legible
from jobyard.model.errands import Survey, Surveyed
from jobyard.model.files import MOST_ENTRIES, UNSTEADY, WRITTEN, FileRecord, Listing, Place, Precedent
from jobyard.model.items import Row
from jobyard.model.spec import STORAGE, Program, Watch
from jobyard.model.templates import Template, fill
from jobyard.model.temps import WILDCARD

LATE_SECONDS = 4.0  # for an output to show up, as over NFS when another host wrote it
LEAST_LATE_SECONDS = 0.01
_TAIL_BYTES = 4096
_CODE = re.compile(rb"\0|[$;{] | [$;{]")  # such as awk's, for which no task should list a large folder


class Site(Struct):
    """What the attempts of an allocation share of their surroundings."""

    supervisor: Supervisor
    sums: Checksums
    store: InputStore
    meets: Callable[[str], bool]  # a requirement
    patience: float = LATE_SECONDS  # shrinks each time that waiting was in vain


def what_it_reads(program: Program, values: Row, executable: bytes | None, places: list[Place]) -> list[precedents.Key]:
    """For the cache: its program, and the files that its words name or redirect to, the declared `places` aside."""
    covered = {executable, *(place.path for place in places)}
    read: list[precedents.Key] = []
    words: list[tuple[Watch | None, Template]] = [(None, word) for word in program.mentions]
    for kind, template in (*words, *program.watched):
        word = fill(template, values)
        if program.staging and not os.path.isabs(word):  # only what is sent is there
            continue
        if word in covered or word.startswith((b"/proc/", b"/sys/")):
            continue
        if kind is None or kind == "product":
            read += _files_named(word, os.path.exists if kind == "product" else os.path.isfile)
        elif kind != "reach":
            read.append((kind, word))
    if read:
        tops = tuple(os.path.abspath(place.path) + b"/" for place in places)
        read = [
            (role, path) for role, path in dict.fromkeys(read) if not (os.path.abspath(path) + b"/").startswith(tops)
        ]
    is_sent = executable and program.staging and not os.path.isabs(executable)
    return [*read, ("executable", executable)] if executable and not is_sent else read


def _files_named(word: bytes, counts: Callable[[bytes], bool]) -> list[precedents.Key]:
    if counts(word):
        return [("mentioned", word)]
    if WILDCARD.search(word) and not _CODE.search(word):
        return [("matched", path) for path in sorted(glob.glob(word)) if counts(path)]
    return []


def look_at(
    sums: Checksums, key: precedents.Key, here: bytes, pulse: Pulse, known: FileRecord | None
) -> FileRecord | None:
    """Of a file that others write too, only so much counts: that it exists, and that what was appended is in place."""
    role, path = key
    if role in WRITTEN and role != "output" and not os.access(here, os.R_OK):
        return None
    if role not in ("appended", "shared"):
        return sums.record(role, path, here, pulse, known)
    if not os.path.isfile(here):
        return None
    end = known.size if known else os.path.getsize(here) if role == "appended" else 0
    with open(here, "rb") as file:
        tail = os.pread(file.fileno(), min(end, _TAIL_BYTES), max(end - _TAIL_BYTES, 0))
    return FileRecord(role, path, end, hashlib.sha256(tail).digest(), b"")


def as_if_untidied(sums: Checksums, file: FileRecord, precedent: Precedent, pulse: Pulse) -> FileRecord:
    if file.role != "input" or file.path not in precedent.within or not (tree := checksums.walk(file.path)):
        return file
    return precedents.with_temps(sums.listing("input", file.path, file.path, tree, pulse), precedent.within[file.path])


class Files:
    def __init__(self, site: Site, inputs: list[Place], outputs: list[Place]) -> None:
        self._site = site
        self._inputs = self._applying(inputs)
        self._outputs = self._applying(outputs)
        self._listings: dict[int, Listing] = {}
        self._stamps: dict[int, bytes] = {}
        self._redirected: list[precedents.Key] = []
        self.read: list[FileRecord] = []

    @property
    def places(self) -> list[Place]:
        return [*self._inputs.values(), *self._outputs.values()]

    def inspect(
        self, others: list[precedents.Key], precedent: Precedent | str | None, rebuild: bool
    ) -> precedents.Comparison | None:
        """Checksum what the task reads, and compare it all with its precedent, if it is cached."""
        known = precedents.by_key(precedent.files) if isinstance(precedent, Precedent) else {}
        sums, pulse = self._site.sums, self._pulse
        self._redirected = [key for key in others if key[0] in WRITTEN]
        here: list[precedents.Key] = [("input", place.path) for place in self._inputs.values() if not place.staged] + [
            key for key in others if key[0] not in WRITTEN or key in known
        ]
        if known:
            here += [("output", place.path) for place in self._outputs.values() if not place.staged]
        found = [look_at(sums, key, key[1], pulse, known.get(precedents.key_of(*key))) for key in here]
        present = [file for file in found if file] + self._survey(list(known.values()))
        self.read = [file for file in present if file.role not in WRITTEN]
        if precedent is None:
            return None
        if isinstance(precedent, Precedent) and precedent.within:
            present = [self._as_if_untidied(file, precedent) for file in present]
        temps = () if rebuild else [place.path for place in self._outputs.values() if place.declared.temp]
        return precedents.compare(precedent, present, temps)

    def prepare(self) -> int:
        """Returns the bytes that were sent here."""
        found = {file.path for file in self.read if file.role == "input"}
        for place in self._inputs.values():
            if place.path not in found:
                hint = " (a declared path is no pattern: give its folder)" * bool(WILDCARD.search(place.path))
                raise Trouble("start", f"no such input: {legible(place.path)}{hint}")
        crossed = self._bring_in()
        for index, place in self._outputs.items():
            if tree := checksums.walk(place.here):
                time.sleep(max(0, checksums.unsettled_for(tree)))
                self._stamps[index] = _mark(place, tree)
            else:
                _make_parent(place.here)
        return crossed

    def collect(self) -> tuple[list[FileRecord], int]:
        """The outputs' records, and the bytes that were sent back."""
        trees = {}
        for index, place in self._outputs.items():
            tree = trees[index] = self._await_output(place)
            # A sandbox is new, so what was sent there may rightly be sent back as it is.
            if not tree or (index in self._stamps and self._stamps[index] == _mark(place, tree) and not place.staged):
                how = "left untouched" if tree else "not made"
                raise Trouble("output", f"output {legible(place.path)} was {how}", exit_code=None)
        if sum(len(trees[index]) for index, place in self._outputs.items() if place.staged) > MOST_ENTRIES:
            raise Trouble("output", f"a task can send back at most {MOST_ENTRIES:,} files", exit_code=None)
        listings = {index: self._take_output(index, tree) for index, tree in trees.items()}
        if staged := {index: listings[index] for index, place in self._outputs.items() if place.staged}:
            transfer.seal(self._site.supervisor, staged)
        redirected = (look_at(self._site.sums, key, key[1], self._keep_up, None) for key in self._redirected)
        records = [*(listing.record for listing in listings.values()), *filter(None, redirected)]
        return records, sum(each.record.size for each in staged.values())

    def mark_unsteady(self) -> None:
        """Call after the task has run. Were such a file put back as it was, the cache would serve a wrong result."""
        sent = {listing.record.path for listing in self._listings.values()}
        for file in self.read:
            if file.path not in sent:
                now = self._site.sums.record(file.role, file.path, file.path, self._keep_up, file)
                if now is None or now.sha256 != file.sha256:
                    file.stamp = UNSTEADY

    def _bring_in(self) -> int:
        """Other tasks may be using what is in the storage, so files get there only when they are whole."""
        crossed, site = 0, self._site
        names = {index: self._inputs[index].name for index in self._listings}
        drafts = {index: b".jobyard-%d" % index for index, name in names.items() if name.startswith(STORAGE + b"/")}
        for index, listing in self._listings.items():
            _make_parent(names[index])
            top = drafts.get(index, names[index])
            crossed += transfer.stage_in(site.supervisor, site.store, index, listing, top, self._pulse)
        for index, listing in self._listings.items():  # last, since inputs may overlap and be read-only
            transfer.set_modes(listing, drafts.get(index, names[index]))
        for index, draft in drafts.items():
            transfer.move(self._listings[index], draft, names[index])
        return crossed

    def _as_if_untidied(self, file: FileRecord, precedent: Precedent) -> FileRecord:
        for listing in self._listings.values():
            if listing.record is file:
                return precedents.with_temps(listing, temps) if (temps := precedent.within.get(file.path)) else file
        return as_if_untidied(self._site.sums, file, precedent, self._pulse)

    def _take_output(self, index: int, tree: checksums.Tree) -> Listing:
        place, site = self._outputs[index], self._site
        sent = transfer.stage_out(site.supervisor, index, place.here, tree) if place.staged else {}
        return site.sums.listing("output", place.path, place.here, tree, self._keep_up, passed=sent)

    def _applying(self, places: list[Place]) -> dict[int, Place]:
        return {
            at: place
            for at, place in enumerate(places)
            if not place.declared.where or self._site.meets(place.declared.where)
        }

    def _survey(self, known: list[FileRecord]) -> list[FileRecord]:
        wanted = [index for index, place in self._inputs.items() if place.staged]
        compare = bool(known) and any(place.staged for place in self._outputs.values())
        if not (wanted or compare):
            return []
        [surveyed] = transfer.ask_all(self._site.supervisor, [Survey(wanted, known, compare)], Surveyed, "start")
        self._listings = {index: listing for index, listing in zip(wanted, surveyed.inputs, strict=True) if listing}
        return [listing.record for listing in self._listings.values()] + surveyed.outputs

    def _await_output(self, place: Place) -> checksums.Tree:
        site, began, pause = self._site, time.monotonic(), 0.002
        late = False
        while not (tree := checksums.walk(place.here)) and not place.staged:
            if time.monotonic() - began > site.patience or site.supervisor.stop:
                site.patience = max(site.patience / 4, LEAST_LATE_SECONDS)
                return tree
            late = True
            time.sleep(pause := min(2 * pause, 0.1))
            self._keep_up()
            os.close(os.open(os.path.dirname(place.here.rstrip(b"/")) or b".", os.O_RDONLY))  # NFS then asks again
        if late:
            site.patience = LATE_SECONDS
        return tree

    def _keep_up(self) -> None:
        self._site.supervisor.attend()

    def _pulse(self) -> None:
        self._keep_up()
        if stop := self._site.supervisor.stop:
            raise Trouble(stop, "", exit_code=None)


def _mark(place: Place, tree: checksums.Tree) -> bytes:
    """Changes when an output is written, or is a link that is made anew."""
    return checksums.stamp([*tree, (b"", os.lstat(place.here))])


def _make_parent(path: bytes) -> None:
    parent = os.path.dirname(path.rstrip(b"/"))
    if parent and not os.path.isdir(parent):
        os.makedirs(parent, exist_ok=True)
