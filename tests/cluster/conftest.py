import pytest
from daskcluster import dask_cluster


@pytest.fixture(scope="package")
def cluster():
    """Each worker has one thread, so its results repeat."""
    with dask_cluster(2) as started:
        yield started


@pytest.fixture
def own_cluster():
    """With no worker yet, for a test that changes it."""
    with dask_cluster(0) as started:
        yield started
