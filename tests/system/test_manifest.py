import json
import shutil

import pytest

import streamvec
from streamvec.system.manifest import digest


@pytest.mark.parametrize(
    ("folder", "change"),
    [
        (".", {"model": "other"}),
        (".", {"config": {"schedule": {"epochs": 0}}}),
        (".", {"files": {"x" * 300: ""}}),
        ("snapshots/3", {"dim": 0}),
    ],
)
def test_nonsense_under_a_right_checksum_is_damage(topics_run, tmp_path, folder, change):
    path = shutil.copytree(topics_run.path, tmp_path / "run") / folder / "manifest.json"
    fields = json.loads(path.read_text()) | change
    del fields["checksum"]
    path.write_text(json.dumps(fields | {"checksum": digest(fields)}))
    with pytest.raises(streamvec.DamagedError):
        streamvec.verify(tmp_path / "run")
