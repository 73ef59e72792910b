"""A small real data set to try the tool on."""

import json
import os
import warnings
from pathlib import Path

import anndata
import pandas as pd
from anndata.io import write_elem

from genepanel.output.destination import OutputFolder
from genepanel.output.hdf5 import new_hdf5
from genepanel.output.manifest import MANIFEST, REPORT
from genepanel.run.schema import current_versions

EXAMPLE = "pbmc68k_reduced.h5ad"
SOURCE = "700 labelled blood cells from Zheng et al. 2017 (10x Genomics), in the reduced version that comes with scanpy"
# The other labels are five kinds of T cell, which these few genes can hardly tell apart.
LINEAGES = {
    "CD14+ Monocyte": "monocyte",
    "CD19+ B": "B cell",
    "CD34+": "progenitor",
    "CD56+ NK": "NK cell",
    "Dendritic": "dendritic cell",
}


def example(out: str | os.PathLike[str] = "genepanel-example", *, force: bool = False) -> Path:
    """Write the counts of 700 labelled blood cells to this folder, and return the file's path."""
    folder = OutputFolder(Path(out), "example", force, [])
    folder.check([EXAMPLE, REPORT])
    record = {
        "command": "example",
        "source": SOURCE,
        "versions": current_versions(),
        "files": [EXAMPLE, REPORT, MANIFEST],
    }
    folder.write({EXAMPLE: _write_example, REPORT: json.dumps(record, indent=1).encode()})
    return folder.path / EXAMPLE


def _write_example(path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the bundled file has an old layout
        import scanpy

        bundled = scanpy.datasets.pbmc68k_reduced()
    # It holds log1p of counts per 10,000, and each cell's total, from which the counts follow.
    counts = bundled.raw.X.expm1().multiply(bundled.obs[["n_counts"]].to_numpy() / 1e4).tocsr().rint()
    labels = bundled.obs["bulk_labels"]
    cells = pd.DataFrame({"lineage": labels.map(lambda name: LINEAGES.get(name, "T cell")), "cell_type": labels})
    example = anndata.AnnData(
        counts.astype("float32"), cells.astype("category"), pd.DataFrame(index=bundled.raw.var_names)
    )
    with new_hdf5(path) as root, anndata.settings.override(allow_write_nullable_strings=True):
        write_elem(root, "/", example, dataset_kwargs={"compression": "gzip"})
