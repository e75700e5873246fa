import pytest


@pytest.fixture
def yard(yard):
    """Two CPUs, whichever machine runs the tests."""
    yard.configure('[worker]\nname = "here"\ncpus = 2\nmem = "4G"\n')
    return yard
