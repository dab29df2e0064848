import pytest
from support import python


def test_kernels_load_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    code = "from streamvec import kernels; print(kernels.cache_folder(), kernels.sampling.subsample.__name__)"
    assert python(code, env={"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}) == "None subsample\n"


@pytest.mark.parametrize(
    "change",
    ["sys.version += '+'", "importlib.metadata.version = lambda name: '0'", "machine.cpu_features = lambda: 'sse2'"],
)
def test_kernels_compiled_for_another_python_numba_or_cpu_count_as_missing(tmp_path, change):
    def after(code):
        imports = "import importlib.metadata, sys; from streamvec import kernels; from streamvec.system import machine"
        return python(f"{imports}; {code}; print(kernels.uncompiled(['text']))", env={"NUMBA_CACHE_DIR": str(tmp_path)})

    assert after("kernels.mark_compiled(['text'])") == after("pass") == "[]\n"
    assert after(change) == "['text']\n"
