"""Which reader a path needs. The content decides wherever it can, as names mislead."""

import zlib
from collections.abc import Callable
from pathlib import Path

import h5py

from genepanel.errors import GenepanelError
from genepanel.readers.formats.annotated import open_hdf5, read_h5ad, read_zarr
from genepanel.readers.formats.loom import read_loom
from genepanel.readers.formats.tenx import find_matrix, is_matrix_market, matrix_groups, read_10x_h5, read_10x_mtx
from genepanel.readers.formats.text import read_text
from genepanel.readers.formats.vendors import find_table, with_cell_table
from genepanel.readers.orientation import Hints
from genepanel.readers.reference import Contents
from genepanel.readers.table import STDIN, read_tables


def read_contents(path: Path, hints: Hints, layer: str | None) -> Contents:
    if path.is_dir() and not _is_zarr(path):
        path = find_table(path) or find_matrix(path)
    return with_cell_table(_read_file(path, hints, layer), path)


def _is_zarr(path: Path) -> bool:
    return (path / ".zgroup").exists() or (path / "zarr.json").exists()


def _read_file(path: Path, hints: Hints, layer: str | None) -> Contents:
    if path != STDIN and not path.exists():
        raise GenepanelError(f"{path} does not exist. Check the path.")
    try:
        if path.is_dir():
            return read_zarr(path)
        if is_matrix_market(path):
            return read_10x_mtx(path)
        if path.is_file() and (path.suffix in (".h5ad", ".h5", ".loom") or h5py.is_hdf5(path)):
            return _hdf5_reader(path)(path)
    except PermissionError as error:
        raise GenepanelError(f"{path} cannot be read: permission denied.") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, EOFError, zlib.error) as error:
        raise GenepanelError(
            f"{path} cannot be read ({error}). It may be cut short; copy or export it again."
        ) from error
    return read_text(read_tables(path), hints, layer)


def _hdf5_reader(path: Path) -> Callable[[Path], Contents]:
    with open_hdf5(path) as root:
        if "obs" in root and "mod" not in root:
            return read_h5ad
        if "row_attrs" in root:
            return read_loom
        if matrix_groups(root):
            return read_10x_h5
    raise GenepanelError(f"{path.name} is an HDF5 file, but not h5ad, loom or a 10x matrix. Export its RNA as h5ad.")
