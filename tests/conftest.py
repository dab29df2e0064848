import pytest
from hypothesis import settings
from manual import as_reader, readers_files  # noqa: F401 (fixtures)
from support import encode_lines, topic_lines, zipf_text

import streamvec

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The test that waits longest for timeouts goes first, so that others use the cores meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_hosts.py")


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    return encode_lines(topic_lines(), tmp_path_factory.mktemp("topics"))


@pytest.fixture(scope="session")
def topics_run(topics):
    model = streamvec.SparseCBOW(dim=32, sparsity=0.875)
    return streamvec.train(topics, topics.path.with_name("run"), model, epochs=3, lr=0.2, sample=0, workers=1)


@pytest.fixture(scope="session")
def topics_store(topics_run):
    return streamvec.export(topics_run, topics_run.path.with_name("vectors.lmdb"))


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """More words than the smallest budget holds."""
    folder = tmp_path_factory.mktemp("wide")
    return streamvec.encode(zipf_text(folder / "text.txt", 600_000, 40_000), folder / "corpus", workers=1)
