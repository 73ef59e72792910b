"""From an order's genes to its oligos, with the run's own codewords or rounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports.codebook_layouts import Coded, assign_codes
from genepanel.exports.order import Order
from genepanel.genes.features import Genes
from genepanel.messages import Messages, Progress
from genepanel.options import ProbeOptions
from genepanel.probes.bases import UNKNOWN, encode, reverse_complement
from genepanel.probes.hcr import AMPLIFIERS, split_initiator_probes
from genepanel.probes.merfish import encoding_probes
from genepanel.probes.oligos import Oligo
from genepanel.probes.sites import GeneSites, SiteFinder
from genepanel.probes.smfish import bare_probes, readout_probes
from genepanel.probes.targets import find_genes
from genepanel.readers.sequences import read_sequences

T7_PROMOTER = "TAATACGACTCACTATAGGG"
SHARED_RUN = 14  # bases, with which one readout would bind the site of another


@dataclass(frozen=True)
class Reagents:
    """What the lab has, and the code that follows. They are checked before any transcript is read."""

    readouts: dict[str, str]
    primers: tuple[str, str]
    amplifiers: list[str]
    coded: Coded

    @classmethod
    def of(cls, order: Order, options: ProbeOptions, messages: Messages) -> "Reagents":
        readouts = _read_readouts(options) if options.readouts else {}
        amplifiers = [name.upper() for name in options.amplifiers]
        if set(amplifiers) - set(AMPLIFIERS) or len(set(amplifiers)) < len(amplifiers):
            raise UsageError(f"--amplifiers must be distinct ones of {', '.join(AMPLIFIERS)}.")
        channels = options.channel_count or len(amplifiers) or None
        format = "merlin" if options.chemistry == "merfish" else "rounds"
        said = messages if options.chemistry != "smfish" or readouts or channels else Messages()
        coded = assign_codes(order, options.model_copy(update={"channels": channels}), format, said)
        book = coded.book
        if options.chemistry == "hcr" and len(amplifiers := amplifiers or list(AMPLIFIERS)) < (book.channels or 0):
            raise UsageError(f"{book.channels} channels need as many amplifiers, but there are {len(amplifiers)}.")
        needed = max(coded.rows) + 1 if book.words is None else book.words.shape[1]
        if options.readouts and len(readouts) < needed:
            unit = "genes in their rounds" if book.words is None else "bits"
            raise GenepanelError(
                f"{options.readouts.name} has {counted(len(readouts), 'readout')}, but the {needed} {unit} need one "
                "each."
            )
        if book.words is not None:
            readouts = dict(list(readouts.items())[:needed])
            if set(book.bit_names) == set(readouts):  # an earlier codebook knows its readouts by name
                readouts = {name: readouts[name] for name in book.bit_names}
            coded = replace(coded, book=replace(book, bit_names=book.bit_names or list(readouts)))
        return cls(readouts, _read_primers(options, readouts, messages), amplifiers, coded)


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
        oligos = split_initiator_probes(
            sites, [reagents.amplifiers[row % (book.channels or 1)] for row in rows], finder
        )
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


def _read_readouts(options: ProbeOptions) -> dict[str, str]:
    assert options.readouts is not None
    readouts = read_sequences(options.readouts)
    words = {name: _words(bases) for name, bases in readouts.items()}
    complements = {name: _words(reverse_complement(bases)) for name, bases in readouts.items()}
    for first, second in combinations(readouts, 2):
        if words[first] & (words[second] | complements[second]):
            raise GenepanelError(
                f"the readouts {first} and {second} of {options.readouts.name} are repeats or complements of each "
                "other, "
                f"in {SHARED_RUN} bases or more. Each bit needs its own."
            )
    return readouts


def _words(bases: str) -> set[str]:
    return {bases[start : start + SHARED_RUN] for start in range(len(bases) - SHARED_RUN + 1)}


def _read_primers(options: ProbeOptions, readouts: dict[str, str], messages: Messages) -> tuple[str, str]:
    """One file with the forward and the reverse primer, or a file for each, whose first primer is taken."""
    if not options.primers:
        return "", ""
    files = [list(read_sequences(path).items()) for path in options.primers]
    named = [own[0] for own in files] if len(files) == 2 else files[0]
    if len(files) > 2 or len(named) != 2 or named[0][1] == named[1][1]:
        raise GenepanelError(
            "--primers needs one file with a forward and a reverse primer, or two files with the forward primers first."
        )
    if "rev" in named[0][0].casefold() or named[0][1].startswith(T7_PROMOTER):
        named.reverse()
    (_, forward), (_, reverse) = named
    # The PCR adds the promoter, so the oligo holds only the part that the primer binds.
    promoter = " The T7 promoter of the reverse primer is not part of the oligos." * reverse.startswith(T7_PROMOTER)
    messages.note(f"The forward primer is {named[0][0]}, and the reverse primer {named[1][0]}.{promoter}")
    primers = forward, reverse.removeprefix(T7_PROMOTER)
    for name, bases in readouts.items():
        if any(_words(bases) & (_words(primer) | _words(reverse_complement(primer))) for primer in primers):
            raise GenepanelError(f"the readout {name} matches a primer, and would bind every oligo. Use other primers.")
    return primers


def _check_readouts(readouts: dict[str, str], finder: SiteFinder, messages: Messages) -> None:
    doubtful: list[str] = []
    for name, bases in readouts.items():
        query = np.pad(encode(reverse_complement(bases)), finder.rules.length, constant_values=UNKNOWN)
        found = finder.index.matches(query, np.full(len(query), -1), finder.rules.length, finder.rules.identity)
        genes: Sequence[int] = [gene for one in found for gene in one.genes[:1]]
        doubtful += [f"{name} ({finder.index.transcriptome.genes.names[gene]})" for gene in genes[:1]]
    if doubtful:
        messages.warn(f"These readouts could bind a transcript directly: {listing(doubtful)}.")
