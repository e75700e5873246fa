import pytest


@pytest.fixture
def yard(yard):
    """The same host, whichever machine runs the tests."""
    yard.configure('[worker]\nname = "here"\ncpus = 4\nmem = "4G"\nresource = {licence = 3}\n')
    return yard
