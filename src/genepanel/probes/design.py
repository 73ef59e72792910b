"""From an order's genes to its oligos, with the run's own codewords or rounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from genepanel.errors import GenepanelError, listing
from genepanel.exports.order import Order
from genepanel.genes.features import Genes
from genepanel.messages import Messages, Progress
from genepanel.options import ProbeOptions
from genepanel.probes.bases import UNKNOWN, encode, reverse_complement
from genepanel.probes.hcr import split_initiator_probes
from genepanel.probes.merfish import encoding_probes
from genepanel.probes.oligos import Oligo
from genepanel.probes.reagents import Reagents
from genepanel.probes.sites import GeneSites, SiteFinder
from genepanel.probes.smfish import bare_probes, readout_probes
from genepanel.probes.targets import find_genes


@dataclass(frozen=True)
class GeneProbes:
    place: int
    """In the order."""
    sites: GeneSites | None
    """None if the transcripts lack the gene."""
    oligos: list[Oligo]


def design_probes(
    order: Order,
    places: list[int],
    reagents: Reagents,
    finder: SiteFinder,
    options: ProbeOptions,
    source: str,
    messages: Messages,
    progress: Progress,
) -> list[GeneProbes]:
    """For the genes at these places of the order."""
    names, ids = ([getattr(gene, field) for gene in order.genes] for field in ("name", "id"))
    genes = Genes(np.array(names, object), np.array(ids, object)).described_by(order.nomenclature)
    found = find_genes(finder.index.transcriptome, genes, source)
    if twice := [f"{names[a]} and {names[b]}" for a, b in _repeats(found)]:
        raise GenepanelError(f"{listing(twice)} are one gene in --transcripts, and would share their probes. Drop one.")
    present = [place for place in places if found[place] >= 0]
    sites = list(finder.find(found[present].tolist(), partial(progress, "Finding sites")))
    progress("Assembling", 0)
    _check_readouts(reagents.readouts, finder, messages)
    rows, book = np.array(reagents.coded.rows)[present], reagents.coded.book
    if book.words is not None:
        oligos = encoding_probes(sites, book.words[rows], reagents.readouts, reagents.primers, finder)
    elif options.chemistry == "hcr":
        amplifiers = [reagents.amplifiers[row % (book.channels or 1)] for row in rows]
        oligos = list(map(split_initiator_probes, sites, amplifiers))
    elif reagents.readouts:
        oligos = readout_probes(sites, [list(reagents.readouts.items())[row] for row in rows], reagents.primers, finder)
    else:
        oligos = list(map(bare_probes, sites))
    designed = {one.place: one for one in map(GeneProbes, present, sites, oligos)}
    return [designed.get(place, GeneProbes(place, None, [])) for place in places]


def _repeats(found: np.ndarray) -> list[tuple[int, int]]:
    firsts: dict[int, int] = {}
    return [
        (first, place)
        for place, gene in enumerate(found.tolist())
        if gene >= 0 and (first := firsts.setdefault(gene, place)) != place
    ]


def _check_readouts(readouts: dict[str, str], finder: SiteFinder, messages: Messages) -> None:
    doubtful: list[str] = []
    for name, bases in readouts.items():
        query = np.pad(encode(reverse_complement(bases)), finder.rules.length, constant_values=UNKNOWN)
        found = finder.index.matches(query, np.full(len(query), -1), finder.rules.length, finder.rules.identity)
        genes: Sequence[int] = [gene for one in found for gene in one.genes[:1]]
        doubtful += [f"{name} ({finder.index.transcriptome.genes.names[gene]})" for gene in genes[:1]]
    if doubtful:
        messages.warn(f"These readouts could bind a transcript directly: {listing(doubtful)}.")
