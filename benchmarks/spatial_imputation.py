"""Impute real in situ counts: motor_cortex is the reference, and STARmap of the prefrontal cortex the measurement.

Each shared gene is held out in turn, and imputed from the others. Its correlation is with log1p of its measured
counts, as they are and per total count of the cell. The baseline averages the nearest reference cells.
"""

import tempfile
import warnings

import anndata
import numpy as np
import pandas as pd
from harness import SHARED, print_table, train_file
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

import genepanel

NEIGHBOURS = 50


def log_normalised(counts: pd.DataFrame) -> pd.DataFrame:
    sizes = counts.sum(axis=1)
    return np.log1p(counts.div(sizes.clip(lower=1), axis=0) * sizes.median())


def transfer(reference: pd.DataFrame, measured: pd.DataFrame, target: pd.Series) -> np.ndarray:
    """Each gene is standardised within its own technology, and distance is by cosine."""
    known, unknown = (scale(log_normalised(counts).to_numpy(float)) for counts in (reference, measured))
    return KNeighborsRegressor(NEIGHBOURS, metric="cosine").fit(known, target).predict(unknown)


if __name__ == "__main__":
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    reference, spatial = map(anndata.read_h5ad, (train_file("motor_cortex"), SHARED / "data/spatial_starmap_mpfc.h5ad"))
    counts, measured = reference.to_df(), spatial.to_df()
    shared = [gene for gene in counts if gene in measured]
    truths, targets = (np.log1p(measured), log_normalised(measured)), log_normalised(counts)
    correlations: dict[str, list[list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        genepanel.evaluate(train_file("motor_cortex"), shared, out=folder)
        for gene in shared:
            others = [other for other in shared if other != gene]
            guesses = {
                name: genepanel.impute(folder, spatial[:, others].copy(), correct_efficiency=correct)[:, gene].X.ravel()
                for name, correct in (("genepanel", True), ("with --no-correct-efficiency", False))
            }
            guesses[f"{NEIGHBOURS} nearest neighbours"] = transfer(counts[others], measured[others], targets[gene])
            for name, guess in guesses.items():
                correlations.setdefault(name, []).append([np.corrcoef(guess, truth[gene])[0, 1] for truth in truths])
    rows = [
        [name, *(f(np.array(values)[:, truth]) for truth in (0, 1) for f in (np.mean, np.median))]
        for name, values in correlations.items()
    ]
    print_table([f"Pearson's r, {len(shared)} genes", "counts: mean", "median", "normalised: mean", "median"], rows)
