"""Peak memory of the default command with many batches, on simulated counts of 60,000 genes."""

import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from harness import genepanel, print_table
from scipy import sparse

GENES, TYPES, CELLS_PER_BATCH = 60_000, 5, 5


def generate(path: Path, batches: int) -> None:
    random, cells = np.random.default_rng(0), batches * CELLS_PER_BATCH
    rates = np.exp(random.normal(-5, 2, GENES) + random.normal(0, 0.7, (TYPES, GENES)))
    types = random.integers(TYPES, size=cells)
    counts = sparse.vstack([sparse.csr_matrix(random.poisson(rates[own]), dtype=np.float32) for own in types])
    columns = {"cell_type": types.astype(str), "batch": (np.arange(cells) % batches).astype(str)}
    var = pd.DataFrame(index=[f"gene{number}" for number in range(GENES)])
    anndata.AnnData(counts, pd.DataFrame(columns, [f"cell{number}" for number in range(cells)]), var).write_h5ad(path)


if __name__ == "__main__":
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for batches in (300, 1000):
            generate(path := Path(folder, f"{batches}.h5ad"), batches)
            options = ("--k", 20, "--labels", "cell_type", "--batch", "batch", "--out", Path(folder, str(batches)))
            run = genepanel("select", path, *options)
            rows.append([batches, batches * CELLS_PER_BATCH, f"{run.cpu_seconds:.0f}", f"{run.peak_gib:.2f}"])
    print_table(["batches", "cells", "CPU s", "peak GiB"], rows)
