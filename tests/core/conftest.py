import pytest

from tests.simulator.world import World


@pytest.fixture
def yard():
    """A simulated one, with a lease of a minute. It checks the promises after every event."""
    world = World()
    yield world
    world.server.store.close()
