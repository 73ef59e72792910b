"""An oligo to order, and the screen of the joints that assembly makes in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from genepanel.probes.bases import decode, encode, reverse_complement
from genepanel.probes.index import STRUCTURAL_RUN
from genepanel.probes.sites import GeneSites, SiteFinder

INTO_THE_TARGET = 5  # bases. A window with fewer is the lab's own sequence, which no layout changes.


@dataclass(frozen=True)
class Oligo:
    sites: GeneSites
    start: int
    """The position of its target in the transcript, from 0."""
    before: str = ""
    """What stands 5′ of the part that binds."""
    after: str = ""
    details: dict[str, str | int] = field(default_factory=dict)

    @property
    def target(self) -> str:
        return decode(self.sites.bases[self.start : self.start + self.sites.rules.length])

    @property
    def sequence(self) -> str:
        return self.before + reverse_complement(self.target) + self.after


def _binds_elsewhere(oligos: Sequence[Oligo], finder: SiteFinder) -> np.ndarray:
    """Whether a stretch across a joint of each oligo matches another gene, an rRNA or a tRNA."""
    length, wanted = finder.rules.length, [reverse_complement(oligo.sequence) + "N" for oligo in oligos]
    sizes = np.array(list(map(len, wanted)))
    query, owners = encode("".join(wanted)), np.repeat([oligo.sites.gene for oligo in oligos], sizes)
    found = finder.rivals(query, owners)[0] >= 0
    # A short match can lie wholly in the lab's own sequence, so it is sought by where it starts.
    structural = finder.index.structural(query, STRUCTURAL_RUN)
    starts, bad = sizes.cumsum() - sizes + [len(oligo.after) for oligo in oligos], []
    for oligo, start in zip(oligos, starts.tolist(), strict=True):
        first, last = start - len(oligo.after), start + length + len(oligo.before)
        near = found[
            max(first, start - length + INTO_THE_TARGET) : min(last - length, start + length - INTO_THE_TARGET) + 1
        ]
        short = structural[max(first, start - STRUCTURAL_RUN + INTO_THE_TARGET) : start + length - INTO_THE_TARGET + 1]
        bad.append(near.any() or short.any())
    return np.array(bad, bool)


def first_that_pass(
    layouts: Sequence[Sequence[Oligo]], finder: SiteFinder, is_sound: Callable[[Oligo], bool] = lambda _: True
) -> list[Oligo | None]:
    """For each site, the first of its layouts that passes the screen, or None."""
    passed: list[Oligo | None] = [None] * len(layouts)
    for attempt in range(max(map(len, layouts), default=0)):
        if waiting := [place for place, own in enumerate(layouts) if passed[place] is None and attempt < len(own)]:
            tried = [layouts[place][attempt] for place in waiting]
            for place, oligo, bad in zip(waiting, tried, _binds_elsewhere(tried, finder), strict=True):
                passed[place] = oligo if is_sound(oligo) and not bad else None
    return passed
