from support import python

import streamvec


def test_every_public_name_loads():
    assert {"open", "build", "Store"} <= set(dir(streamvec))
    for name in set(dir(streamvec)) - {"__version__"}:
        assert getattr(streamvec, name).__name__ == name


def test_a_star_import_hides_no_built_in_and_needs_no_extra():
    code = "import sys; sys.modules['sklearn'] = None; from streamvec import *; print(open.__module__, build.__name__)"
    assert python(code).lstrip("_") == "io build\n"
