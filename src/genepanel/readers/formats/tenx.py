"""What Cell Ranger, Space Ranger and Xenium write: an HDF5 file, or a folder around a Matrix Market file."""

from pathlib import Path

import h5py
import pandas as pd
from scipy.io import mminfo, mmread

from genepanel.errors import GenepanelError, listing
from genepanel.limits import MOST_FEATURES, MOST_SAMPLES, check_limit, free_memory
from genepanel.readers.formats.annotated import open_hdf5
from genepanel.readers.matrix import MemoryMatrix, StoredMatrix, as_csr
from genepanel.readers.reference import Contents, StoredLayer

MEMORY_PER_ENTRY = 40  # bytes, while coordinates turn into rows
PREFERRED = ("filtered_feature_bc_matrix", "cell_feature_matrix", "filtered_gene_bc_matrices", "filtered")


def matrix_groups(root: h5py.File) -> list[str]:
    """`matrix` since Cell Ranger 3, and one group for each genome before."""
    return [name for name, node in root.items() if isinstance(node, h5py.Group) and {"barcodes", "indptr"} <= set(node)]


def read_10x_h5(path: Path) -> Contents:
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
            layers.append(StoredLayer(name, matrix, features.set_index("gene_ids", drop=False)))
            barcodes = group["barcodes"].asstr("utf-8")[:]
    return Contents("10x h5", layers, pd.DataFrame(index=barcodes))


def is_matrix_market(path: Path) -> bool:
    return path.name.lower().endswith((".mtx", ".mtx.gz"))


def find_matrix(folder: Path) -> Path:
    """The matrix in a folder, or in the usual places below a pipeline's output folder."""
    for depth in ("*", "*/*", "*/*/*"):
        paths = sorted(path for path in folder.glob(depth) if not path.name.startswith("."))
        found = [
            path for path in paths if is_matrix_market(path) or path.name.endswith(("_matrix.h5", "_matrices_h5.h5"))
        ]
        found = [path for path in found if path.suffix != ".gz" or path.with_suffix("") not in found]
        # Raw matrices hold empty droplets beside the cells.
        found = [path for path in found if any(word in str(path.relative_to(folder)) for word in PREFERRED)] or found
        if len(found) > 1:
            names = [str(path.relative_to(folder)) for path in found]
            raise GenepanelError(f"{folder} holds several matrices ({listing(names, 4)}). Name those that you mean.")
        if found:
            return found[0]
    raise GenepanelError(
        f"{folder} is a folder, but neither a zarr store nor the output of 10x, MERSCOPE or CosMx: it has no matrix.mtx"
        " or table of counts."
    )


def read_10x_mtx(path: Path) -> Contents:
    features, barcodes = _sibling(path, "features", "genes"), _sibling(path, "barcodes")
    rows, columns, entries = mminfo(path)[:3]
    if (rows, columns) not in ((len(features), len(barcodes)), (len(barcodes), len(features))):
        raise GenepanelError(
            f"{path} is {rows:,} × {columns:,}, but the files beside it list {len(features):,} features and "
            f"{len(barcodes):,} barcodes. They may belong to another matrix, or have a header."
        )
    if entries > (most := free_memory() // MEMORY_PER_ENTRY):
        raise GenepanelError(
            f"{path} has {entries:,} entries; the limit with the memory now free is {most:,}. "
            "Give the .h5 file of the same run, which is read in blocks."
        )
    stored = mmread(path, spmatrix=False)
    values = as_csr(stored.T if rows == len(features) else stored)
    features = features.iloc[:, :3].set_axis(["gene_ids", "symbol", "feature_types"][: features.shape[1]], axis=1)
    features = features.set_index("gene_ids", drop=features.shape[1] == 1)
    layer = StoredLayer(path.name.removesuffix(".gz"), MemoryMatrix(values), features)
    return Contents("10x folder", [layer], pd.DataFrame(index=barcodes[0].to_numpy()))


def _sibling(matrix: Path, *kinds: str) -> pd.DataFrame:
    """GEO puts a sample's name before each of the three file names."""
    prefix = matrix.name.removesuffix(".gz")[: -len(".mtx")].removesuffix("matrix")
    for name in (f"{start}{kind}.tsv{end}" for start in (prefix, "") for kind in kinds for end in ("", ".gz")):
        if (matrix.parent / name).is_file():
            return pd.read_csv(matrix.parent / name, sep="\t", header=None, dtype=str, keep_default_na=False)
    raise GenepanelError(f"{matrix} needs {prefix}{kinds[0]}.tsv beside it, gzipped or not.")
