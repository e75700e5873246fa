from contextlib import ExitStack

import pytest

from tests.support.hosts import listen
from tests.support.yard import Yard


@pytest.fixture
def admit(yard, tmp_path):
    """Invites a user to the test's yard, which has no worker yet, and returns their own joined home."""
    listen(yard)
    with ExitStack() as homes:

        def admit(name, *options):
            user = homes.enter_context(Yard(tmp_path / name / "home", tmp_path / name / "work"))
            user.invitation = user.folder / "invitation"
            user.invitation.write_bytes(yard("invite", "user", name, *options).stdout)
            user("join", user.invitation)
            return user

        yield admit


@pytest.fixture
def alice(admit):
    return admit("alice")


@pytest.fixture
def bob(admit):
    return admit("bob")


@pytest.fixture
def shared_worker(yard, admit):
    return yard.add_worker("c1", "--cpus", 2, "--trust", "alice", "--trust", "bob")
