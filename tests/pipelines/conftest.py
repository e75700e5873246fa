import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.pipelines.site import Site
from tests.pipelines.web import Web
from tests.support.hosts import amended, invite, listen, port_of
from tests.support.relay import Relay

SETTINGS = '[worker]\nname = "here"\ncpus = 4\nmem = "4G"\n'


@pytest.fixture
def yard(tmp_path):
    """For tests that start, stop or kill parts of Jobyard."""
    with Site(tmp_path / "home", tmp_path / "work") as yard:
        yard.configure(SETTINGS)
        yield yard


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    top = tmp_path_factory.mktemp("shared")
    with Site(top / "home", top) as yard:
        yard.configure(SETTINGS)
        yard("server", "start")
        yield yard


@pytest.fixture
def site(shared, tmp_path):
    """An empty folder, on a server that the module's tests share."""
    shared.folder = tmp_path / "work"
    shared.folder.mkdir()
    return shared


@pytest.fixture
def web(tmp_path):
    pytest.importorskip("fsspec.implementations.http")
    with Web(tmp_path / "web") as web:
        yield web


@pytest.fixture
def other_disk(tmp_path):
    """A folder on another file system than the test's own."""
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("/dev/shm is not another file system here")
    folder = tempfile.mkdtemp(dir="/dev/shm")
    yield Path(folder)
    shutil.rmtree(folder)


@pytest.fixture
def invitation(yard):
    """To a server that has no worker of its own."""
    listen(yard)
    return invite(yard)


@pytest.fixture
def link(yard, invitation):
    """To the server from the host `far`, its only one."""
    with Relay(port_of(invitation)) as link:
        link.join = lambda: yard.add_worker("far", "--cpus", 1, "--join", amended(invitation, port=link.port))
        link.worker = link.join()
        yield link
