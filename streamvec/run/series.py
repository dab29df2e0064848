"""Numbered folders, each published whole."""

from pathlib import Path

from streamvec.atomic import discard, remove


class Series:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def path(self, number: int) -> Path:
        return self.folder / str(number)

    def keep_last(self, count: int) -> None:
        for number in self.numbers()[::-1][count:]:
            discard(self.path(number))

    def sweep(self) -> None:
        """Delete what a killed writer left half done."""
        for pattern in (".*.draft", ".*.old"):
            for path in self.folder.glob(pattern):
                remove(path)
