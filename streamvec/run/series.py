"""Numbered folders, each published whole."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from streamvec import locks
from streamvec.atomic import discard, remove


class Series:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def path(self, number: int) -> Path:
        return self.folder / str(number)

    def keep_last(self, count: int) -> None:
        """Delete the others, but for those that a command is reading. Those go next time."""
        for number in self.numbers()[::-1][count:]:
            with suppress(locks.InUseError), locks.replacing(self.path(number)):
                discard(self.path(number))

    @contextmanager
    def in_use(self, number: int) -> Iterator[Path | None]:
        """The folder, which the trainer neither deletes nor replaces during this block. None if it has just gone."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locks.reading(self.path(number)))
                found = self.path(number).exists()
            except locks.InUseError:
                found = False
            yield self.path(number) if found else None

    def sweep(self) -> None:
        """Delete what a killed writer left half done."""
        for pattern in (".*.draft", ".*.old"):
            for path in self.folder.glob(pattern):
                remove(path)
