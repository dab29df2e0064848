import csv

import numpy as np
import pytest
from support import make_store

TOPICS, WORDS = 12, 8


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The word t3w7 has most of dimension 3, and a little of two others."""
    random = np.random.default_rng(0)
    dense = np.repeat(np.eye(TOPICS), WORDS, axis=0)
    for row in dense:
        row[random.choice(TOPICS, 2)] += 0.3
    words = [f"t{topic}w{word}" for topic in range(TOPICS) for word in range(WORDS)]
    return make_store(tmp_path_factory.mktemp("themes") / "store", dense, words).path


@pytest.fixture
def text():
    """Give a text of 20 words, which are drawn from the topics that are named."""
    random = np.random.default_rng(0)
    return lambda *topics: " ".join(f"t{random.choice(topics)}w{word}" for word in random.integers(WORDS, size=20))


@pytest.fixture
def table(tmp_path):
    """Write rows as a CSV file, the first being its header."""

    def write(*rows):
        with (tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return tmp_path / "table.csv"

    return write
