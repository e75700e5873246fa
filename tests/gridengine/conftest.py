import pytest

from tests.support.schedulers import gridengine, gridengine_is_up, slurm, slurm_is_up  # noqa: F401
from tests.support.shims import Shims


@pytest.fixture
def shims(yard, tmp_path):
    return Shims(yard, tmp_path)
