"""Giving the genes of a sample their annotation, and holding them against a vendor's list."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from genepanel.data.sample import Sample
from genepanel.errors import GenepanelError, counted, listing
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex
from genepanel.genes.nomenclature import Nomenclature
from genepanel.messages import Messages
from genepanel.readers.gene_sources import GeneSources
from genepanel.run.lists import RunList

LONG_LIST = 1000  # genes. No one expects a reference to hold all of so many.


def with_annotation(
    sample: Sample,
    naming: GeneSources,
    lists: Mapping[str, GeneList],
    panels: Sequence[GeneList],
    stored: Nomenclature | None,
    messages: Messages,
) -> Sample:
    """Of the nomenclature, it keeps what its own genes and those of the lists and panels need."""
    genes = sample.genes
    if (nomenclature := naming.nomenclature_for(genes, sample.name, messages, stored)) is None:
        return sample
    others = [*panels, *(listed for option, listed in lists.items() if option != "candidates" or not naming.vendor)]
    names = [name for listed in others for name in (*listed.genes, *listed.ids.values())]
    genes = genes.described_by(nomenclature.needed_for([*genes.names, *genes.ids, *names]))
    naming.check_coverage(genes, sample.name, messages)
    return replace(sample, genes=genes)


def offered(sample: Sample, candidates: GeneList, annotated: bool, messages: Messages) -> GeneList:
    """A vendor's list, or any long one, as the sample's own names for the genes that it has. Others stay as given."""
    genes = sample.genes
    if candidates.pairs:
        names = [name for name, record in zip(genes.names, genes.records, strict=True) if record.vendor_id]
    elif len(candidates.genes) >= LONG_LIST and not isinstance(candidates, RunList):
        index, names = GeneIndex(genes, sample.name), []
        for name in candidates.genes:
            with suppress(GenepanelError):  # a name in doubt offers neither gene
                column = index.find(name, candidates.ids.get(name, ""))
                names += [] if column is None else [genes.names[column]]
    else:
        return candidates
    if not (names := list(dict.fromkeys(names))):
        raise GenepanelError(
            f"none of the genes in {candidates.name} ({listing(candidates.genes[:3])}) is in {sample.name} "
            f"({listing(list(genes.names[:3]))}). Check the species, or give --annotation."
        )
    messages.note(
        f"{candidates.name} lists {len(names):,} of the {counted(len(genes), 'gene')} of {sample.name}."
        + " With --annotation, those with retired symbols are found too." * (not annotated)
    )
    renamed = genes[genes.symbols != genes.names]  # whose names may now be those of others
    return GeneList(candidates.name, names, dict(zip(renamed.names, renamed.ids, strict=True)))
