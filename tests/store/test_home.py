"""A home's version, its settings, and the owner file's races."""

import multiprocessing
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.json import encode
from msgspec.structs import replace

from jobyard.home.owner import Owner, claim, read_owner, release
from jobyard.home.paths import Home
from jobyard.home.settings import read_settings, remember
from jobyard.model.errors import Refused
from jobyard.model.process import ProcessId
from jobyard.store.database import VERSION

RIVALS = 6


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def myself():
    return Owner(ProcessId.of(os.getpid()), "socket")


def dead(started=1):
    """Its pid now belongs to another process: this one."""
    return Owner(replace(myself().process, started=started), "socket")


def test_a_home_of_a_newer_version_is_refused_untouched(yard):
    def files():
        return {path: path.is_dir() or path.read_bytes() for path in yard.home.rglob("*") if path.name != "jobyard.log"}

    yard.submit("--hold", "--", "true")
    yard("server", "stop")
    with closing(sqlite3.connect(yard.home / "jobyard.db")) as database:
        database.execute(f"PRAGMA user_version = {VERSION + 1}")
    before = files()
    assert b"newer Jobyard" in yard("submit", "--", "true", expect=2).stderr
    assert files() == before


@pytest.mark.parametrize("holder", [None, dead()], ids=["no owner", "a dead owner"])
def test_of_rivals_that_claim_at_once_exactly_one_wins(tmp_path, holder):
    homes = [Home(tmp_path / str(number)) for number in range(25)]
    for home in homes:
        os.mkdir(home.path)
        if holder:
            claim(home, holder)
    context = multiprocessing.get_context("fork")
    together, wins = context.Barrier(RIVALS, timeout=60), context.SimpleQueue()

    def compete():
        for home in homes:
            together.wait()
            if claim(home, myself()) == myself():
                wins.put((home.path, os.getpid()))
        together.wait()  # a winner that ended early could rightly be replaced

    rivals = [context.Process(target=compete) for _ in range(RIVALS)]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert [rival.exitcode for rival in rivals] == [0] * RIVALS
    assert [wins.get() for _ in homes] == [(home.path, read_owner(home).process.pid) for home in homes]
    assert wins.empty()
    assert all(os.listdir(home.path) == ["owner.json"] for home in homes)


def test_a_rival_that_died_while_replacing_a_dead_owner_blocks_nobody(home, monkeypatch):
    def die_before_the_last_step(source, target):
        if target == home.owner:
            raise SystemExit
        os.rename(source, target)

    claim(home, dead(1))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "replace", die_before_the_last_step)
        claim(home, dead(2))
    assert claim(home, myself()) == read_owner(home) == myself()
    assert os.listdir(home.path) == ["owner.json"]


def test_a_living_owner_is_neither_taken_over_nor_released_by_another(home):
    parent = Owner(ProcessId.of(os.getppid()), "socket")
    claim(home, parent)
    assert claim(home, myself(), lambda _: True) == parent
    release(home, myself())
    assert read_owner(home) == parent
    release(home, parent)
    assert read_owner(home) is None


def test_an_owner_on_another_host_is_replaced_only_on_request(home):
    afar = Owner(ProcessId("elsewhere", "another boot", 1, 1), "socket")
    claim(home, afar)
    assert claim(home, myself()) == afar
    assert claim(home, myself(), lambda _: True) == myself()


def test_an_owner_from_before_a_reboot_is_replaced(home):
    claim(home, Owner(replace(myself().process, boot="earlier"), "socket"))
    assert claim(home, myself()) == myself()


def test_a_damaged_owner_file_is_refused_and_left(home):
    Path(home.owner).write_bytes(cut_short := encode(dead())[:-5])
    with pytest.raises(Refused, match="damaged"):
        claim(home, myself())
    assert Path(home.owner).read_bytes() == cut_short


def test_remembering_a_setting_keeps_the_users_comments_and_link(home, tmp_path):
    dotfile = tmp_path / "dotfile.toml"
    dotfile.write_text("[worker]\ncpus = 3  # one is for me\n")
    os.symlink(dotfile, home.settings)
    remember(home, {"lease": "1m"})
    settings = read_settings(home)
    assert (settings.server.lease, settings.worker.cpus) == ("1m", 3)
    assert "# one is for me" in dotfile.read_text()
    assert os.path.islink(home.settings)
