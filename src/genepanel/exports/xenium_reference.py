"""The reference that the Xenium panel designer asks for: a 10x matrix of whole counts and its cells' types."""

import gzip
import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import io as matrix_market
from scipy import sparse

from genepanel.data.design import read_design
from genepanel.data.groups import Groups
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports.order import OrderedGene
from genepanel.genes.features import Genes
from genepanel.messages import Messages
from genepanel.options import ExportOptions, validated
from genepanel.output.destination import OutputFile
from genepanel.output.tsv import as_tsv
from genepanel.readers.features import DECLARED_GENE
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, load_reference
from genepanel.run.replay import locate_data
from genepanel.run.run import Run

WHOLE_TRANSCRIPTOME = 10_000  # genes
READING = ("layer", "genes_in", "values", "metadata", "labels")

MEMBERS = ("matrix.mtx.gz", "features.tsv.gz", "barcodes.tsv.gz", "annotations.csv")


def export_reference(
    source: "Run | Data",
    moved: "Data | None",
    out: OutputFile,
    given: Mapping[str, Any],
    naming: GeneSources,
    messages: Messages,
) -> None:
    """`source` is a reference, or a run that supplies its data, labels and gene names."""
    run = source if isinstance(source, Run) else None
    if run is None and moved is not None:
        raise UsageError("--data gives the new path of a run's data, but no run folder was given.")
    options = validated(ExportOptions, {name: run.report.options[name] for name in READING if run} | dict(given))
    reference = load_reference(locate_data(source, moved) if isinstance(source, Run) else source, options, messages)
    if not options.labels:
        raise UsageError("the Xenium Panel Designer needs each cell's type. Give --labels.")
    if reference.values != "counts" or reference.partial:
        held = "only part of the counts" if reference.partial else DESCRIPTIONS[reference.values]
        raise GenepanelError(
            f"the Xenium Panel Designer needs raw counts, but {reference.name} holds {held}. Check --layer."
        )
    nomenclature = naming.nomenclature_for(
        reference.genes, reference.name, messages, run.read_nomenclature() if run else None
    )
    labels = read_design(reference, options, messages).labels
    assert labels is not None
    rows = even_sample(labels, options.max_cells, options.seed)
    counts = reference.matrix.take(rows)
    if not (counts.data >= 0).all() or np.isinf(counts.data).any():
        raise GenepanelError(f"{reference.name} has missing or invalid counts. Remove those cells or genes.")
    if (counts.data != (whole := counts.data.round())).any():
        messages.note("Fractional counts were rounded.")
        counts = sparse.csr_matrix((whole, counts.indices, counts.indptr), counts.shape)
    genes = _identified(reference.genes.described_by(nomenclature), np.ravel(counts.sum(0)), reference.name, messages)
    if len(genes) < WHOLE_TRANSCRIPTOME:
        messages.warn(
            f"The archive has only {counted(len(genes), 'gene')}, not the whole transcriptome. The Xenium Panel "
            "Designer can assess only those genes, and will underestimate each cell's total counts. Give the "
            "unfiltered reference if you have it."
        )
    barcodes = make_index_unique(pd.Index(reference.samples.index[rows].astype(str)))
    types = [labels.names[code] for code in labels.codes[rows]]
    out.write(lambda path: write_archive(path, counts[:, list(genes)], list(genes.values()), list(barcodes), types))
    messages.note(
        f"Wrote {len(rows):,} of the {len(labels.codes):,} cells, in {counted(len(set(types)), 'type')}, "
        f"and {counted(len(genes), 'gene')}."
        + " To write more cells, raise --max-cells."
        * (len(rows) == options.max_cells)
    )


def _identified(genes: Genes, totals: np.ndarray, source: str, messages: Messages) -> dict[int, OrderedGene]:
    """IDs by column. If features share an ID, the most highly expressed one is used."""
    rows = zip(genes.names, genes.ids, genes.records, strict=True)
    named = [OrderedGene.of(name, id).according_to(record, False) for name, id, record in rows]
    columns = {named[column].id: column for column in np.argsort(totals, kind="stable").tolist() if named[column].id}
    unknown = [gene.name for gene in named if not gene.id]
    if len(unknown) > len(named) / 2:
        raise GenepanelError(
            f"the Xenium Panel Designer needs Ensembl IDs, but most genes of {source} have none. Give --annotation."
        )
    if unknown:
        share = totals[[not gene.id for gene in named]].sum() / max(totals.sum(), 1)
        messages.note(
            f"Left out {counted(len(unknown), 'gene')} with no known Ensembl ID ({share:.1%} of the counts): "
            f"{listing(unknown, 3)}."
        )
    return {column: named[column] for column in sorted(columns.values())}


def even_sample(labels: Groups, most: int, seed: int) -> np.ndarray:
    """Rows of labelled cells. Common types are downsampled first, and evenly, to preserve their means."""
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
        for name, content in zip(
            MEMBERS, [*(gzip.compress(x, 4, mtime=0) for x in unpacked), annotations], strict=True
        ):
            archive.writestr(name, content)
