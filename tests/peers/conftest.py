from contextlib import ExitStack

import pytest

from tests.peers.sites import Site


@pytest.fixture
def found(tmp_path):
    """Makes a site with a listening server, and no worker yet."""
    with ExitStack() as sites:

        def found(name):
            site = sites.enter_context(Site(name, tmp_path / name))
            site("server", "start", "--no-local-worker", "--listen", "127.0.0.1:0")
            return site

        yield found
