"""What the reader of a format returns."""

from dataclasses import dataclass, replace

import pandas as pd

from genepanel.data.matrix import Matrix, transposed
from genepanel.data.reference import Slots
from genepanel.options import GenesIn


@dataclass(frozen=True)
class Layer:
    """One of a file's matrices, as samples × features, with both as the file describes them."""

    format: str
    name: str
    """With the assay, modality or table in front, as in RNA/counts, if the file can hold several."""
    matrix: Matrix
    features: pd.DataFrame
    samples: pd.DataFrame
    """Indexed by sample name, or by a RangeIndex where the file names none."""
    genes_in: GenesIn = "columns"
    """Where the features lie in the file."""
    declared: bool = True
    """Whether the format says which axis is the genes, as a plain table does not."""
    slots: Slots = dict

    def transposed(self) -> "Layer":
        """With the samples and the features exchanged."""
        axes = {"features": self.samples, "samples": self.features}
        genes_in: GenesIn = "rows" if self.genes_in == "columns" else "columns"
        return replace(self, matrix=transposed(self.matrix), genes_in=genes_in, slots=dict, **axes)
