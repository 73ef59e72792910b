"""Which reader a path needs. The content decides, as names mislead."""

from pathlib import Path

import h5py

from genepanel.errors import GenepanelError
from genepanel.io.formats.annotated import read_h5ad
from genepanel.io.formats.text import read_text
from genepanel.io.orientation import Hints
from genepanel.io.reference import Contents
from genepanel.io.table import STDIN, read_tables


def read_contents(path: Path, hints: Hints) -> Contents:
    if path != STDIN and path.is_file() and (path.suffix == ".h5ad" or h5py.is_hdf5(path)):
        try:
            return read_h5ad(path)
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise GenepanelError(
                f"{path} cannot be read as h5ad ({error}). It may be cut short; copy or export it again."
            ) from error
    return read_text(read_tables(path)[0], hints)
