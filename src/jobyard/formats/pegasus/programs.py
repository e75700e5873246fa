"""The program that a job's transformation stands for."""

import os
import re

from msgspec import Struct

from jobyard.formats.given import excerpt
from jobyard.formats.pegasus.catalogs import Catalogs, Listing, located, unreachable
from jobyard.formats.pegasus.entries import Entry, Remarks
from jobyard.formats.pegasus.jobs import file_name

_FULL_NAME = re.compile(r"(?:(.*?)::)?(.*?)(?::([^:]*))?", re.DOTALL)
_ARCHITECTURES = {"x86": "x86_64", "amd64": "x86_64", "arm64": "aarch64"}  # those that `uname -m` calls otherwise


class Executable(Struct, frozen=True):
    path: str  # as the task finds it
    staged: dict[str, str] = {}  # the programs sent along: their names in the sandbox, and where they lie
    holders: tuple[Entry, ...] = ()  # of profiles, the weakest first
    where: str = ""


def find_executable(job: Entry, catalogs: Catalogs, remarks: Remarks) -> Executable:
    wanted = job.text("namespace", ""), job.text("name"), job.text("version", "")
    if not catalogs.lists_transformations():
        remarks.add(job.origin, "there is no transformation catalog, so each job's name is looked up on PATH")
        return Executable(wanted[1])
    listing = _look_up(wanted, job, "name", catalogs)
    site = _site(listing)
    described = catalogs.site(site.text("name", ""))
    holders = (*([described] if described else []), listing.entry, site)
    path = f"./{file_name(listing.entry, 'name')}" if _is_stageable(site) else _installed_path(site, listing.folder)
    return Executable(path, _staged(listing, catalogs), holders, _requirement(site))


def _look_up(wanted: tuple[str, str, str], asker: Entry, key: str, catalogs: Catalogs) -> Listing:
    if listing := catalogs.transformation(*wanted):
        return listing
    namespace, name, version = wanted
    full_name = f"{namespace and namespace + '::'}{name}{version and ':' + version}"
    cure = "List it there, with a site that gives its pfn and its type, installed or stageable."
    raise asker.refused(key, f"the transformation catalog lacks {excerpt(full_name)}", cure)


def _site(listing: Listing) -> Entry:
    """Sites mean nothing here, so the best entry is one that needs no container, and whose file exists."""
    name = excerpt(listing.entry.text("name"))

    def drawbacks(site: Entry) -> tuple[bool, ...]:
        is_here = os.path.exists(located(site.text("pfn"), listing.folder) or "")
        return "container" in site, not is_here, site.text("name", "") != "local"

    sites = listing.entry.entries("sites", "a transformation's site")
    if not (on_linux := [site for site in sites if site.text("os.type", "linux").lower() == "linux"]):
        raise listing.entry.refused("sites", f"{name} has no site that runs Linux", "Add one, with os.type: linux.")
    best = min(on_linux, key=drawbacks)
    if "container" in best:
        cure = "Install it on the hosts, or make the pfn a script that starts the container."
        raise best.refused("container", f"{name} needs the container {excerpt(best.text('container'))}", cure)
    return best


def _is_stageable(site: Entry) -> bool:
    kind = site.text("type", "installed")
    if kind.lower() not in ("installed", "stageable"):
        raise site.refused("type", f"a program has no type {excerpt(kind)}", "Write installed or stageable.")
    return kind.lower() == "stageable"


def _installed_path(site: Entry, folder: str) -> str:
    pfn = site.text("pfn")
    path = located(pfn, folder) or ""
    if not os.path.isabs(path):
        raise site.refused("pfn", f"{excerpt(pfn)} is a URL, but its program is installed", "Make it stageable.")
    return path if "/" in pfn else pfn


def _staged(program: Listing, catalogs: Catalogs) -> dict[str, str]:
    """The program and all that it requires, unless they are installed."""
    staged: dict[str, str] = {}
    needed = [program]
    for listing in needed:
        if _is_stageable(site := _site(listing)):
            if not (place := located(site.text("pfn"), listing.folder)):
                raise unreachable(site)
            staged[file_name(listing.entry, "name")] = place
        for full_name in listing.entry.texts("requires"):
            parts = _FULL_NAME.fullmatch(full_name)
            assert parts
            required = _look_up((parts[1] or "", parts[2], parts[3] or ""), listing.entry, "requires", catalogs)
            if required not in needed:
                needed.append(required)
    return staged


def _requirement(site: Entry) -> str:
    architecture = site.text("arch", "").lower()
    return architecture and f"arch == {_ARCHITECTURES.get(architecture, architecture)!r}"
