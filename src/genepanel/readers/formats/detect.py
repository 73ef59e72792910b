"""Choose the reader for a path. The content decides where possible, because file names can be wrong."""

import zlib
from collections.abc import Callable
from pathlib import Path

import h5py

from genepanel.errors import GenepanelError, listing
from genepanel.messages import Messages
from genepanel.readers.formats.cell_table import with_cell_table
from genepanel.readers.formats.folders import find_counts, is_folder_of_files
from genepanel.readers.formats.h5ad import open_hdf5, read_h5ad, read_h5mu, read_zarr
from genepanel.readers.formats.loom import read_loom
from genepanel.readers.formats.matrix_market import is_matrix_market, read_matrix_market
from genepanel.readers.formats.r_containers import read_r
from genepanel.readers.formats.tenx import matrix_groups, read_10x_h5
from genepanel.readers.formats.text import read_text
from genepanel.readers.layer import Layer
from genepanel.readers.orientation import Hints
from genepanel.readers.table import STDIN, display_name, is_r_data, parse_tables, read_bytes


def read_layers(path: Path, hints: Hints, layer: str | None, messages: Messages) -> list[Layer]:
    if path != STDIN and not path.exists():
        raise GenepanelError(f"{path} does not exist. Check the path.")
    if is_folder_of_files(folder := path):
        path, *others = find_counts(folder, messages)
        if others:
            names = [str(one.relative_to(folder)) for one in (path, *others)]
            raise GenepanelError(
                f"{folder} holds several matrices ({listing(names, 4)}). Give the paths of those that you want."
            )
    return [with_cell_table(one, path, messages) for one in _read_file(path, hints, layer, messages)]


def _read_file(path: Path, hints: Hints, layer: str | None, messages: Messages) -> list[Layer]:
    try:
        if path.is_dir():
            return read_zarr(path)
        if is_matrix_market(path):
            return [read_matrix_market(path, hints.genes_in)]
        if path.is_file() and (path.suffix in (".h5ad", ".h5", ".h5mu", ".loom") or h5py.is_hdf5(path)):
            return _hdf5_reader(path)(path)
    except PermissionError as error:
        raise GenepanelError(f"{path} cannot be read: permission denied.") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, EOFError, zlib.error) as error:
        raise GenepanelError(
            f"{path} cannot be read ({error}). It may be cut short; copy or export it again."
        ) from error
    content, name = read_bytes(path), display_name(path)
    if is_r_data(content):
        return read_r(content, name, messages)
    tables = parse_tables(content, name)
    del content  # as large as the tables
    return [read_text(tables, hints, layer)]


def _hdf5_reader(path: Path) -> Callable[[Path], list[Layer]]:
    with open_hdf5(path) as root:
        if "obs" in root:
            return read_h5mu if "mod" in root else read_h5ad
        if "row_attrs" in root:
            return read_loom
        if matrix_groups(root):
            return read_10x_h5
    raise GenepanelError(
        f"{path.name} is an HDF5 file, but not in h5ad, h5mu, loom or 10x format. Export its RNA data as h5ad."
    )
