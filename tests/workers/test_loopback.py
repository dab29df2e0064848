import os
import sys
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import distributed
import psutil
import pytest
from support import linux_only, running, wait_until

from streamvec import StreamvecError, encode_texts
from streamvec.workers import cluster


def semaphores(process):
    """The inodes of the files in /dev/shm that a process has mapped."""
    with suppress(OSError):
        lines = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
        return {int(line.split()[4]) for line in lines if "/dev/shm/" in line}
    return set()


@linux_only
def test_a_local_cluster_admits_only_its_client_and_leaves_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before, security = set(psutil.Process().children(recursive=True)), cluster._temporary_credentials()
    with cluster._loopback(1, security) as address, cluster._connected(address, security) as client:
        assert client.submit(abs, -1).result() == 1
        family = set(psutil.Process().children(recursive=True)) - before
        made = set().union(*map(semaphores, family))

        trusting = distributed.Security.temporary()  # it accepts the cluster, so any refusal is the cluster's
        trusting.tls_ca_file = security.tls_ca_file
        for place, credentials in ((address.replace("tls:", "tcp:"), None), (address, trusting)):
            with pytest.raises(OSError):
                distributed.Client(place, security=credentials, timeout=1, set_as_default=False)

        pages = HTTPConnection("127.0.0.1", client.scheduler_info()["services"]["dashboard"])
        pages.request("GET", "/json/identity.json")
        assert pages.getresponse().status == 404
        pages.close()
    wait_until(lambda: not any(map(running, family)), 30)
    assert not list(tmp_path.iterdir())
    assert "Warning" not in capfd.readouterr().err
    assert made and not made & {entry.inode() for entry in os.scandir("/dev/shm")}


def test_a_local_cluster_does_not_start_without_credentials(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    with pytest.raises(StreamvecError, match="--dask local needs the extra `dask`"):
        encode_texts(["some words"], tmp_path / "corpus", dask="local")
