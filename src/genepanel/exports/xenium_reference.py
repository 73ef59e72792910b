"""The reference that the Xenium panel designer asks for: a 10x matrix of whole counts and its cells' types."""

import gzip
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io as matrix_market
from scipy import sparse

from genepanel.exports.order import OrderedGene
from genepanel.output.tsv import as_tsv
from genepanel.readers.columns import Groups
from genepanel.readers.features import DECLARED_GENE

MEMBERS = ("matrix.mtx.gz", "features.tsv.gz", "barcodes.tsv.gz", "annotations.csv")
COMMENT = b"genepanel"


def even_sample(labels: Groups, most: int, seed: int) -> np.ndarray:
    """Rows of labelled cells. Common types give way, and each type's cells are drawn evenly, to keep its means."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels.codes >= 0))
    turns = pd.Series(shuffled).groupby(labels.codes[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:most]])


def write_archive(
    path: Path, counts: sparse.csr_matrix, genes: Sequence[OrderedGene], barcodes: Sequence[str], types: Sequence[str]
) -> None:
    """`counts` is cells × genes."""
    matrix = io.BytesIO()
    matrix_market.mmwrite(matrix, counts.T.astype(np.int64), field="integer", symmetry="general")
    features, cells = [[gene.id, gene.name, DECLARED_GENE] for gene in genes], [[name] for name in barcodes]
    unpacked = [matrix.getvalue(), *(as_tsv(rows[0], rows[1:]).encode() for rows in (features, cells))]
    annotations = as_tsv(["barcode", "annotation"], zip(barcodes, types, strict=True), ",").encode()
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = COMMENT
        for name, content in zip(
            MEMBERS, [*(gzip.compress(x, 4, mtime=0) for x in unpacked), annotations], strict=True
        ):
            archive.writestr(name, content)


def is_own_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == COMMENT and tuple(archive.namelist()) == MEMBERS
    except (OSError, zipfile.BadZipFile):
        return False
