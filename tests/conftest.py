import signal

import pytest
from hypothesis import settings

from tests.support.yard import Yard

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background jobs ignore SIGINT, and under nohup SIGHUP too. What the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def yard(tmp_path):
    """A home of its own, and a folder to work in. The server starts with the first command."""
    with Yard(tmp_path / "home", tmp_path / "work") as yard:
        yield yard
