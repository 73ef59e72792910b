"""Expression tables: CSV, TSV and workbooks, and what sets GCT, GEO series matrices and CosMx apart from them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from math import prod

import numpy as np
import pandas as pd

from genepanel.data.matrix import MemoryMatrix
from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing
from genepanel.readers.descriptors import is_identifier
from genepanel.readers.grid import read_grid
from genepanel.readers.layer import Layer
from genepanel.readers.orientation import GENE_HEADERS, SAMPLE_HEADERS, Hints, orient
from genepanel.readers.table import Table, is_comment

ID_HEADERS = GENE_HEADERS | SAMPLE_HEADERS | {"id", "fov", "chr", "start", "end", "entrezid", "entrezgeneid"}
NAME_HEADERS = ID_HEADERS | {"index", "name", "unnamed0"}
GCT_GAP = "-666"
MADE_UP = "fov_cell"  # the name of an index that we built, when the vendor's own IDs are missing


def read_text(tables: Sequence[Table], hints: Hints, sheet: str | None) -> Layer:
    """From a workbook, reads the sheet that --layer names, or else the one that is far larger than the rest."""
    sheets = {table.sheet: table for table in tables if table.sheet}
    if sheet in sheets:
        return replace(_read_table(sheets[sheet], hints), name=sheet)
    if len(tables) == 1:
        return _read_table(tables[0], hints)
    largest, *others = sorted(sheets, key=lambda title: -sum(len(cells) for _, cells in sheets[title].rows()))
    layer = _read_table(sheets[largest], hints)
    for title in others:
        other = None
        with suppress(GenepanelError):  # a sheet of notes, or of sample details
            other = orient(_read_table(sheets[title], hints), title, hints)
        if other and 4 * prod(other.matrix.shape) > prod(layer.matrix.shape):
            raise GenepanelError(
                f"{tables[0].name} has several sheets of values ({listing([largest, title])}). Choose one with --layer."
            )
    return layer


def _read_table(table: Table, hints: Hints) -> Layer:
    if _is_gct(table):
        return _read_gct(table)
    if is_series_matrix(table):
        return _read_series_matrix(table)

    def holds_names(index: int, header: str) -> bool:
        known = column_key(header) in (ID_HEADERS if index else NAME_HEADERS)
        return known or header.casefold() in hints.sample_columns or is_identifier(header)

    return _as_cosmx(read_grid(table, holds_names))


def _first_cell(table: Table) -> str:
    return next(table.rows(), (0, [""]))[1][0].strip()


def _is_gct(table: Table) -> bool:
    return _first_cell(table) in ("#1.2", "#1.3")


def _read_gct(table: Table) -> Layer:
    """Line 2 gives the genes, the samples, and in version 1.3 the annotations of each."""
    skipped, line = list(islice(table.rows(), 2))[-1]
    if len(sizes := [int(cell) for cell in line if cell.strip().isdecimal()]) not in (2, 4):
        raise GenepanelError(f"line 2 of {table.name} should give the numbers of genes and samples, as GCT requires.")
    genes, samples, gene_annotations, sample_annotations = (*sizes, 1, 0)[:4]
    table = replace(table, lines=[""] * skipped + table.lines[skipped:])
    layer = read_grid(table, lambda index, header: index <= gene_annotations, sample_annotations).transposed()
    if sum(1 for _ in table.rows()) - 1 - sample_annotations < genes or len(layer.samples) != samples:
        raise GenepanelError(
            f"{table.name} declares {genes:,} genes and {samples:,} samples, but holds {len(layer.features):,} and "
            f"{len(layer.samples):,}. It may be cut short. If it was edited, correct line 2."
        )
    values = layer.matrix.take(np.arange(samples))
    values.data[values.data == float(GCT_GAP)] = np.nan
    features, described = (
        axis.mask(axis.isin([GCT_GAP, f"{GCT_GAP}.0"]), "") for axis in (layer.features, layer.samples)
    )
    return Layer("GCT", "table", MemoryMatrix(values), features, described, "rows")


def is_series_matrix(table: Table) -> bool:
    return _first_cell(table).startswith("!Series_")


def _read_series_matrix(table: Table) -> Layer:
    if sum(not is_comment(cells) for _, cells in table.rows()) < 2:
        raise GenepanelError(
            f"{table.name} describes samples but holds no values, as is usual for RNA-seq. "
            "Take the counts from the series' supplementary files, and give this file as --metadata."
        )
    if not any(cells[0].startswith("!series_matrix_table_end") for _, cells in table.rows()):
        raise GenepanelError(f"{table.name} is cut short: its table has no end line. Download it again.")
    layer = read_grid(table, lambda index, header: index == 0).transposed()
    described = {name: cells for name, cells in series_samples(table).items() if len(cells) == len(layer.samples)}
    samples = pd.DataFrame(described, layer.samples.index)
    return replace(layer, format="GEO series matrix", samples=samples, declared=True)


def series_samples(table: Table) -> dict[str, list[str]]:
    """The !Sample_ lines by name. Characteristics are split by key, as their order varies between samples.

    Those of a second channel end in _ch2, and a key that one sample repeats is numbered.
    """
    described: dict[str, list[str]] = {}
    for _, (tag, *cells) in table.rows():
        if tag.startswith("!series_matrix_table_begin"):
            break
        if tag.startswith("!Sample_characteristics"):
            channel = tag.removeprefix("!Sample_characteristics").removesuffix("_ch1")
            for sample, cell in enumerate(cells):
                key, colon, value = cell.partition(":")
                name, number = (key.strip() if colon else "characteristics") + channel, 1
                while cell and described.setdefault(name + f"_{number}" * (number > 1), [""] * len(cells))[sample]:
                    number += 1
                if cell:
                    described[name + f"_{number}" * (number > 1)][sample] = value.strip() if colon else cell
        elif tag.startswith("!Sample_"):
            described.setdefault(tag.removeprefix("!Sample_"), cells)
    return described


def cosmx_name(fov: str, cell: str) -> str:
    """CosMx numbers its cells afresh in each field of view."""
    return f"{fov}_{cell}"


def _as_cosmx(layer: Layer) -> Layer:
    """If it is such a table: with its cells named, and without cell 0 of each field, the transcripts outside cells."""
    columns = {column_key(str(name)): cells for name, cells in reversed(list(layer.samples.items()))}
    if not {"fov", "cellid"} <= set(columns):
        return layer
    kept, names = (columns["cellid"] != "0").to_numpy(), map(cosmx_name, columns["fov"], columns["cellid"])
    named = "cell" in columns and columns["cell"].is_unique  # AtoMx names its cells, over all slides
    samples = layer.samples.set_axis(
        pd.Index(columns["cell"] if named else list(names), name="cell" if named else MADE_UP)
    )[kept]
    return Layer("CosMx table", "table", MemoryMatrix(layer.matrix.take(np.flatnonzero(kept))), layer.features, samples)
