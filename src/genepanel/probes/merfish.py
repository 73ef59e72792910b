"""MERFISH encoding probes, laid out as in the Zhuang lab's libraries.

    forward primer · A · rc(R1) · rc(target) · A · rc(R2) · rc(R3) · rc(reverse primer)

R is a labelled readout probe. Each oligo carries three readouts of its gene's codeword, in turn.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np

from genepanel.probes.bases import reverse_complement
from genepanel.probes.oligos import Oligo, first_that_pass
from genepanel.probes.sites import GeneSites, SiteFinder

READOUTS_PER_OLIGO = 3


def encoding_probes(
    genes: Sequence[GeneSites],
    words: np.ndarray,
    readouts: dict[str, str],
    primers: tuple[str, str],
    finder: SiteFinder,
) -> list[list[Oligo]]:
    """`words` is genes × bits, and `readouts` are in the order of the bits. Every bit of a gene gets an equal share."""
    names, layouts, kinds = list(readouts), [], []
    landing = {name: reverse_complement(readout) for name, readout in readouts.items()}
    for place, (sites, word) in enumerate(zip(genes, words, strict=True)):
        own = [names[bit] for bit in np.flatnonzero(word)]
        subsets = list(combinations(own, min(READOUTS_PER_OLIGO, len(own))))
        for number, start in enumerate(sites.chosen.tolist()):
            subset, turn = subsets[number % len(subsets)], number // len(subsets)
            arrangements = [(order, side) for order in permutations(subset) for side in (1, 2)]
            arrangements = arrangements[turn % len(arrangements) :] + arrangements[: turn % len(arrangements)]
            layouts.append([_oligo(sites, start, order, side, landing, primers) for order, side in arrangements[:4]])
            kinds.append((place, subset, len(subsets)))

    def has_only_its_readouts(oligo: Oligo) -> bool:
        bases = oligo.sequence
        return sum(bases.count(site) for site in landing.values()) == str(oligo.details["readouts"]).count(",") + 1

    passed = [
        (kind, oligo)
        for kind, oligo in zip(kinds, first_that_pass(layouts, finder, has_only_its_readouts), strict=True)
        if oligo
    ]
    return _balanced(passed, len(genes))


def _oligo(
    sites: GeneSites, start: int, order: Sequence[str], side: int, landing: dict[str, str], primers: tuple[str, str]
) -> Oligo:
    """The first `side` readouts stand 5′ of the target."""
    before, after = ("".join(landing[name] for name in part) for part in (order[:side], order[side:]))
    return Oligo(
        sites,
        start,
        f"{primers[0]}A{before}",
        f"A{after}{reverse_complement(primers[1])}",
        {"readouts": ",".join(order)},
    )


def _balanced(passed: list[tuple[tuple[int, tuple[str, ...], int], Oligo]], genes: int) -> list[list[Oligo]]:
    """With the same number of oligos for each subset of a gene's readouts."""
    counts: list[Counter[tuple[str, ...]]] = [Counter() for _ in range(genes)]
    for (gene, subset, _), _ in passed:
        counts[gene][subset] += 1
    kept: list[list[Oligo]] = [[] for _ in range(genes)]
    used = Counter[tuple[int, tuple[str, ...]]]()
    for (gene, subset, subsets), oligo in passed:
        if len(counts[gene]) == subsets and used[gene, subset] < min(counts[gene].values()):
            used[gene, subset] += 1
            kept[gene].append(oligo)
    return kept
