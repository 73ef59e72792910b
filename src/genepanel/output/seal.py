"""Knowing an HDF5 file for one of ours that nobody has changed, so that --force can cost no one's work."""

import hashlib
from pathlib import Path

MARK = b"genepanel seal "
LENGTH = len(MARK) + 64
BLOCK = 1 << 22


def seal(path: Path) -> None:
    """After the end of the file's own address space, where HDF5 does not look."""
    ending = _seal_of(path, path.stat().st_size)
    with path.open("ab") as file:
        file.write(ending)


def is_sealed(path: Path) -> bool:
    """False too for a copy that was given another name."""
    if not path.is_file() or (size := path.stat().st_size - LENGTH) < 0:
        return False
    with path.open("rb") as file:
        file.seek(size)
        ending = file.read()
    return ending.startswith(MARK) and ending == _seal_of(path, size)


def _seal_of(path: Path, size: int) -> bytes:
    digest = hashlib.sha256(path.name.encode(errors="replace"))
    with path.open("rb") as file:
        for start in range(0, size, BLOCK):
            digest.update(file.read(min(BLOCK, size - start)))
    return MARK + digest.hexdigest().encode()
