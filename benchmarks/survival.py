"""Which differences between cell types survive from a single-cell reference to tissue, gene by gene.

A difference is one gene that is higher in one type than in another by at least half a standard deviation of its log
counts. What survives is the same effect size in tissue over that in the reference. The table splits each pair's
differences into thirds by a property of the reference, after sorting them into five bands of effect size, so that
a property gets no credit for what the effect size tells already.
"""

from itertools import permutations

import anndata
import numpy as np
import pandas as pd
from harness import BENCHMARK, print_table

PAIRS = ("breast_xenium", "cortex_osmfish", "cortex_seqfishplus", "cortex_starmap_10x")
SMALLEST_EFFECT, FEWEST_CELLS, PSEUDOCOUNT, BANDS = 0.5, 20, 0.1, 5


def effect_size(higher: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Cohen's d of each gene, from two blocks of cells × genes."""
    higher, lower = np.log1p(higher), np.log1p(lower)
    return (higher.mean(0) - lower.mean(0)) / np.sqrt((higher.var(0) + lower.var(0)) / 2 + 1e-3)


def agreement(counts: np.ndarray, higher: np.ndarray, lower: np.ndarray, donors: np.ndarray) -> np.ndarray | float:
    """The least effect size in any donor over the mean one, if two donors have both types."""
    sides = [(counts[higher & (donors == donor)], counts[lower & (donors == donor)]) for donor in np.unique(donors)]
    effects = [effect_size(*side) for side in sides if min(map(len, side)) >= FEWEST_CELLS]
    return np.min(effects, 0) / np.mean(effects, 0).clip(0.1) if len(effects) > 1 else np.nan


def differences(pair: str) -> pd.DataFrame:
    sides = [anndata.read_h5ad(BENCHMARK / "tissue" / f"{pair}.{side}.h5ad") for side in ("reference", "tissue")]
    reference, tissue = (side.X.toarray() for side in sides)
    known, truth = (side.obs["cell_type"].to_numpy(str) for side in sides)
    donors = np.asarray(sides[0].obs.get("donor", [""] * len(known)), str)
    means = pd.DataFrame(reference).groupby(known).mean()
    sizes, frames = means.sum(axis=1), []
    for higher, lower in permutations(means.index, 2):
        level, other = means.loc[higher] + PSEUDOCOUNT, means.loc[lower] + PSEUDOCOUNT
        columns = {
            "reference": effect_size(reference[known == higher], reference[known == lower]),
            "tissue": effect_size(tissue[truth == higher], tissue[truth == lower]),
            "fold change": level / other,
            "specificity (the higher type's share of all types' counts)": level / (means + PSEUDOCOUNT).sum(),
            "level over the gene's highest in any type": level / (means.max() + PSEUDOCOUNT),
            "abundance in the higher type": level,
            "size of the higher type's cells over the lower's": sizes[higher] / sizes[lower],
            "agreement between donors": agreement(reference, known == higher, known == lower, donors),
        }
        frames.append(pd.DataFrame(columns).query(f"reference >= {SMALLEST_EFFECT}"))
    return pd.concat(frames, ignore_index=True)


def survival_by_third(found: pd.DataFrame, predictor: str) -> str:
    if found[predictor].isna().all():
        return ""
    bands = pd.qcut(found["reference"], 1 if predictor == "reference" else BANDS)
    thirds = np.ceil(3 * found.groupby(bands, observed=True)[predictor].rank(pct=True))
    totals = found.groupby(thirds)[["reference", "tissue"]].sum()
    return " / ".join(f"{share:.2f}" for share in totals["tissue"] / totals["reference"])


if __name__ == "__main__":
    tables = [differences(pair) for pair in PAIRS]
    rows = [
        ["differences", *(f"{len(found):,}" for found in tables)],
        ["all", *(f"{found['tissue'].sum() / found['reference'].sum():.2f}" for found in tables)],
        ["effect size", *(survival_by_third(found, "reference") for found in tables)],
        *([name, *(survival_by_third(found, name) for found in tables)] for name in tables[0].columns[2:]),
    ]
    print_table(["share that survives: low / middle / high third", *PAIRS], rows)
