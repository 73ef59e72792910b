"""smFISH probes: the reverse complement of the target, bare or with a site for the gene's readout on each side."""

from collections.abc import Sequence

from genepanel.probes.bases import reverse_complement
from genepanel.probes.oligos import Oligo, first_that_pass
from genepanel.probes.sites import GeneSites, SiteFinder

SPACERS = ("A", "T")


def bare_probes(sites: GeneSites) -> list[Oligo]:
    return [Oligo(sites, start) for start in sites.chosen.tolist()]


def readout_probes(
    genes: Sequence[GeneSites], readouts: Sequence[tuple[str, str]], primers: tuple[str, str], finder: SiteFinder
) -> list[list[Oligo]]:
    """`readouts` has a name and a sequence for each gene."""
    layouts = [
        [
            Oligo(
                sites,
                start,
                primers[0] + site + spacer,
                spacer + site + reverse_complement(primers[1]),
                {"readouts": name},
            )
            for spacer in SPACERS
        ]
        for sites, (name, readout) in zip(genes, readouts, strict=True)
        for site in [reverse_complement(readout)]
        for start in sites.chosen.tolist()
    ]
    passed = iter(first_that_pass(layouts, finder))
    return [[oligo for _ in sites.chosen if (oligo := next(passed))] for sites in genes]
