"""Whether a table has its genes in rows or in columns."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from genepanel.errors import GenepanelError, listing
from genepanel.options import GenesIn
from genepanel.readers.features import ENSEMBL, ID_COLUMNS, PROBE, SYMBOL_COLUMNS
from genepanel.readers.numbers import are_row_numbers
from genepanel.readers.table import column_key

GENE_NAME = re.compile(rf"{ENSEMBL.pattern}|{PROBE.pattern}|(gene|probe|feature)[-_. ]?\w+|g[-_]?\d+", re.I)
GENE_FAMILY = re.compile(
    r"(RP[LS]\d+|SLC\d+A\d+|Z(NF|FP)\d+|CD(79|3|8|1)[A-G]|COL\d+A\d|TMEM\d+|S100A\d+|CX?C[LR]\d+|KCN[A-Z]\d+"
    r"|MT-\w+|HLA-\w+|SOX\d+|FOX[A-Z]\d|GAD[12]|C\d+orf\d+|ACTB|GAPDH|MALAT1|TP53|NKG7|LYZ|MS4A\d+)[A-Z]?",
    re.I,
)
SAMPLE_NAME = re.compile(
    r".*[ACGT]{12,}.*|(GSM|[SED]RR|SAMN)\d+.*|TCGA[-.].*|.*\.(bam|cel)(\.gz)?"
    r"|(cell|sample|patient|donor|subject|spot|array|rep)[-_. ]?\d.*|s[-_]?\d+",
    re.I,
)
GENE_HEADERS = frozenset({*SYMBOL_COLUMNS, *ID_COLUMNS, "gene", "genes", "probe", "probeid", "idref"}) - {
    "id",
    "accession",
}
SAMPLE_HEADERS = frozenset(
    {"cell", "cells", "cellid", "barcode", "barcodes", "sample", "samples", "sampleid", "entityid"}
)


@dataclass(frozen=True)
class Hints:
    """What the options reveal about a table."""

    genes_in: GenesIn | None = None
    sample_columns: Collection[str] = ()
    """Named by --labels, --batch or --split-by."""
    metadata_cells: Collection[str] = frozenset()
    """Every cell of the --metadata table, folded. Sample names are among them."""
    genes: Collection[str] = frozenset()
    """Folded names of genes that the table is known to hold."""


def orient(source: str, corner: str, rows: Sequence[str] | None, columns: Sequence[str], hints: Hints) -> GenesIn:
    """Weigh the evidence, strongest first. `rows` is None if the rows have no names."""
    if hints.genes_in:
        return hints.genes_in
    wanted = {name.casefold() for name in hints.sample_columns}
    votes = [  # positive for genes in rows
        any(n.casefold() in hints.genes for n in rows or []) - any(n.casefold() in hints.genes for n in columns),
        _lean(rows or [], columns, lambda name: name.casefold() in hints.metadata_cells) * -1,
        _lean(rows or [], columns, GENE_NAME.fullmatch) - _lean(rows or [], columns, SAMPLE_NAME.fullmatch),
        (column_key(corner) in GENE_HEADERS) - (column_key(corner) in SAMPLE_HEADERS),
        _holds_known_genes(rows or []) - _holds_known_genes(columns),
        any(name.casefold() in wanted for name in rows or []) - any(c.casefold() in wanted for c in columns),
        -1 if rows is None or are_row_numbers(rows) else 0,
    ]
    for vote in votes:
        if abs(vote) >= 0.5:
            return "rows" if vote > 0 else "columns"
    raise GenepanelError(
        f"cannot tell whether the genes of {source} are its rows ({listing(rows or [], 3)}) or its columns "
        f"({listing(columns, 3)}). Give --genes-in rows or --genes-in columns."
    )


def _lean(rows: Sequence[str], columns: Sequence[str], matches: Callable[[str], object]) -> float:
    """How much more of the row names match than of the column names."""
    shares = [sum(bool(matches(name)) for name in names) / max(len(names), 1) for names in (rows, columns)]
    return shares[0] - shares[1]


def _holds_known_genes(names: Sequence[str]) -> bool:
    """Two families, since one (CD8A, CD8B) could as well name sorted samples."""
    return len({name[:2].upper() for name in names if GENE_FAMILY.fullmatch(name)}) >= 2
