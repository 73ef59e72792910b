"""R's serialisation format, as "R Internals" describes it, and the objects of Seurat and Bioconductor in it."""

import struct
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

S4 = object()


@dataclass
class Object:
    value: object
    attributes: dict = field(default_factory=dict)


def _ints(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


def _string(text):
    return _ints(9 | 8 << 12, len(text.encode())) + text.encode()


def _pairs(named):
    pairs = (_ints(2 | 1 << 10, 1) + _string(name) + _item(value) for name, value in named.items())
    return b"".join(pairs) + _ints(254)


def _item(thing):
    value, attributes = (thing.value, thing.attributes) if isinstance(thing, Object) else (thing, {})
    if isinstance(value, dict):
        value, attributes = tuple(value.values()), attributes | {"names": list(value)}
    if value is None:
        return _ints(254)
    if value is S4:
        kind, body = 25, b""
    elif isinstance(value, tuple):
        kind, body = 19, _ints(len(value)) + b"".join(map(_item, value))
    elif isinstance(value, list):
        kind, body = 16, _ints(len(value)) + b"".join(map(_string, value))
    else:
        kind, stored = {"f": (14, ">f8"), "i": (13, ">i4"), "b": (10, ">i4")}[value.dtype.kind]
        attributes = attributes | ({"dim": np.array(value.shape)} if value.ndim > 1 else {})
        body = _ints(value.size) + value.astype(stored).tobytes("F")
    return _ints(kind | bool(attributes) << 9) + body + (_pairs(attributes) if attributes else b"")


def rds(thing):
    return b"X\n" + _ints(2, 0x40300, 0x20300) + _item(thing)


def rda(**things):
    return b"RDX2\nX\n" + _ints(2, 0x40300, 0x20300) + _pairs(things)


def s4(name, slots):
    return Object(S4, slots | {"class": [name]})


def _column(cells):
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.to_numpy() if cells.dtype.kind in "fib" else list(cells)
    codes = np.where(cells.cat.codes < 0, -(2**31), cells.cat.codes.astype(int) + 1)
    return Object(codes, {"levels": list(cells.cat.categories), "class": ["factor"]})


def data_frame(table):
    columns = {name: _column(cells) for name, cells in table.items()}
    return Object(columns, {"row.names": list(table.index), "class": ["data.frame"]})


def sparse_matrix(frame, named=True):
    values = sparse.csc_matrix(frame.T.to_numpy(float))
    names = (list(frame.columns), list(frame.index)) if named else (None, None)
    parts = {"i": values.indices, "p": values.indptr, "x": values.data}
    return s4("dgCMatrix", parts | {"Dim": np.array(values.shape), "Dimnames": names})


def assay(counts, name="Assay"):
    layers = {"counts": sparse_matrix(counts), "data": sparse_matrix(np.log1p(counts)), "scale.data": np.zeros((0, 0))}
    return s4(name, layers | {"meta.features": data_frame(counts.T[[]])})


def split_assay(pieces, marks="12"):
    names = [f"counts.{mark}" for mark in marks]
    genes = [*pieces[0].columns, *pieces[1].columns.difference(pieces[0].columns, sort=False)]
    cells = list(dict.fromkeys(cell for piece in pieces for cell in piece.index))
    maps = {
        axis: Object(np.column_stack([np.isin(all, own) for own in owned]), {"dimnames": (all, names)})
        for axis, all, owned in (
            ("cells", cells, [piece.index for piece in pieces]),
            ("features", genes, [piece.columns for piece in pieces]),
        )
    }
    layers = {name: sparse_matrix(piece, False) for name, piece in zip(names, pieces, strict=True)}
    return s4("Assay5", {"layers": layers, **maps})


def seurat(frame, cells=None, **assays):
    return s4("Seurat", {"assays": assays, "meta.data": data_frame(frame[[]] if cells is None else cells)})


def experiment(frame, places=None):
    layers = {"logcounts": np.log1p(frame.T.to_numpy(float)), "counts": sparse_matrix(frame, False)}
    slots = {
        "assays": s4("SimpleAssays", {"data": s4("SimpleList", {"listData": layers})}),
        "colData": s4("DFrame", {"rownames": list(frame.index), "listData": ()}),
        "int_colData": s4("DFrame", {"listData": {"spatialCoords": places}}),
        "NAMES": list(frame.columns),
    }
    return s4("SingleCellExperiment" if places is None else "SpatialExperiment", slots)
