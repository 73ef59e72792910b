"""Expression tables: CSV, TSV and their relatives."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from genepanel.errors import GenepanelError, listing
from genepanel.readers.annotation_columns import find_annotations, is_annotation
from genepanel.readers.columns import is_donor_column
from genepanel.readers.formats.dialects import is_gct, is_series_matrix, read_gct, series_samples, without_unassigned
from genepanel.readers.grid import Grid, read_grid
from genepanel.readers.matrix import MemoryMatrix, gaps_by_row
from genepanel.readers.orientation import GENE_HEADERS, SAMPLE_HEADERS, Hints, orient
from genepanel.readers.reference import Contents, StoredLayer
from genepanel.readers.table import Sheet, Table, column_key, is_comment

ID_HEADERS = GENE_HEADERS | SAMPLE_HEADERS | {"id"}
NAME_HEADERS = ID_HEADERS | {"index", "name", "unnamed0"}


def read_text(tables: Sequence[Table], hints: Hints, sheet: str | None) -> Contents:
    """Of a workbook, the sheet that --layer names, or else the only one that is an expression table."""
    titles = [table.title for table in tables if isinstance(table, Sheet)]
    if sheet in titles:
        contents = _read_table(tables[titles.index(sheet)], hints)
        return replace(contents, layers=[replace(contents.layers[0], name=sheet)])
    found, failures = {}, []
    for index, table in enumerate(tables):
        try:
            found[index] = _read_table(table, hints)
        except GenepanelError as failure:
            failures.append((sum(len(cells) for _, cells in table.rows()) if titles else 0, failure))
    sizes = {index: prod(contents.layers[0].matrix.shape) for index, contents in found.items()}
    largest_failure = max(failures, key=lambda failure: failure[0], default=None)
    if largest_failure and largest_failure[0] >= 4 * max(sizes.values(), default=0):
        raise largest_failure[1]
    # Sheets of notes or of sample details are far smaller than the matrix.
    rivals = [index for index, size in sizes.items() if 4 * size > max(sizes.values())]
    if len(rivals) > 1:
        raise GenepanelError(
            f"{tables[0].name} has several sheets of values ({listing([titles[i] for i in rivals])}). "
            "Name one with --layer."
        )
    return found[rivals[0]]


def _read_table(table: Table, hints: Hints) -> Contents:
    if is_gct(table):
        return _arrange(read_gct(table), table, replace(hints, genes_in=hints.genes_in or "rows"), "GCT")
    wanted = {name.strip().casefold() for name in hints.sample_columns}

    def holds_names(index: int, header: str) -> bool:
        key = column_key(header)
        donors = len(key) > 4 and is_donor_column(header)  # ind is a fly gene
        return (
            header.casefold() in wanted
            or donors
            or is_annotation(header)
            or key in (ID_HEADERS if index else NAME_HEADERS)
        )

    if is_series_matrix(table):
        return _read_series_matrix(table, hints)
    grid = read_grid(table, holds_names)
    if {"fov", "cellid"} <= {column_key(name) for name, _ in grid.text_columns}:
        return _arrange(without_unassigned(grid), table, replace(hints, genes_in="columns"), "CosMx table")
    annotations = find_annotations(grid.values)
    contents = _arrange(grid.with_as_text(annotations), table, hints, "table")
    if not len(annotations):
        return contents
    names = listing([grid.columns[column] for column in annotations])
    warning = f"These columns of {table.name} are on another scale, and are not read as expression: {names}."
    return replace(contents, warnings=[warning])


def _read_series_matrix(table: Table, hints: Hints) -> Contents:
    if sum(not is_comment(cells) for _, cells in table.rows()) < 2:
        raise GenepanelError(
            f"{table.name} describes samples but holds no values, as is usual for RNA-seq. "
            "Take the counts from the series' supplementary files, and give this file as --metadata."
        )
    if not any(cells[0].startswith("!series_matrix_table_end") for _, cells in table.rows()):
        raise GenepanelError(f"{table.name} is cut short: its table has no end line. Download it again.")
    grid = read_grid(table, lambda index, header: index == 0)
    described = {name: cells for name, cells in series_samples(table).items() if len(cells) == len(grid.columns)}
    hints = replace(hints, genes_in=hints.genes_in or "rows")
    return _arrange(replace(grid, text_rows=described), table, hints, "GEO series matrix")


def _arrange(grid: Grid, table: Table, hints: Hints, format: str) -> Contents:
    wanted = {name.strip().casefold() for name in hints.sample_columns}
    corner, beside = _describe_rows(grid)
    rows = list(beside.index) if grid.named_rows and not isinstance(beside.index, pd.RangeIndex) else None
    if not hints.genes_in and any(name.casefold() in wanted for name in beside.columns):
        hints = replace(hints, genes_in="columns")
    genes_in = orient(table.name, corner, rows, grid.columns, hints)
    above = pd.DataFrame(grid.text_rows, index=pd.Index(grid.columns, dtype=object))
    if genes_in == "columns":
        named = [name for name in beside if column_key(str(name)) in SAMPLE_HEADERS and beside[name].is_unique]
        if named and isinstance(beside.index, pd.RangeIndex):  # the names need not come first
            beside = beside.set_index(named[0], drop=False)
        keep = np.array([str(name).casefold() not in ("total", "sum") for name in beside.index])
        keep &= gaps_by_row(grid.values) < grid.values.shape[1]  # a row of units, say
        layer = StoredLayer("table", MemoryMatrix(grid.values[keep]), above)
        return Contents(format, [layer], beside if keep.all() else beside[keep])
    if rows is None and beside.columns.empty:
        raise GenepanelError(f"the rows of {table.name} have no gene names. Put them in the first column.")
    # A numeric row can describe the samples too, as a row of batch numbers does.
    described = np.array([str(n).casefold() in wanted or column_key(str(n)) == "batch" for n in beside.index])
    for row in np.flatnonzero(described):
        above[beside.index[row]] = grid.values[row].toarray().ravel()
    layer = StoredLayer("table", MemoryMatrix(grid.values[~described].T.tocsr()), beside[~described])
    return Contents(format, [layer], above)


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
    if is_annotation(corner):
        return "", frame
    return corner, frame.set_axis(pd.Index(names, dtype=object, name=corner or None)).drop(
        columns=[""], errors="ignore"
    )


def _counts_up(names: list[str]) -> bool:
    """The row numbers that pandas and R write in front of the real names."""
    return all(map(str.isdecimal, names)) and int(names[0]) <= 1
