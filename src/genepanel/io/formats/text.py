"""Expression tables: CSV, TSV and their relatives."""

from dataclasses import replace

import numpy as np
import pandas as pd

from genepanel.errors import GenepanelError
from genepanel.io.grid import Grid, read_grid
from genepanel.io.matrix import MemoryMatrix
from genepanel.io.orientation import GENE_HEADERS, SAMPLE_HEADERS, Hints, orient
from genepanel.io.reference import Contents, StoredLayer
from genepanel.io.table import Table, column_key

NAME_HEADERS = GENE_HEADERS | SAMPLE_HEADERS | {"id", "index", "name", "unnamed0"}
# Numeric columns that describe a gene or a cell, and are no measurement.
ANNOTATIONS = frozenset(
    {
        *("chr", "chromosome", "start", "end", "strand", "length", "genelength", "entrez", "entrezid"),
        *("entrezgeneid", "batch", "cluster", "clusters", "label", "labels", "celltype", "donor", "leiden"),
        *("louvain", "seuratclusters", "fov", "x", "y", "z", "centerx", "centery", "ncounts", "ngenes"),
        *("totalcounts", "ncountrna", "nfeaturerna", "percentmt", "percentmito", "total", "replicate"),
    }
)


def read_text(table: Table, hints: Hints) -> Contents:
    wanted = {name.strip().casefold() for name in hints.sample_columns}

    def holds_names(index: int, header: str) -> bool:
        key = column_key(header)
        return header.casefold() in wanted or key in ANNOTATIONS or key in (NAME_HEADERS if index == 0 else ids)

    ids = NAME_HEADERS - {"index", "name"}
    grid = read_grid(table, holds_names)
    corner, beside = _describe_rows(grid)
    rows = list(beside.index) if grid.named_rows and not isinstance(beside.index, pd.RangeIndex) else None
    if not hints.genes_in and any(name.casefold() in wanted for name in beside.columns):
        hints = replace(hints, genes_in="columns")
    genes_in = orient(table.name, corner, rows, grid.columns, hints)
    above = pd.DataFrame(grid.text_rows, index=pd.Index(grid.columns, dtype=object))
    if genes_in == "columns":
        keep = np.array([str(name).casefold() not in ("total", "sum") for name in beside.index])
        layer = StoredLayer("table", MemoryMatrix(grid.values[keep]), above)
        return Contents("table", [layer], beside if keep.all() else beside[keep])
    if rows is None and beside.columns.empty:
        raise GenepanelError(f"the rows of {table.name} have no gene names. Put them in the first column.")
    # A numeric row can describe the samples too, as a row of batch numbers does.
    described = np.array([str(n).casefold() in wanted or column_key(str(n)) == "batch" for n in beside.index])
    for row in np.flatnonzero(described):
        above[beside.index[row]] = grid.values[row].toarray().ravel()
    layer = StoredLayer("table", MemoryMatrix(grid.values[~described].T.tocsr()), beside[~described])
    return Contents("table", [layer], above)


def _describe_rows(grid: Grid) -> tuple[str, pd.DataFrame]:
    """The text columns, indexed by the one that names the rows, and that one's header."""
    columns = [(name, cells) for name, cells in grid.text_columns if name or any(cells)]
    frame = pd.DataFrame(dict(columns), index=pd.RangeIndex(grid.values.shape[0]), dtype=object)
    if not grid.named_rows or not columns:
        return "", frame
    corner, names = columns[0]
    if len(columns) > 1 and not corner and column_key(columns[1][0]) in NAME_HEADERS and _counts_up(names):
        frame = frame.drop(columns=corner)
        corner, names = columns[1]
    if column_key(corner) in ANNOTATIONS:
        return "", frame
    return corner, frame.set_axis(pd.Index(names, dtype=object)).drop(columns=[""], errors="ignore")


def _counts_up(names: list[str]) -> bool:
    """The row numbers that pandas and R write in front of the real names."""
    return all(map(str.isdecimal, names)) and int(names[0]) <= 1
