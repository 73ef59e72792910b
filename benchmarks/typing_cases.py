"""The references and measurements that annotate is tuned and scored on, and the scores of one fit."""

import sys
from dataclasses import dataclass, replace
from functools import cache

import anndata
import numpy as np
from harness import BENCHMARK, SETS
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from genepanel.assay.annotator import Annotator
from genepanel.assay.calibration import Calibration
from genepanel.assay.profiles import TypeProfiles
from genepanel.assay.settings import Settings
from genepanel.data.reference import Positions
from genepanel.messages import Messages
from genepanel.options import CellOptions
from genepanel.readers.cell_layout import find_layout
from genepanel.readers.load import load_reference

sys.path.append(str(BENCHMARK))
from tissue_judge import TissueJudge, markers

SIZES = (30, 100)
# Data sets that share a tissue or a reference are one family, and are left out together.
FAMILIES = {
    "breast and blood": ["breast_xenium", "pbmc3k", "pbmc_ifnb", "pbmc_sorted"],
    "zeisel and worm": ["cortex_osmfish", "cortex_seqfishplus", "zeisel", "worm"],
    "starmap and embryo": ["cortex_starmap", "cortex_starmap_10x", "mpfc_starmap", "motor_cortex", "embryo"],
    "gut and spinal cord": [
        "colon_merfish",
        "colon_merfish_wall",
        "ileum_merfish",
        "ileum_merfish_wall",
        "spinal_cord",
    ],
}
FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names}
FINE = ("embryo", "spinal_cord")
SAME_PLATFORM = (*SETS, *FINE)
PAIRS = tuple(name for name in FAMILY_OF if name not in SAME_PLATFORM)


@cache
def judge(name: str) -> TissueJudge:
    if name not in SETS:
        return TissueJudge(str(BENCHMARK / ("fine" if name in FINE else "tissue") / name))
    own = TissueJudge.__new__(TissueJudge)  # its own test cells stand in for a tissue
    own.reference, own.tissue = (
        anndata.read_h5ad(BENCHMARK / f"data/{name}.{part}.h5ad") for part in ("train", "test")
    )
    own.known, own.truth = (side.obs["cell_type"].to_numpy(str) for side in (own.reference, own.tissue))
    own.types = np.unique(own.truth)
    return own


@cache
def panel(name: str, k: int) -> list[str]:
    return sorted(markers(judge(name).reference, k))


def pilot_split(name: str, seed: int, column: str | None = None) -> tuple[anndata.AnnData, TissueJudge]:
    """Half of a tissue's cells, or of the groups in a column, without their labels. Also the judge of the others."""
    whole, random = judge(name), np.random.default_rng(seed)
    if column:
        groups = whole.tissue.obs[column].unique().to_numpy()
        piloted = whole.tissue.obs[column].isin(random.permutation(groups)[: len(groups) // 2]).to_numpy()
    else:
        piloted = random.random(whole.tissue.n_obs) < 0.5
    return anndata.AnnData(whole.tissue.X[piloted], var=whole.tissue.var), whole.part(np.flatnonzero(~piloted))


@cache
def samples(name: str) -> dict[str, TissueJudge]:
    """For another platform, the judge's three and one type alone.

    For the same platform: the whole, the whole with uneven efficiencies, and two subsets of related types.
    """
    whole = judge(name)
    if name in PAIRS:
        second = whole.tissue.obs["cell_type"].value_counts().index[1]
        return whole.samples() | {"one type": whole.part(np.flatnonzero(whole.truth == second))}
    logs = np.log1p(whole.reference[:, panel(name, 100)].to_df().groupby(whole.known).mean())
    sizes = whole.tissue.obs["cell_type"].value_counts()
    uneven, random = whole.part(np.arange(len(whole.truth))), np.random.default_rng(0)
    uneven.tissue = uneven.tissue[:, panel(name, 100)].copy()
    detection = random.lognormal(-0.9, 0.6, uneven.tissue.n_vars).clip(max=1)
    uneven.tissue.X = sparse.csr_matrix(random.binomial(uneven.tissue.to_df().round().astype(int), detection))
    found = {"whole": whole, "uneven probes": uneven}
    for place, centre in enumerate(sizes.index[[0, 2]], 1):
        related = logs.T.corr()[centre].sort_values(ascending=False).index
        kept = [other for other in related if sizes.get(other, 0) >= 10][:3]
        found[f"related types {place}"] = whole.part(np.flatnonzero(np.isin(whole.truth, kept)))
    return found


@cache
def counts(name: str, k: int, sample: str) -> np.ndarray:
    return samples(name)[sample].tissue[:, panel(name, k)].to_df().to_numpy(np.float32)


@cache
def baseline(name: str, k: int, sample: str) -> float:
    """The recall of the centroid rule on another platform, and of a class-balanced logistic model on the same."""
    own = samples(name)[sample]
    if name in PAIRS:
        return own.recall(own.nearest_centroid(panel(name, k)))
    logs = np.log1p(own.reference[:, panel(name, k)].to_df().to_numpy())
    mean, spread = logs.mean(0), logs.std(0) + 1e-6
    model = LogisticRegression(C=0.3, class_weight="balanced", max_iter=1000).fit((logs - mean) / spread, own.known)
    return own.recall(model.predict((np.log1p(counts(name, k, sample)) - mean) / spread))


@cache
def reference(name: str, k: int, without: str | None) -> tuple[sparse.csr_matrix, np.ndarray, TypeProfiles]:
    """With one more column for all other genes, which count only towards a cell's total."""
    own = judge(name)
    cells = own.reference[own.known != without]
    measured = cells[:, panel(name, k)].to_df().to_numpy(np.float32)
    rest = np.ravel(cells.X.sum(1)) - measured.sum(1)
    values = sparse.csr_matrix(np.column_stack([measured, rest.clip(0)]).astype(np.float32))
    types, codes = np.unique(own.known[own.known != without], return_inverse=True)
    return values, codes, TypeProfiles.fit(values, codes, types.tolist(), range(measured.shape[1]))


@cache
def positions(name: str, sample: str) -> Positions | None:
    tissue, messages = samples(name)[sample].tissue.copy(), Messages()
    tissue.obs = tissue.obs.drop(columns=["cell_type", "author_type"], errors="ignore")
    return find_layout(load_reference(tissue, CellOptions(), messages), CellOptions(), messages).positions


@dataclass(frozen=True)
class Case:
    name: str
    k: int
    sample: str = "whole"
    without: str | None = None
    """A type that is removed from the reference."""
    planted: int | None = None
    """The seed of three dead and three shuffled probes."""

    def score(self, settings: Settings, fitted_cells: int = 20_000) -> dict[str, float]:
        own, measured = samples(self.name)[self.sample], counts(self.name, self.k, self.sample).copy()
        broken = np.zeros(measured.shape[1], bool)
        if self.planted is not None:
            random = np.random.default_rng(self.planted)
            columns = random.permutation(measured.shape[1])[:6]
            measured[:, columns[:3]] = random.poisson(0.05, (len(measured), 3))
            measured[:, columns[3:]] = random.permuted(measured[:, columns[3:]], axis=0)
            broken[columns] = True

        values, codes, profiles = reference(self.name, self.k, self.without)
        calibration = Calibration.fit(values, codes, profiles, settings)
        profiles = replace(profiles, means=profiles.means[:, :-1].astype(float))
        fitted = measured[np.random.default_rng(0).permutation(len(measured))[:fitted_cells]]
        annotator = Annotator.fit(profiles, fitted, 0, calibration, settings=settings)
        labels = annotator.label([measured], len(measured), positions(self.name, self.sample))

        best = np.array(annotator.types)[labels.best]
        known = np.isin(own.truth, own.types) & (own.truth != self.without)
        right, confidence = (best == own.truth)[known], labels.confidence[known]
        return {
            "recall": own.recall(best),
            "recall of assigned": own.recall(np.where(labels.unassigned, "", best)),
            "right": right.mean(),
            "confidence": confidence.mean(),
            "brier": np.square(confidence - right).mean(),
            "unassigned": labels.unassigned[known].mean(),
            "empty": np.mean(measured[known].sum(1) == 0),
            "noticed": labels.unassigned[own.truth == self.without].mean() if self.without else np.nan,
            "found": annotator.probes.failed[broken].sum(),
            "failed": annotator.probes.failed[~broken].sum(),
            "refused": annotator.mismatch is not None,
        }
