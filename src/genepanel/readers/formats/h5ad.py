"""AnnData: in memory, in an h5ad file of any age, in a zarr store, or within MuData or SpatialData."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd

from genepanel.data.matrix import Layout, MemoryMatrix, StoredMatrix
from genepanel.limits import MOST_FEATURES, MOST_SAMPLES, check_limit, check_memory
from genepanel.readers.layer import Layer

if TYPE_CHECKING:
    from anndata import AnnData

Opener = Callable[[Path], AbstractContextManager[Any]]
SLOTS = ("obsm", "obsp", "uns")


def open_hdf5(path: Path) -> h5py.File:
    return h5py.File(path, "r")


def open_zarr(path: Path) -> AbstractContextManager[Any]:
    import zarr

    return nullcontext(zarr.open_group(str(path), mode="r"))


def read_anndata(adata: "AnnData", format: str = "AnnData") -> list[Layer]:
    stored = {"X": (adata.X, adata.var)}
    if adata.raw is not None:
        stored["raw"] = (adata.raw.X, adata.raw.var)
    stored |= {name: (values, adata.var) for name, values in adata.layers.items() if name is not None}

    def slots() -> dict[str, dict[str, Any]]:
        return {name: dict(getattr(adata, name)) for name in SLOTS}

    return [
        Layer(format, name, MemoryMatrix(x.tocsr() if hasattr(x, "tocsr") else x), var, adata.obs, slots=slots)
        for name, (x, var) in stored.items()
        if x is not None
    ]


def read_h5ad(path: Path) -> list[Layer]:
    import anndata

    with open_hdf5(path) as root:
        if isinstance(root["obs"], h5py.Group):
            return _read_group(open_hdf5, path, "h5ad")
        sizes: list[int] = []
        root.visititems(lambda name, node: sizes.append(getattr(node, "nbytes", 0)))
    # Before anndata 0.7 the tables were records, which only a full read converts.
    check_memory(path.name, sum(sizes), 3, "Save it again with a newer anndata, and it will be read in blocks.")
    with warnings.catch_warnings(action="ignore"):
        return read_anndata(anndata.read_h5ad(path), "h5ad")


def read_h5mu(path: Path) -> list[Layer]:
    """Each modality has its own cells, and the labels may lie in the table that they share."""
    with warnings.catch_warnings(action="ignore"), open_hdf5(path) as root:
        shared, modalities = _read_frame(root["obs"]), list(root["mod"])
    shared = shared[~shared.index.duplicated()]
    layers = []
    for modality in modalities:
        for layer in _read_group(open_hdf5, path, "h5mu", f"mod/{modality}/"):
            added = shared.drop(columns=layer.samples.columns, errors="ignore").reindex(layer.samples.index)
            layers.append(
                replace(layer, name=f"{modality}/{layer.name}", samples=pd.concat([layer.samples, added], axis=1))
            )
    return layers


def read_zarr(path: Path) -> list[Layer]:
    """From SpatialData, reads the tables. Cells are named by the column that links them to their shapes."""
    if (path / "obs").is_dir():
        return _read_group(open_zarr, path, "zarr")
    layers = []
    for table in sorted(obs.parent for obs in path.glob("table*/*/obs")):
        with open_zarr(table) as root:
            key = root.attrs.get("instance_key")
        for layer in _read_group(open_zarr, table, "SpatialData"):
            named = key in layer.samples and layer.samples[key].is_unique
            samples = layer.samples.set_axis(layer.samples[key].astype(str)) if named else layer.samples
            layers.append(replace(layer, name=f"{table.name}/{layer.name}", samples=samples))
    return layers


def _read_group(opener: Opener, path: Path, format: str, place: str = "") -> list[Layer]:
    layers = []
    # anndata remarks on old layouts and repeated names.
    with warnings.catch_warnings(action="ignore"), opener(path) as file:
        root = file[place] if place else file
        for table, limit in (("obs", MOST_SAMPLES), ("var", MOST_FEATURES)):
            index = root[table][root[table].attrs["_index"]]
            index = index if hasattr(index, "shape") else index.get("values", index.get("codes"))
            check_limit(path.name, (getattr(index, "shape", None) or (0,))[0], limit)
        samples, features = _read_frame(root["obs"]), _read_frame(root["var"])
        keys = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in sorted(root.get("layers", []))}
        for name, key in keys.items():
            if key not in root or root[key].attrs.get("encoding-type") == "null":
                continue
            node = root[key]
            encoding = node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", ""))
            layout: Layout = "csr" if "csr" in str(encoding) else "csc" if "csc" in str(encoding) else "dense"
            shape = node.shape if layout == "dense" else node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
            matrix = StoredMatrix(opener, path, place + key, layout, (int(shape[0]), int(shape[1])))
            own = _read_frame(root["raw/var"]) if key == "raw/X" else features
            layers.append(Layer(format, name, matrix, own, samples, slots=partial(_read_slots, opener, path, place)))
    return layers


def _read_frame(group: Any) -> pd.DataFrame:
    """SeuratDisk omits the attributes that identify a table to anndata, and does not link columns to categories."""
    from anndata.io import read_elem

    frame = read_elem(group)
    if isinstance(frame, dict):
        frame.pop("__categories", None)
        frame = pd.DataFrame(frame).set_index(group.attrs.get("_index", "_index")).rename_axis(None)
    for name in group.get("__categories", ()):
        if name in frame and frame[name].dtype.kind in "iu":
            categories, codes = read_elem(group["__categories"][name]), frame[name].to_numpy(np.int64)
            frame[name] = pd.Categorical.from_codes(np.where(codes < len(categories), codes.clip(-1), -1), categories)
    return frame


def _read_slots(opener: Opener, path: Path, place: str) -> dict[str, dict[str, Any]]:
    from anndata.io import read_elem

    with warnings.catch_warnings(action="ignore"), opener(path) as root:
        return {name: dict(read_elem(root[place + name])) for name in SLOTS if place + name in root}
