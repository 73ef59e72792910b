"""From the genes of a reference or an order to those of a transcriptome."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from genepanel.errors import GenepanelError, listing
from genepanel.genes.features import Genes
from genepanel.genes.matching import GeneIndex
from genepanel.genes.species import differing_species
from genepanel.messages import Messages, Progress
from genepanel.options import SiteOptions
from genepanel.probes.cache import load_index
from genepanel.probes.chemistry import site_rules
from genepanel.probes.sites import OTHER_GENES, GeneSites, SiteFinder
from genepanel.probes.transcripts import Transcriptome

LEAST_SHARED = 0.3  # of the genes, or of the transcriptome's coding genes
WHOLE_TRANSCRIPTOME = 10_000  # a reference with so many genes lacks only those that it did not detect


def open_finder(
    options: SiteOptions,
    annotations: Sequence[Path],
    reference: Genes | None,
    levels: np.ndarray | None,
    messages: Messages,
    progress: Progress,
) -> SiteFinder:
    """`levels` has the expression of each gene of the `reference` in its highest type."""
    assert options.chemistry is not None
    rules = site_rules(options.chemistry, options.site_rule, options.min_probes)
    index = load_index(options.transcripts, annotations, messages, progress)
    transcriptome = index.transcriptome
    if not len(index.structural_words):
        messages.warn(
            "The transcripts hold no rRNA or tRNA, so probes were not screened against them. Add the ncRNA file to "
            "--transcripts."
        )
    if reference is None or levels is None:
        return SiteFinder(index, rules)
    found = _look_up(transcriptome, reference)
    # Reads that fit two coding genes are often discarded, so a coding gene that the reference lacks may be expressed.
    expression = np.where(transcriptome.coding | (len(reference) < WHOLE_TRANSCRIPTOME), np.nan, 0.0)
    np.fmax.at(expression, found[found >= 0], levels[found >= 0])
    return SiteFinder(index, rules, expression)


def find_genes(transcriptome: Transcriptome, genes: Genes, source: str) -> np.ndarray:
    """For each, its gene in the transcriptome or -1. Transcripts of another species are refused."""
    found, known = _look_up(transcriptome, genes), transcriptome.genes
    matched = np.flatnonzero(found >= 0)
    coding = transcriptome.coding[np.unique(found[matched])].sum() / max(1, transcriptome.coding.sum())
    if max(len(matched) / len(genes), coding) < LEAST_SHARED:
        raise GenepanelError(
            f"--transcripts has only {len(matched):,} of the {len(genes):,} genes of {source} "
            f"({listing(list(genes.names[found < 0][:3]))}). Its own have names like {listing(list(known.names[:3]))}. "
            "Check the species, or give --annotation."
        )
    if species := differing_species(genes[matched], known[found[matched]]):
        raise GenepanelError(
            f"{source} seems to have {species[0]} genes ({genes.names[matched[0]]}), and --transcripts {species[1]} "
            "ones "
            f"({known.names[found[matched[0]]]}). Probes would not bind. If the species is right, write the symbols "
            "as the FASTA does."
        )
    return found


def _look_up(transcriptome: Transcriptome, genes: Genes) -> np.ndarray:
    index, found = (
        GeneIndex(transcriptome.genes.described_by(genes.nomenclature), "--transcripts"),
        np.full(len(genes), -1),
    )
    for place, (name, id) in enumerate(zip(genes.names, genes.ids, strict=True)):
        with suppress(GenepanelError):  # a name in doubt matches nothing
            found[place] = -1 if (gene := index.find(name, id)) is None else gene
    return found


def limit_of(sites: GeneSites, transcriptome: Transcriptome) -> str:
    """In words, what keeps a gene from having more sites."""
    rule, count = next(iter(sites.if_relaxed.items()), ("", 0))
    if not rule:
        return f"its transcript has {len(sites.bases):,} bases, and relaxing any one rule would give no more"
    paralogues = listing(list(transcriptome.genes.names[sites.paralogues]))
    if rule == OTHER_GENES:
        return f"its sites also match {paralogues}; without that rule it would have {count}"
    others = f"; some sites also match {paralogues}" * (OTHER_GENES in sites.if_relaxed)
    return f"the rule on {rule} removes its sites; without that rule it would have {count}{others}"


def count_sites(finder: SiteFinder, genes: np.ndarray, progress: Progress) -> dict[int, tuple[int, str]]:
    """For genes of the transcriptome: how many probes each would get and, if too few, why."""
    transcriptome, counts = finder.index.transcriptome, {}
    for sites in finder.find(np.unique(genes).tolist(), partial(progress, "Counting probe sites")):
        short = len(sites.chosen) < finder.rules.fewest
        counts[sites.gene] = len(sites.chosen), limit_of(sites, transcriptome) if short else ""
    return counts
