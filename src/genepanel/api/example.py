"""A small real data set to try the tool on."""

import json
import os
import tempfile
import warnings
from pathlib import Path

from genepanel.output.folder import REPORT, check_output, write_output
from genepanel.run.schema import current_versions

EXAMPLE = "pbmc68k_reduced.h5ad"
SOURCE = "700 blood cells of Zheng et al. 2017 (10x Genomics), with their labels, as reduced and shipped by scanpy"
# The other labels are five kinds of T cell, which these few genes can hardly tell apart.
LINEAGES = {
    "CD14+ Monocyte": "monocyte",
    "CD19+ B": "B cell",
    "CD34+": "progenitor",
    "CD56+ NK": "NK cell",
    "Dendritic": "dendritic cell",
}


def example(out: str | os.PathLike[str] = "genepanel-example", *, force: bool = False) -> Path:
    """Write the counts of 700 labelled blood cells in this folder, and give the path of their file."""
    folder = Path(out)
    check_output(folder, [EXAMPLE, REPORT], force)
    import anndata
    import pandas as pd

    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as scratch:
        warnings.simplefilter("ignore")  # the bundled file has an old layout
        import scanpy

        bundled = scanpy.datasets.pbmc68k_reduced()
        # It holds log1p of counts per 10,000, and each cell's total, from which the counts follow.
        counts = bundled.raw.X.expm1().multiply(bundled.obs[["n_counts"]].to_numpy() / 1e4).tocsr().rint()
        labels = bundled.obs["bulk_labels"]
        example = anndata.AnnData(
            counts.astype("float32"),
            obs=pd.DataFrame({"lineage": labels.map(lambda name: LINEAGES.get(name, "T cell")), "cell_type": labels}),
            var=pd.DataFrame(index=bundled.raw.var_names),
        )
        example.write_h5ad(Path(scratch) / EXAMPLE, compression="gzip")
        content = (Path(scratch) / EXAMPLE).read_bytes()
    record = {
        "command": "example",
        "source": SOURCE,
        "versions": current_versions(),
        "files": [EXAMPLE, REPORT],
    }
    write_output(folder, {EXAMPLE: content, REPORT: json.dumps(record, indent=1).encode()}, force)
    return folder / EXAMPLE
