"""AnnData: in memory, in an h5ad file of any age, or in a zarr store."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import pandas as pd

from genepanel.limits import MOST_FEATURES, MOST_SAMPLES, check_limit
from genepanel.readers.matrix import Layout, MemoryMatrix, StoredMatrix
from genepanel.readers.reference import Contents, StoredLayer

if TYPE_CHECKING:
    from anndata import AnnData


def open_hdf5(path: Path) -> h5py.File:
    return h5py.File(path, "r")


def open_zarr(path: Path) -> AbstractContextManager[Any]:
    import zarr

    return nullcontext(zarr.open_group(str(path), mode="r"))


def read_zarr(path: Path) -> Contents:
    with warnings.catch_warnings(), open_zarr(path) as root:
        warnings.simplefilter("ignore")
        return _read_group(root, open_zarr, path, "zarr")


def read_h5ad(path: Path) -> Contents:
    import anndata

    with warnings.catch_warnings(), open_hdf5(path) as root:
        warnings.simplefilter("ignore")  # anndata remarks on old layouts and repeated names
        if not isinstance(root["obs"], h5py.Group):
            # Before anndata 0.7 the tables were records, which only a full read converts.
            return read_anndata(anndata.read_h5ad(path), "h5ad")
        return _read_group(root, open_hdf5, path, "h5ad")


def read_anndata(adata: "AnnData", format: str = "AnnData") -> Contents:
    stored = {"X": (adata.X, adata.var)}
    if adata.raw is not None:
        stored["raw"] = (adata.raw.X, adata.raw.var)
    stored |= {name: (values, adata.var) for name, values in adata.layers.items() if name is not None}
    layers = [
        StoredLayer(name, MemoryMatrix(values.tocsr() if hasattr(values, "tocsr") else values), features)
        for name, (values, features) in stored.items()
        if values is not None
    ]
    return Contents(format, layers, pd.DataFrame(adata.obs))


def _read_group(root: Any, opener: Any, path: Path, format: str) -> Contents:
    from anndata.io import read_elem

    for table, limit in (("obs", MOST_SAMPLES), ("var", MOST_FEATURES)):
        index = root[table][root[table].attrs["_index"]]
        check_limit(path.name, (getattr(index, "shape", None) or (0,))[0], limit)
    samples, features = read_elem(root["obs"]), read_elem(root["var"])
    keys = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in sorted(root.get("layers", []))}
    layers = []
    for name, key in keys.items():
        if key not in root or root[key].attrs.get("encoding-type") == "null":
            continue
        node = root[key]
        own_features = read_elem(root["raw/var"]) if key == "raw/X" else features
        encoding = node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", ""))
        layout: Layout = "csr" if "csr" in str(encoding) else "csc" if "csc" in str(encoding) else "dense"
        shape = node.shape if layout == "dense" else node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
        matrix = StoredMatrix(opener, path, key, layout, (int(shape[0]), int(shape[1])))
        layers.append(StoredLayer(name, matrix, own_features))
    return Contents(format, layers, samples)
