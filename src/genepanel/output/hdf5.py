"""Writing HDF5 files so that a full disk is an ordinary error."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class _DeferringFile(io.FileIO):
    """Hides the first write error from HDF5, which cannot close a file after a failed write and may then crash."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        whole = remaining = memoryview(data).cast("B")
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)  # HDF5 expects zeros past the end
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


class Hdf5File(h5py.File):
    def __init__(self, file: _DeferringFile) -> None:
        super().__init__(file, "w")
        self._file = file

    def check(self) -> None:
        """Raise any error so far. A long write calls this between blocks, to stop early."""
        if self._file.error:
            raise self._file.error


@contextmanager
def new_hdf5(path: Path) -> Iterator[Hdf5File]:
    with _DeferringFile(path, "w+") as file:
        try:
            with Hdf5File(file) as root:
                yield root
        except Exception:
            if not file.error:  # otherwise this is only a consequence
                raise
        if file.error:
            raise file.error
