"""Print TACCO's label for each cell. Usage: python run_tacco.py REFERENCE TISSUE, in an environment that has tacco."""

import sys
from contextlib import redirect_stdout

import anndata
import tacco

reference, tissue = map(anndata.read_h5ad, sys.argv[1:])
for side in (reference, tissue):
    side.X = side.X.astype("float32")
with redirect_stdout(sys.stderr):
    chances = tacco.tl.annotate(tissue, reference, "cell_type")
print(*chances.reindex(tissue.obs_names).fillna(0).idxmax(axis=1), sep="\n")
