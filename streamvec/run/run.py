"""A run, as a user sees it."""

from streamvec.arrays import Array
from streamvec.atomic import StrPath
from streamvec.errors import StreamvecError
from streamvec.manifest import verify_files
from streamvec.run.folder import RunFolder
from streamvec.run.tables import read_array


class Run:
    """What `train` has written. `streamvec.info` describes it, and `streamvec.export` gives its vectors."""

    def __init__(self, path: StrPath) -> None:
        self._folder = RunFolder(path)
        self.path = self._folder.path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, model={self._folder.manifest.model!r}, progress={self.progress:.3g})"

    @property
    def progress(self) -> float:
        """The share of training that is saved, from 0 to 1."""
        return self._folder.progress

    def atoms(self, epoch: int | None = None) -> Array:
        """SPVEC's dictionary, an atom in each row. A word's dense vector is `code @ atoms`."""
        with RunFolder.open(self.path) as run, run.snapshot_in_use(epoch) as snapshot:
            if not (snapshot.folder / "atoms").exists():
                raise StreamvecError(f"{self.path} has no atoms: it is a run of {run.manifest.model}, not of spvec.")
            files = {name: value for name, value in snapshot.manifest.files.items() if name.startswith("atoms/")}
            verify_files(snapshot.folder, files)
            return read_array(snapshot.folder / "atoms")
