"""Loom: dense genes × cells in HDF5, with attributes for rows and columns."""

import html
from pathlib import Path

import h5py
import pandas as pd

from genepanel.data.matrix import StoredMatrix
from genepanel.errors import GenepanelError
from genepanel.limits import MOST_FEATURES, MOST_SAMPLES, check_limit
from genepanel.readers.formats.h5ad import open_hdf5
from genepanel.readers.layer import Layer

GENE_ATTRIBUTES = ("Gene", "var_names", "gene_names", "gene_name", "Accession", "gene", "Name")
CELL_ATTRIBUTES = ("CellID", "obs_names", "cell_names", "Name")


def read_loom(path: Path) -> list[Layer]:
    with open_hdf5(path) as root:
        genes, cells = root["matrix"].shape
        check_limit(path.name, genes, MOST_FEATURES)
        check_limit(path.name, cells, MOST_SAMPLES)
        features = _attributes(root["row_attrs"], genes, GENE_ATTRIBUTES)
        samples = _attributes(root["col_attrs"], cells, CELL_ATTRIBUTES)
        keys = {"matrix": "matrix"} | {name: f"layers/{name}" for name in root.get("layers", [])}
    if isinstance(features.index, pd.RangeIndex):
        raise GenepanelError(f"{path.name} has no gene names. Add a row attribute called Gene.")
    matrices = {name: StoredMatrix(open_hdf5, path, key, "dense by gene", (cells, genes)) for name, key in keys.items()}
    return [Layer("loom", name, matrix, features, samples, "rows") for name, matrix in matrices.items()]


def _attributes(group: h5py.Group, length: int, index_names: tuple[str, ...]) -> pd.DataFrame:
    columns = {
        # Loom 2 stores other than ASCII as XML entities.
        name: [html.unescape(text) for text in node.asstr("utf-8")[:]]
        if h5py.check_string_dtype(node.dtype)
        else node[:]
        for name, node in group.items()
        if getattr(node, "shape", None) == (length,)
    }
    frame = pd.DataFrame(columns, index=pd.RangeIndex(length))
    return next((frame.set_index(name) for name in index_names if name in frame), frame)
