from pathlib import Path

import numpy as np
import pytest
from planted import planted_counts
from scipy import sparse

from genepanel.data import matrix
from genepanel.messages import Messages
from genepanel.options import InputOptions
from genepanel.readers.load import load_reference


def read(adata, **options):
    adata.write_h5ad("cells.h5ad")
    return load_reference(Path("cells.h5ad"), InputOptions(**options), Messages())


@pytest.mark.parametrize("storage", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
def test_any_rows_come_back_from_any_storage_in_small_blocks(storage, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 700)
    adata = planted_counts()
    values = adata.X.toarray()
    adata.X = storage(values)
    rows = np.flatnonzero(np.random.default_rng(0).random(300) < 0.1)
    np.testing.assert_array_equal(read(adata).matrix.take(rows).toarray(), values[rows])


@pytest.mark.parametrize(
    ("stored", "chosen"),
    [
        ({"X": "scaled", "raw": "log", "umi": "counts"}, "umi"),
        ({"X": "scaled", "raw": "log"}, "raw"),
        ({"X": "log", "raw": "counts"}, "raw"),
        ({"X": "log", "unspliced": "counts", "ambiguous": "counts"}, "X"),
        ({"X": "scaled"}, "X"),
    ],
)
def test_counts_are_preferred_then_logs(stored, chosen):
    adata = planted_counts()
    logged = np.log1p(adata.X.toarray())
    forms = {"counts": adata.X, "log": logged, "scaled": (logged - logged.mean(0)) / logged.std(0)}
    for name, kind in reversed(stored.items()):
        if name in ("X", "raw"):
            adata.X = forms[kind]
            adata.raw = adata.copy() if name == "raw" else adata.raw and adata.raw.to_adata()
        else:
            adata.layers[name] = forms[kind]
    reference = read(adata)
    assert (reference.layer, reference.values) == (chosen, stored[chosen])
    assert read(adata, layer="X").values == stored["X"]


def test_raw_brings_its_own_genes():
    adata = planted_counts()
    adata.raw = adata.copy()
    reference = read(adata[:, 10:20].copy())
    assert reference.layer == "raw"
    assert list(reference.genes.names) == list(adata.var_names)
