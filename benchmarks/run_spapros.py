"""Run Spapros at its defaults on 2,000 variable genes, and print its panel. It needs an environment of its own.

python run_spapros.py DATA.h5ad K
"""

import sys

import scanpy
import spapros

if __name__ == "__main__":
    adata = scanpy.read_h5ad(sys.argv[1])
    adata.obs["celltype"] = adata.obs["cell_type"]
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    scanpy.pp.highly_variable_genes(adata, flavor="cell_ranger", n_top_genes=2000)
    selector = spapros.se.ProbesetSelector(adata, n=int(sys.argv[2]), celltype_key="celltype", verbosity=0, n_jobs=1)
    selector.select_probeset()
    print(*selector.probeset.index[selector.probeset["selection"]], sep="\n")
