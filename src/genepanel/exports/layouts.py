"""A panel in the layouts that probe-design and decoding tools take."""

from collections import Counter
from collections.abc import Sequence

from genepanel.errors import GenepanelError, listing
from genepanel.exports.codebook_layouts import format_codebook
from genepanel.exports.order import Order, OrderedGene
from genepanel.genes.names import ENSEMBL
from genepanel.messages import Messages
from genepanel.options import ExportOptions
from genepanel.output.tsv import as_tsv

REMEDY = "Give an --annotation that has them, or correct those rows by hand."


def xenium_table(genes: Sequence[OrderedGene]) -> str:
    rows = ([gene.name, gene.id, "", "forced" * gene.forced] for gene in genes)
    return as_tsv(["Gene", "Ensembl ID", "Probe sets", "Force"], rows, ",")


def order_table(genes: Sequence[OrderedGene]) -> str:
    """Our own layout, for vendors whose upload format is not public."""
    rows = ([gene.name, gene.id, "yes" * gene.forced, gene.length, "; ".join(gene.cautions)] for gene in genes)
    return as_tsv(["gene", "ensembl_id", "required", "transcript_length", "cautions"], rows, ",")


def format_order(panel: Order, options: ExportOptions, messages: Messages) -> str:
    names, ids = [gene.name for gene in panel.genes], [gene.id for gene in panel.genes]
    unknown = [gene.name for gene in panel.genes if not gene.id]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        messages.warn(f"Several features of the panel are the same gene, so it is written twice: {listing(repeated)}.")
    if lacking := [gene.name for gene in panel.genes if gene.has_probes is False]:
        messages.warn(f"The vendor's list lacks {listing(lacking)}, so there may be no probes to order.")
    if options.format == "list":
        if options.ids and unknown:
            raise GenepanelError(
                f"no Ensembl ID is known for {listing(unknown)}. Give an --annotation that has them, or remove --ids."
            )
        return "".join(f"{name}\n" for name in (ids if options.ids else names))
    if doubtful := [f"{gene.name}: {', '.join(gene.cautions)}" for gene in panel.genes if gene.cautions]:
        messages.warn(f"Check these genes before you order. {'; '.join(doubtful)}.")
    if options.coded:
        return format_codebook(panel, options, messages)
    if unknown:
        messages.warn(f"No Ensembl ID is known for {listing(unknown)}. {REMEDY}")
    if nameless := list(filter(ENSEMBL.fullmatch, names)):
        messages.warn(f"No symbol is known for {listing(nameless)}. {REMEDY}")
    return (xenium_table if options.format == "xenium" else order_table)(panel.genes)
