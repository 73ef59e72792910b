"""The parts of a reference that cell typing needs. A run stores them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from genepanel.assay.calibration import Calibration
from genepanel.assay.profiles import TypeProfiles
from genepanel.data.groups import Groups
from genepanel.data.profiles import Profiles
from genepanel.data.sample import Sample
from genepanel.data.split import Split
from genepanel.data.values import undo_log
from genepanel.genes.features import Genes

FEWEST_IN_A_CONDITION = 20


@dataclass(frozen=True)
class TypingModel:
    source: str
    genes: Genes
    profiles: TypeProfiles
    calibration: Calibration | None = None

    @classmethod
    def of(cls, split: Split, panel: Sequence[int], calibrated: bool = True) -> "TypingModel | None":
        """From the training cells, for a measurement of this panel. None for scaled values, which have no level."""
        sample, cells = split.sample, split.train
        if sample.values == "scaled" or not (cells.counts or cells.labels):
            return None
        types = Profiles(split, cells).groups
        rows = np.flatnonzero(types.codes >= 0)
        owners, own = _by_condition(
            types[rows], cells.design.conditions[rows] if cells.labels and cells.design.conditions else None
        )
        # The other cells are marked, because a copy of the matrix without them could take gigabytes.
        codes = np.full(len(sample), -1)
        codes[np.flatnonzero(~split.held_out)[rows]] = own
        values = _levels(sample, cells.single_cell)
        profiles = TypeProfiles.fit(values, codes, [types.names[owner] for owner in owners], panel, sample.weights)
        parents = [[names[owner] for owner in owners] for names in cells.design.parent_names(types)]
        calibration = Calibration.fit(values, codes, profiles) if calibrated and cells.labels else None
        return cls(sample.name, sample.genes, replace(profiles, parents=parents), calibration)


def _levels(sample: Sample, single_cell: bool) -> sparse.csr_matrix:
    """The values on the linear scale, with 0 for any that is negative or missing."""
    raw = sample.raw
    data = undo_log(raw.data, sample.log_base, single_cell) if sample.values == "log" else raw.data
    data = data if (data >= 0).all() else np.fmax(data, 0)
    return sparse.csr_matrix((data, raw.indices, raw.indptr), raw.shape)


def _by_condition(types: Groups, conditions: Groups | None) -> tuple[np.ndarray, np.ndarray]:
    """The type of each profile, and the profile of each cell. A rare or unknown condition joins the commonest."""
    if conditions is None:
        return np.arange(len(types.names)), types.codes
    sizes = np.zeros((len(types.names), len(conditions.names) + 1), int)
    np.add.at(sizes, (types.codes, conditions.codes), 1)
    sizes[:, -1] = 0
    common = sizes[types.codes, conditions.codes] >= FEWEST_IN_A_CONDITION
    own = np.where(common, conditions.codes, sizes.argmax(1)[types.codes])
    states, codes = np.unique(types.codes * sizes.shape[1] + own, return_inverse=True)
    return states // sizes.shape[1], codes
