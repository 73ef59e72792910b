"""From a run, or any labelled counts, to the reference archive of the Xenium panel designer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import sparse

from genepanel.api.arguments import as_data, as_run, is_path
from genepanel.data.design import read_design
from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports.order import OrderedGene
from genepanel.exports.xenium_reference import even_sample, is_own_archive, write_archive
from genepanel.feedback import Messages
from genepanel.options import ExportOptions, validated
from genepanel.output.folder import check_file, staged_file
from genepanel.readers.gene_annotation import Naming
from genepanel.readers.load import Data, load_reference
from genepanel.readers.reference import Genes
from genepanel.readers.values import DESCRIPTIONS
from genepanel.run.replay import locate_data
from genepanel.run.run import Run, is_run_folder

READING = ("layer", "genes_in", "values", "metadata", "labels")


def export_reference(
    source: Any,
    data: "Data | None",
    out: Path,
    given: Mapping[str, Any],
    naming: Naming,
    force: bool,
    messages: Messages,
) -> None:
    """`source` is a reference, or a run, which lends its data, its labels and its genes' names."""
    if out.suffix != ".zip":
        raise UsageError(f"--out {out} must end in .zip, which is what xenium-reference writes.")
    check_file(out, force, is_own_archive)
    run = as_run(source) if isinstance(source, Run) or (is_path(source) and is_run_folder(Path(source))) else None
    options = validated(ExportOptions, {name: run.report.options[name] for name in READING if run} | dict(given))
    reference = load_reference(locate_data(run, data) if run else data or as_data(source), options, messages)
    if not options.labels:
        raise UsageError("the designer needs each cell's type. Give --labels.")
    if reference.values != "counts" or reference.partial:
        held = "a part of them" if reference.partial else DESCRIPTIONS[reference.values]
        raise GenepanelError(f"the designer needs raw counts, and {reference.name} holds {held}. Check --layer.")
    nomenclature = naming.of(reference.genes, reference.name, messages, run.read_nomenclature() if run else None)
    labels = read_design(reference, options, messages).labels
    assert labels is not None
    rows = even_sample(labels, options.max_cells, options.seed)
    counts = reference.matrix.take(rows)
    if not (counts.data >= 0).all() or np.isinf(counts.data).any():
        raise GenepanelError(f"{reference.name} has missing or impossible counts. Remove those cells or genes.")
    if (counts.data != (whole := counts.data.round())).any():
        messages.note("Fractional counts were rounded.")
        counts = sparse.csr_matrix((whole, counts.indices, counts.indptr), counts.shape)
    genes = _identified(reference.genes.described_by(nomenclature), np.ravel(counts.sum(0)), reference.name, messages)
    barcodes = make_index_unique(pd.Index(reference.samples.index[rows].astype(str)))
    with staged_file(out) as path:
        types = [labels.names[code] for code in labels.codes[rows]]
        write_archive(path, counts[:, list(genes)], list(genes.values()), list(barcodes), types)
    messages.note(
        f"Wrote {len(rows):,} of the {len(labels.codes):,} cells, in {counted(len(set(types)), 'type')}, "
        f"and {counted(len(genes), 'gene')}." + " --max-cells takes more." * (len(rows) == options.max_cells)
    )


def _identified(genes: Genes, totals: np.ndarray, source: str, messages: Messages) -> dict[int, OrderedGene]:
    """By column. Of features that share an ID, the brightest stands for it."""
    rows = zip(genes.names, genes.ids, genes.records, strict=True)
    named = [OrderedGene.of(name, id).according_to(record, False) for name, id, record in rows]
    columns = {named[column].id: column for column in np.argsort(totals, kind="stable").tolist() if named[column].id}
    unknown = [gene.name for gene in named if not gene.id]
    if len(unknown) > len(named) / 2:
        raise GenepanelError(
            f"the designer needs Ensembl IDs, and most genes of {source} have none. Give --annotation."
        )
    if unknown:
        share = totals[[not gene.id for gene in named]].sum() / max(totals.sum(), 1)
        messages.note(
            f"Left out {counted(len(unknown), 'gene')} with no known Ensembl ID, and {share:.1%} of the counts: "
            f"{listing(unknown, 3)}."
        )
    return {column: named[column] for column in sorted(columns.values())}
