"""CUDA against the CPU, on zeisel at k = 20: without start-up or scores, for 1 trial and for 20."""

import sys
import time

import anndata
import torch
from harness import print_table, train_file

import genepanel

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    adata, rows = anndata.read_h5ad(train_file("zeisel")), []

    def seconds(method: str, device: str, trials: int) -> float:
        start = time.perf_counter()
        genepanel.select(adata, 20, method=method, device=device, trials=trials, test_fraction=0)
        return time.perf_counter() - start

    for method in ("bernoulli-rae", "gaussian-rae", "forward-rae"):
        seconds(method, "cuda", 1)  # loads the kernels
        times = {(device, trials): seconds(method, device, trials) for device in ("cpu", "cuda") for trials in (1, 20)}
        rows.append(
            [method, *times.values(), times["cpu", 20] / times["cuda", 20], times["cuda", 20] / times["cuda", 1]]
        )
    print(torch.cuda.get_device_name(), "and", torch.get_num_threads(), "CPU threads\n")
    print_table(["method", "CPU, 1", "CPU, 20", "CUDA, 1", "CUDA, 20", "speed-up at 20", "20 over 1 (aim 2)"], rows)
