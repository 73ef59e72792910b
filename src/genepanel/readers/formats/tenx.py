"""The HDF5 files of Cell Ranger, Space Ranger and Xenium."""

from pathlib import Path

import h5py
import pandas as pd

from genepanel.data.matrix import StoredMatrix
from genepanel.limits import MOST_FEATURES, MOST_SAMPLES, check_limit
from genepanel.readers.formats.h5ad import open_hdf5
from genepanel.readers.layer import Layer


def matrix_groups(root: h5py.File) -> list[str]:
    """`matrix` since Cell Ranger 3, and one group for each genome before."""
    return [name for name, node in root.items() if isinstance(node, h5py.Group) and {"barcodes", "indptr"} <= set(node)]


def read_10x_h5(path: Path) -> list[Layer]:
    layers = []
    with open_hdf5(path) as root:
        for name in matrix_groups(root):
            group = root[name]
            genes, cells = map(int, group["shape"][:])
            check_limit(path.name, genes, MOST_FEATURES)
            check_limit(path.name, cells, MOST_SAMPLES)
            keys = {"gene_ids": "genes", "symbol": "gene_names"}
            if "features" in group:
                keys = {"gene_ids": "features/id", "symbol": "features/name", "feature_types": "features/feature_type"}
            features = pd.DataFrame({column: group[key].asstr("utf-8")[:] for column, key in keys.items()})
            # Compressed columns of genes × cells are compressed rows of cells × genes.
            matrix = StoredMatrix(open_hdf5, path, name, "csr", (cells, genes))
            samples = pd.DataFrame(index=group["barcodes"].asstr("utf-8")[:])
            layers.append(Layer("10x h5", name, matrix, features.set_index("gene_ids", drop=False), samples, "rows"))
    return layers
