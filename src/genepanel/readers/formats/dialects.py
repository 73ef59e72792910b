"""What sets GCT files, GEO series matrices and CosMx tables apart from a plain table."""

from dataclasses import replace
from itertools import islice

import numpy as np

from genepanel.errors import GenepanelError
from genepanel.readers.grid import Grid, read_grid
from genepanel.readers.table import Sheet, Table, column_key


def _first_cell(table: Table) -> str:
    return next(table.rows(), (0, [""]))[1][0].strip()


def is_gct(table: Table) -> bool:
    return _first_cell(table) in ("#1.2", "#1.3")


def read_gct(table: Table) -> Grid:
    """Line 2 gives the genes, the samples, and in version 1.3 the annotations of each."""
    top = list(islice(table.rows(), 2))
    sizes = [int(cell) for cell in top[-1][1] if cell.strip().isdecimal()]
    if len(sizes) not in (2, 4):
        raise GenepanelError(f"line 2 of {table.name} should give the numbers of genes and samples, as GCT requires.")
    genes, samples, gene_annotations, sample_annotations = (*sizes, 1, 0)[:4]
    skipped = top[-1][0]
    if isinstance(table, Sheet):
        table = replace(table, cells=[[] for _ in range(skipped)] + table.cells[skipped:])
    else:
        table = replace(table, lines=[""] * skipped + table.lines[skipped:])
    grid = read_grid(table, lambda index, header: index <= gene_annotations, sample_annotations)
    if sum(1 for _ in table.rows()) - 1 - sample_annotations < genes or grid.values.shape[1] != samples:
        raise GenepanelError(
            f"{table.name} announces {genes:,} genes and {samples:,} samples, but holds {grid.values.shape[0]:,} "
            f"and {grid.values.shape[1]:,}. It may be cut short; if it was edited, correct line 2."
        )
    return grid


def is_series_matrix(table: Table) -> bool:
    return _first_cell(table).startswith("!Series_")


def series_samples(table: Table) -> dict[str, list[str]]:
    """The !Sample_ lines by name. Characteristics are split by key, as their order varies between samples."""
    described: dict[str, list[str]] = {}
    for _, (tag, *cells) in table.rows():
        if tag.startswith("!series_matrix_table_begin"):
            break
        if tag.startswith("!Sample_characteristics"):
            for sample, cell in enumerate(cells):
                key, colon, value = cell.partition(":")
                if cell:
                    column = described.setdefault(key.strip() if colon else "characteristics", [""] * len(cells))
                    column[sample] = value.strip() if colon else cell
        elif tag.startswith("!Sample_"):
            described.setdefault(tag.removeprefix("!Sample_"), cells)
    return described


def cosmx_name(fov: str, cell: str) -> str:
    """CosMx numbers its cells afresh in each field of view."""
    return f"{fov}_{cell}"


def without_unassigned(grid: Grid) -> Grid:
    """Name the cells of a CosMx table, and drop cell 0 of each field: the transcripts outside any cell."""
    columns = {column_key(name): cells for name, cells in grid.text_columns}
    kept = np.flatnonzero(np.array(columns["cellid"]) != "0")
    named = [("cell", list(map(cosmx_name, columns["fov"], columns["cellid"])))]
    named += [(name, cells) for name, cells in grid.text_columns if name != "cell"]
    text_columns = [(name, [cells[row] for row in kept]) for name, cells in named]
    return replace(grid, values=grid.values[kept], text_columns=text_columns, named_rows=True)
