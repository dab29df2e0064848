import pytest
from daskcluster import dask_cluster


@pytest.fixture(scope="module")
def cluster():
    """Each worker has one thread, so its results repeat. Even an idle cluster takes CPU time, so it does not last."""
    with dask_cluster(2) as started:
        yield started


@pytest.fixture
def own_cluster():
    """With no worker yet, for a test that changes it."""
    with dask_cluster(0) as started:
        yield started
