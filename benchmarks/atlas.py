"""Time and memory at atlas scale, on files made by resampling and thinning pbmc_sorted. They take 3 GB of disk."""

import argparse
import tempfile
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from harness import genepanel, print_table, train_file
from scipy import sparse

RARE_SHARE = 0.0005
MARKERS = [f"PLANTED{number}" for number in range(5)]
BLOCK = 10_000


def generate(path: Path, cells: int) -> None:
    """The planted cells are ordinary ones that also express five genes, at about 6 counts each."""
    source, random = anndata.read_h5ad(train_file("pbmc_sorted")), np.random.default_rng(0)
    counts, rows = sparse.csr_matrix(source.X), random.integers(source.n_obs, size=cells)
    rare = random.permutation(cells) < RARE_SHARE * cells
    types = np.where(rare, "planted", source.obs["cell_type"].to_numpy(str)[rows])
    with h5py.File(path, "w") as root:
        for start in range(0, cells, BLOCK):
            block = counts[rows[start : start + BLOCK]]
            block.data = random.binomial(block.data.astype(int), 0.8)
            planted = random.poisson(
                np.where(rare[start : start + BLOCK, None], 6, 0.001), (block.shape[0], len(MARKERS))
            )
            block = sparse.hstack([block, sparse.csr_matrix(planted)], "csr", np.float32)
            block.eliminate_zeros()
            sparse_dataset(root["X"]).append(block) if start else write_elem(root, "X", block)
        write_elem(root, "obs", pd.DataFrame({"cell_type": pd.Categorical(types)}, np.arange(cells).astype(str)))
        write_elem(root, "var", pd.DataFrame(index=[*source.var_names, *MARKERS]))


def bare_read(path: Path) -> float:
    start = time.perf_counter()
    with h5py.File(path) as root:
        for array in (root["X/data"], root["X/indices"]):
            for begin in range(0, len(array), 1 << 23):
                array[begin : begin + (1 << 23)]
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    arguments, labels, rows = parser.parse_args(), ("--labels", "cell_type"), []
    cases = [(50_000, 100, labels), (500_000, 100, labels), (500_000, 100, ()), (500_000, 500, labels)]
    with tempfile.TemporaryDirectory() as folder:
        for number, (cells, k, options) in enumerate(cases):
            path = Path(folder, f"{cells}.h5ad")
            if not path.exists():
                generate(path, cells)
            out = ("--out", Path(folder, str(number)), "--threads", arguments.threads)
            run = genepanel("select", path, "--k", k, *options, *out, one_thread=arguments.threads == 1)
            rank = next((rank for rank, gene in enumerate(run.output.split(), 1) if gene in MARKERS), "none")
            figures = f"{run.cpu_seconds:.0f}", f"{bare_read(path):.1f}", f"{run.peak_gib:.2f}"
            rows.append([f"{cells:,}", k, "yes" if options else "no", *figures, rank])
    print_table(["cells", "k", "labels", "CPU s", "bare read s", "peak GiB", "rank of a planted marker"], rows)
