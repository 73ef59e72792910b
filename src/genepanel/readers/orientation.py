"""Whether a matrix has its genes in rows or in columns."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing
from genepanel.genes.names import IDENTIFIER, holds_known_genes, loose_name, share
from genepanel.options import GenesIn
from genepanel.readers.features import ID_COLUMNS, SYMBOL_COLUMNS, as_text
from genepanel.readers.layer import Layer
from genepanel.readers.numbers import are_row_numbers

GENE_NAME = re.compile(rf".*({IDENTIFIER.pattern})|(gene|probe|feature)[-_. ]?\w+|g[-_]?\d+", re.I)
BARCODE = re.compile(
    r".*[ACGT]{10,}.*|[a-p]{8}-\d+|\d\d_\d\d_\d\d.*|(GSM|[SED]RR|SAMN)\d{5,}.*|TCGA[-.].*|(?i:.*\.(bam|cel)(\.gz)?)"
    r"|(?i:(cell|sample|barcode|spot)[-_. ]?\d+)"
)
SAMPLE_NAME = re.compile(
    rf"{BARCODE.pattern}|(?i:(GSM|cell|sample|patient|donor|subject|spot|array|rep)[-_. ]?\d.*|s[-_]?\d+)"
)
GENE_HEADERS = {*SYMBOL_COLUMNS, *ID_COLUMNS, "gene", "genes", "probe", "probeid", "idref"} - {"id", "accession"}
SAMPLE_HEADERS = {"cell", "cells", "cellid", "cellindex", "barcode", "barcodes", "sample", "samples", "sampleid"}
SAMPLE_HEADERS |= {"entityid"}


@dataclass(frozen=True)
class Hints:
    """What the options reveal about a matrix."""

    genes_in: GenesIn | None = None
    sample_columns: Collection[str] = ()
    """Folded names of the columns that options such as --labels ask for."""
    metadata_cells: Collection[str] = frozenset()
    """Every cell of the --metadata table, folded. Sample names are among them."""
    genes: Collection[str] = frozenset()
    """The `loose_name` of genes that the matrix is known to hold."""


def orient(layer: Layer, source: str, hints: Hints) -> Layer:
    """The strongest evidence decides. Only the names can override the orientation that the format declares."""
    if hints.genes_in:
        return layer if hints.genes_in == layer.genes_in else layer.transposed()
    sides = (_evidence(axis, layer.declared, hints) for axis in (layer.features, layer.samples))
    for for_features, for_samples in zip(*sides, strict=True):
        if abs(for_features - for_samples) >= 0.5:
            return layer if for_features > for_samples else layer.transposed()
    if layer.declared:
        return layer
    rows, columns = (listing(list(axis.index), 3) for axis in (layer.samples, layer.features))
    raise GenepanelError(
        f"cannot tell whether the genes of {source} are its rows ({rows}) or its columns ({columns}). "
        "Give --genes-in rows or --genes-in columns."
    )


def _evidence(axis: pd.DataFrame, declared: bool, hints: Hints) -> Iterator[float]:
    """Evidence that this axis holds the genes, strongest first, each from -1 to 1."""
    names = as_text(axis.index[:60_000])
    by_pattern = share(names, GENE_NAME) - share(names, SAMPLE_NAME)
    if declared:
        yield by_pattern
        yield holds_known_genes(names)
        return
    folded = [name.casefold() for name in names]
    header = column_key(str(axis.index.name or ""))
    numbered = are_row_numbers(names)
    yield -any(str(column).casefold() in hints.sample_columns for column in axis)
    yield bool(hints.genes) and any(loose_name(name) in hints.genes for name in names)
    yield -float(np.mean([name in hints.metadata_cells for name in folded])) * (not numbered)
    yield by_pattern
    yield (header in GENE_HEADERS) - (header in SAMPLE_HEADERS)
    yield holds_known_genes(names)
    yield any(name in hints.sample_columns for name in folded)
    yield -numbered
