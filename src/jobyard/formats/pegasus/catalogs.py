"""Where a workflow's programs, files and sites are described."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from jobyard.formats.given import excerpt
from jobyard.formats.pegasus.entries import Entry
from jobyard.model.errors import Refused

_FETCHABLE = ("http", "https", "ftp", "s3", "gs")


class Listing(NamedTuple):
    entry: Entry
    folder: str  # of its catalog, where its relative paths start


class Catalogs:
    """What was added first counts, and then what the enclosing workflow has."""

    def __init__(self, outer: "Catalogs | None") -> None:
        self._outer = outer
        self._transformations: dict[str, list[Listing]] = defaultdict(list)
        self._replicas: dict[str, Listing] = {}
        self._patterns: list[tuple[re.Pattern[str], Listing]] = []
        self._sites: dict[str, Entry] = {}

    def add(self, catalog: Entry, folder: str) -> None:
        for entry in catalog.entries("transformations", "a transformation"):
            self._transformations[entry.text("name")].append(Listing(entry, folder))
        for entry in catalog.entries("replicas", "a replica"):
            if entry.flag("regex"):
                self._patterns.append((_pattern(entry), Listing(entry, folder)))
            else:
                self._replicas.setdefault(os.path.normpath(entry.text("lfn")), Listing(entry, folder))
        for entry in catalog.entries("sites", "a site"):
            self._sites.setdefault(entry.text("name"), entry)

    def lists_transformations(self) -> bool:
        return any(catalogs._transformations for catalogs in self._outwards())

    def transformation(self, namespace: str, name: str, version: str) -> Listing | None:
        """The exact one, or else one that differs only where either side is silent."""
        for catalogs in self._outwards():
            listings = catalogs._transformations.get(name, [])
            for is_exact in (True, False):
                for listing in listings:
                    pairs = (
                        (namespace, listing.entry.text("namespace", "")),
                        (version, listing.entry.text("version", "")),
                    )
                    if all(ours == theirs or not (is_exact or (ours and theirs)) for ours, theirs in pairs):
                        return listing
        return None

    def replica(self, name: str) -> tuple[Listing, tuple[str, ...]] | None:
        """With what its `[0]`, `[1]`... stand for, if it is a pattern."""
        for catalogs in self._outwards():
            if listing := catalogs._replicas.get(name):
                return listing, ()
            for pattern, listing in catalogs._patterns:
                if found := pattern.fullmatch(name):
                    return listing, (name, *found.groups(""))
        return None

    def location(self, name: str) -> str | None:
        """The best of a file's replicas: one that is here, else one that can be fetched."""
        if not (found := self.replica(name)):
            return None
        (entry, folder), groups = found
        copies = entry.entries("pfns", "a replica's location") or [entry]
        places = [located(_substituted(copy.text("pfn"), groups), folder) for copy in copies]
        if not (usable := [place for place in places if place]):
            raise unreachable(copies[0])
        return min(usable, key=lambda place: (not os.path.exists(place), os.path.isabs(place)))

    def site(self, name: str) -> Entry | None:
        return next((catalogs._sites[name] for catalogs in self._outwards() if name in catalogs._sites), None)

    def _outwards(self) -> Iterator["Catalogs"]:
        yield self
        if self._outer:
            yield from self._outer._outwards()


def located(pfn: str, folder: str) -> str | None:
    """A physical file name as an absolute path or a URL, unless it is beyond reach."""
    scheme, is_url, rest = pfn.partition("://")
    if not is_url or scheme.lower() == "file":
        path = rest.removeprefix("localhost") if rest.startswith("localhost/") else rest or pfn
        return os.path.normpath(os.path.join(folder, path))
    return pfn if scheme.lower() in _FETCHABLE else None


def unreachable(entry: Entry) -> Refused:
    cure = f"Copy it here and give its path, or give a URL of one of these kinds: {', '.join(_FETCHABLE)}."
    return entry.refused("pfn", f"{excerpt(entry.text('pfn'))} cannot be fetched", cure)


def _pattern(replica: Entry) -> re.Pattern[str]:
    try:
        return re.compile(replica.text("lfn"))
    except (re.error, RecursionError, OverflowError) as error:
        raise replica.refused("lfn", f"it is not a regular expression ({error})", "Mend it, or drop `regex`.") from None


def _substituted(pfn: str, groups: tuple[str, ...]) -> str:
    by_mark = {f"[{number}]": group for number, group in enumerate(groups)}
    return re.sub(r"\[[0-9]+\]", lambda found: by_mark.get(found[0], found[0]), pfn)
