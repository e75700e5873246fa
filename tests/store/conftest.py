from contextlib import closing

import pytest

from jobyard.store.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(str(tmp_path / "jobyard.db"), str(tmp_path / "packs"))) as store:
        yield store
