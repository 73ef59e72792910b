"""Numeric columns of a table that are no measurement of a gene: coordinates, scores, totals."""

import re

import numpy as np
from scipy import sparse

from genepanel.readers.table import column_key
from genepanel.readers.values import LARGEST_LOG

KNOWN = re.compile(
    r"chr(omosome)?|start|end|strand|(gene)?length|entrez(gene)?(id)?|(base)?mean|average|sum|total"
    r"|batch|(seurat)?clusters?|labels?|celltype|donor|leiden|louvain|replicate|age|fov"
    r"|(center|centroid|global|min|max)?[xyz](centroid|um|global|px)?|(cell|nucleus)?(area|volume)|dapi|(umap|tsne)[123]"
    r"|n(counts?|genes?|features?|umis?)(rna)?|totalcounts|lib(rary)?size|(percent|pct)(counts)?(mt|mito)|(s|g2m)score"
)
MOST_ANNOTATIONS, LARGEST_SHARE = 10, 0.2


def is_annotation(header: str) -> bool:
    return KNOWN.fullmatch(column_key(header)) is not None


def find_annotations(values: sparse.csr_matrix) -> np.ndarray:
    """The few columns that alone would stop the table from being read as counts, or as logs."""
    rows, width = min(values.shape[0], 500), values.shape[1]
    top = values[:rows]

    def columns_with(condition: np.ndarray, share: float) -> np.ndarray:
        return np.flatnonzero(np.bincount(top.indices[condition], minlength=width) > share * rows)

    with np.errstate(invalid="ignore"):
        fractional, large = (top.data % 1 > 0) | (top.data < 0), np.abs(top.data) > LARGEST_LOG
    counts_but_for, logs_but_for = columns_with(fractional, 0), columns_with(large, 0)
    for odd, condition in ((counts_but_for, fractional), (logs_but_for, large)):
        # In a column of another kind most values are odd, and not just one.
        few = 0 < len(odd) <= min(MOST_ANNOTATIONS, LARGEST_SHARE * width)
        if (
            few
            and len(columns_with(condition, 0.5)) == len(odd)
            and (condition is fractional or len(counts_but_for) > width / 2)
        ):
            return odd
    return np.zeros(0, int)
