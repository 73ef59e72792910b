"""Expression tables: CSV, TSV, workbooks and their relatives."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod

from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing
from genepanel.readers.descriptors import is_identifier
from genepanel.readers.formats.dialects import as_cosmx, is_gct, is_series_matrix, read_gct, read_series_matrix
from genepanel.readers.grid import read_grid
from genepanel.readers.layer import Layer
from genepanel.readers.orientation import GENE_HEADERS, SAMPLE_HEADERS, Hints, orient
from genepanel.readers.table import Table

ID_HEADERS = GENE_HEADERS | SAMPLE_HEADERS | {"id", "fov", "chr", "start", "end", "entrezid", "entrezgeneid"}
NAME_HEADERS = ID_HEADERS | {"index", "name", "unnamed0"}


def read_text(tables: Sequence[Table], hints: Hints, sheet: str | None) -> Layer:
    """Of a workbook, the sheet that --layer names, or else the one that is far larger than the rest."""
    sheets = {table.sheet: table for table in tables if table.sheet}
    if sheet in sheets:
        return replace(_read_table(sheets[sheet], hints), name=sheet)
    if len(tables) == 1:
        return _read_table(tables[0], hints)
    largest, *others = sorted(sheets, key=lambda title: -sum(len(cells) for _, cells in sheets[title].rows()))
    layer = _read_table(sheets[largest], hints)
    for title in others:
        rival = None
        with suppress(GenepanelError):  # a sheet of notes, or of sample details
            rival = orient(_read_table(sheets[title], hints), title, hints)
        if rival and 4 * prod(rival.matrix.shape) > prod(layer.matrix.shape):
            raise GenepanelError(
                f"{tables[0].name} has several sheets of values ({listing([largest, title])}). Name one with --layer."
            )
    return layer


def _read_table(table: Table, hints: Hints) -> Layer:
    if is_gct(table):
        return read_gct(table)
    if is_series_matrix(table):
        return read_series_matrix(table)

    def holds_names(index: int, header: str) -> bool:
        known = column_key(header) in (ID_HEADERS if index else NAME_HEADERS)
        return known or header.casefold() in hints.sample_columns or is_identifier(header)

    return as_cosmx(read_grid(table, holds_names))
