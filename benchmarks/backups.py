"""Whether backups are substitutes: how many genes have one, and how well the first follows its gene in test cells."""

import warnings
from collections import Counter

import anndata
import numpy as np
import pandas as pd
from harness import BENCHMARK, SETS, print_table, train_file

import genepanel

ALIKE = 0.7


def type_means(name: str, part: str) -> pd.DataFrame:
    """Of log1p counts at equal depth."""
    cells = anndata.read_h5ad(BENCHMARK / "data" / f"{name}.{part}.h5ad")
    counts = cells.to_df()
    depths = counts.sum(axis=1)
    return np.log1p(counts.mul(depths.median() / depths, axis=0)).groupby(cells.obs["cell_type"], observed=True).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = []
    for name in SETS:
        means = [type_means(name, part) for part in ("train", "test")]
        for k in (20, 50):
            run = genepanel.select(train_file(name), k, labels="cell_type", trials=1, threads=1)
            firsts = {gene.gene: gene.backups[0] for gene in run.report.genes if gene.backups}
            alike = [sum(own[gene].corr(own[backup]) > ALIKE for gene, backup in firsts.items()) for own in means]
            rows.append(
                [name, k, len(firsts), *alike, max(Counter(firsts.values()).values()), run.report.recommended_k]
            )
    header = [
        "set",
        "k",
        "with a backup",
        "alike in the reference",
        "in test cells",
        "most sharing one",
        "recommended k",
    ]
    print_table(header, rows)
