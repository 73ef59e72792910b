"""HCR v3 pairs (Choi et al. 2018). Each oligo has half of an initiator, and the two bind side by side.

I1 · spacer · rc(first 25 bases of the site)        rc(last 25 bases) · spacer · I2
"""

from collections.abc import Sequence

import numpy as np

from genepanel.probes.oligos import Oligo, binds_elsewhere
from genepanel.probes.sites import GeneSites, SiteFinder

AMPLIFIERS = {  # each half with its spacer
    "B1": ("GAGGAGGGCAGCAAACGG" + "AA", "TA" + "GAAGAGTCTTCCTTTACG"),
    "B2": ("CCTCGTAAATCCTCATCA" + "AA", "AA" + "ATCATCCAGTAAACCGCC"),
    "B3": ("GTCCCTGCCTCTATATCT" + "TT", "TT" + "CCACTCAACTTTAACCCG"),
    "B4": ("CCTCAACCTACCTCCAAC" + "AA", "AT" + "TCTCACCATATTCGCTTC"),
    "B5": ("CTCACTCCCAATCTCTAT" + "AA", "AA" + "CTACCCTACAAATCCAAT"),
}


def pair_at(sites: GeneSites, start: int, amplifier: str) -> tuple[Oligo, Oligo]:
    first, second = AMPLIFIERS[amplifier]
    details: dict[str, str | int] = {"amplifier": amplifier}
    return Oligo(sites, start, before=first, details=details), Oligo(
        sites, start + sites.rules.arms[1], after=second, details=details
    )


def split_initiator_probes(
    genes: Sequence[GeneSites], amplifiers: Sequence[str], finder: SiteFinder
) -> list[list[Oligo]]:
    """The two oligos of a pair follow each other."""
    pairs = [
        [pair_at(sites, start, own) for start in sites.chosen.tolist()]
        for sites, own in zip(genes, amplifiers, strict=True)
    ]
    oligos = [oligo for own in pairs for pair in own for oligo in pair]
    flags = binds_elsewhere(oligos, finder) if oligos else np.zeros(0, bool)
    bad = iter(flags[::2] | flags[1::2])
    return [[oligo for pair in own if not next(bad) for oligo in pair] for own in pairs]
