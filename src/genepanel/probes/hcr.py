"""HCR v3 pairs (Choi et al. 2018). Each oligo has half of an initiator, and the two bind side by side.

I1 · spacer · rc(first 25 bases of the site)        rc(last 25 bases) · spacer · I2
"""

from genepanel.probes.oligos import Oligo
from genepanel.probes.sites import GeneSites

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
    upstream = Oligo(sites, start, before=first, details=details)
    downstream = Oligo(sites, start + sites.rules.arms[1], after=second, details=details)
    return upstream, downstream


def split_initiator_probes(sites: GeneSites, amplifier: str) -> list[Oligo]:
    """The two oligos of a pair follow each other. Joints are not screened, as half an initiator starts no reaction."""
    return [oligo for start in sites.chosen.tolist() for oligo in pair_at(sites, start, amplifier)]
