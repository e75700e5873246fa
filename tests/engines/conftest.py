from contextlib import closing

import pytest

from tests.engines.support import Sshd, StandIn
from tests.support.schedulers import gridengine, gridengine_is_up, scheduler, slurm, slurm_is_up  # noqa: F401


@pytest.fixture
def stand_in(yard):
    return StandIn(yard)


@pytest.fixture
def sshd(yard):
    with closing(Sshd(yard)) as sshd:
        yield sshd
