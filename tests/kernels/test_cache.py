import os
import shutil
from pathlib import Path

import pytest
from support import python

import streamvec
from streamvec.kernels import cache

KERNEL = """
from streamvec.kernels.compiler import kernel
from streamvec.kernels.part import step

@kernel
def after(number: int) -> int:
    return number + step()
"""
PART = """
from streamvec.kernels.compiler import inline
from streamvec.text.constants import STEP

@inline
def step() -> int:
    return STEP
"""


def install(folder):
    """A copy of the package with new times, and with one more kernel that is quick to compile."""
    package = folder / "streamvec"
    shutil.copytree(Path(streamvec.__file__).parent, package, copy_function=shutil.copyfile)
    (package / "kernels" / "tiny.py").write_text(KERNEL)
    (package / "kernels" / "part.py").write_text(PART)
    (package / "text" / "constants.py").write_text("STEP = 1")
    return package


def run_in(package, code):
    start = f"import sys; sys.path.insert(0, {str(package.parent)!r}); from streamvec import kernels"
    return python(f"{start}; {code}", env={"NUMBA_CACHE_DIR": str(package.parents[1] / "cache")}).strip()


def test_the_same_sources_elsewhere_reuse_the_compiled_code_and_changed_ones_do_not(tmp_path):
    result_and_hits = "after = kernels.tiny.after; print(after(1), len(after.stats.cache_hits))"
    first, second = install(tmp_path / "first"), install(tmp_path / "second")
    assert run_in(first, result_and_hits) == "2 0"
    assert run_in(second, result_and_hits) == "2 1"
    (second / "text" / "constants.py").write_text("STEP = 10")
    assert run_in(second, result_and_hits) == "11 0"


def test_an_edit_outdates_only_the_kernels_that_import_it(tmp_path):
    package, names = install(tmp_path / "copy"), ["tiny", "part", "text"]
    run_in(package, f"kernels.cache.mark_compiled({names})")
    (package / "kernels" / "part.py").write_text(PART.replace("return STEP", "return -STEP"))
    assert run_in(package, f"print(*kernels.cache.uncompiled({names}))") == "tiny part"


def test_compiling_deletes_only_our_folders_that_have_long_been_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "cache_folder", cache.cache_folder.__wrapped__)
    unused, used, foreign = cache.cache_folder("cbow"), cache.cache_folder("sampling"), tmp_path / "kernels-of-others"
    foreign.mkdir()
    for folder in (unused, used, foreign):
        os.utime(folder, (0, 0))
    cache.uncompiled(["sampling"])
    cache.mark_compiled(["text"])
    assert set(tmp_path.iterdir()) == {used, foreign, cache.cache_folder("text")}


def test_kernels_load_where_no_cache_can_be_written(tmp_path):
    package = install(tmp_path / "copy")
    (tmp_path / "cache").touch()
    assert run_in(package, "print(kernels.cache.cache_folder('tiny'), kernels.tiny.after(1))") == "None 2"


@pytest.mark.parametrize(
    "change",
    [("sys.version", "4"), ("importlib.metadata.version", str), ("streamvec.system.machine.cpu_features", str)],
)
def test_kernels_compiled_for_another_python_numba_or_cpu_count_as_missing(tmp_path, monkeypatch, change):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "cache_folder", cache.cache_folder.__wrapped__)
    cache.mark_compiled(["text"])
    assert cache.uncompiled(["text"]) == []
    monkeypatch.setattr(*change)
    assert cache.uncompiled(["text"]) == ["text"]
