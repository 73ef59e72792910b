"""The target sites of a gene: which windows of its transcript pass the rules, and which of those to use."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genepanel.probes import bases as sequence
from genepanel.probes.bases import UNKNOWN, complementary_kmers, kmers, window_sums, windows_with
from genepanel.probes.chemistry import SiteRules
from genepanel.probes.index import STRUCTURAL_RUN, SeedIndex
from genepanel.probes.transcripts import CODING, Transcriptome
from genepanel.runners import Tick

OTHER_GENES = "other genes"
RULES = (
    "GC content",
    "melting temperature",
    "runs of one base",
    "self-complementarity",
    "repeats",
    "rRNA or tRNA",
    OTHER_GENES,
)
ISOFORM_SHARES = (0.99, 0.5, 0.0)  # sites are taken from each tier in turn
HARMLESS = 0.05  # another gene's expression, as a share of the target's
WITH_SPARES = 1.25  # assembly drops a few sites
BASES_AT_ONCE = 300_000


@dataclass(frozen=True)
class GeneSites:
    """Arrays have an entry for each place at which a site could start."""

    gene: int
    transcript: str
    bases: np.ndarray
    rules: SiteRules
    broken: dict[str, np.ndarray]
    """By rule."""
    faintly_shared: np.ndarray
    """Whether a gene that is hardly expressed matches it."""
    rivals: np.ndarray
    """The expressed gene that matches it best, or -1."""
    isoform_shares: np.ndarray

    @cached_property
    def chosen(self) -> np.ndarray:
        return self.choose()

    def choose(self, ignored: str | None = None) -> np.ndarray:
        """The starts of the sites to use, in order. One rule may be `ignored`.

        Only a gene with too few sites takes those that a faint gene shares, and then those that overlap.
        """
        rules, taken = self.rules, np.zeros(0, int)
        passing = ~np.any([broken for rule, broken in self.broken.items() if rule != ignored], 0)
        clean, apart = passing & ~self.faintly_shared, rules.span + rules.spacing
        tiers = [(clean & (self.isoform_shares >= share), apart, rules.wanted) for share in ISOFORM_SHARES]
        overlaps = dict.fromkeys([rules.max_overlap // 2, rules.max_overlap])
        enough = min(rules.wanted, round(rules.fewest * WITH_SPARES))
        tiers += [(own, apart - overlap, enough) for own in (clean, passing) for overlap in (0, *overlaps)]
        for flags, step, goal in tiers:
            if len(taken) < goal:
                taken = _add_sites(taken, flags, step, goal)
        # Sites that were placed first can block more than they give.
        if len(taken) < rules.fewest:
            return max(taken, _add_sites(taken[:0], passing, apart - rules.max_overlap, enough), key=len)
        return taken

    @cached_property
    def paralogues(self) -> list[int]:
        """The genes that spoil sites which pass all other rules, the worst first."""
        others = np.any([broken for rule, broken in self.broken.items() if rule != OTHER_GENES], 0)
        counts = Counter(self.rivals[~others & (self.rivals >= 0)].tolist())
        return [gene for gene, count in counts.most_common(3) if count >= max(counts.values()) / 5]

    @cached_property
    def if_relaxed(self) -> dict[str, int]:
        """For each rule that costs the gene sites, how many it would have without that rule. The best comes first."""
        counts = {rule: len(self.choose(rule)) for rule, broken in self.broken.items() if broken.any()}
        return {
            rule: count for rule, count in sorted(counts.items(), key=lambda item: -item[1]) if count > len(self.chosen)
        }


def _add_sites(taken: np.ndarray, flags: np.ndarray, step: int, goal: int) -> np.ndarray:
    """As many as fit `step` apart. Of more than the goal needs, an even spread."""
    blocked = np.zeros(len(flags) + step, bool)
    blocked[taken + step - 1] = True
    free = np.flatnonzero(flags & (window_sums(blocked, 2 * step - 1)[: len(flags)] == 0))
    following, places, place = np.searchsorted(free, free + step).tolist(), [], 0
    while place < len(free):
        places.append(place)
        place = following[place]
    count = min(len(places), goal - len(taken))
    return np.union1d(taken, free[places][((np.arange(count) + 0.5) * len(places) / max(count, 1)).astype(int)])


@dataclass(frozen=True)
class SiteFinder:
    index: SeedIndex
    rules: SiteRules
    expression: np.ndarray | None = None
    """For each gene of the transcriptome, its level in the reference. NaN where that is not known."""

    def find(self, genes: Sequence[int], tick: Tick) -> Iterator[GeneSites]:
        """Genes are screened in batches, as one pass over many costs little more than over one."""
        batch, size = [], 0
        for done, gene in enumerate(genes, 1):
            batch.append((gene, *_lead_transcript(self.index.transcriptome, gene, self.rules.length)))
            if (size := size + len(batch[-1][2])) >= BASES_AT_ONCE or done == len(genes):
                yield from self._screen(batch)
                batch, size = [], 0
                tick(done / len(genes))

    def rivals(self, query: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each window: the expressed gene that matches it best, or -1; and whether a faint gene matches it."""
        best, faint, genes = np.full(len(query), -1), np.zeros(len(query), bool), len(self.index.transcriptome.genes)
        for found in self.index.matches(query, owners, self.rules.length, self.rules.identity):
            harmless = np.zeros(len(found.genes), bool)
            if self.expression is not None:
                harmless = self.expression[found.genes] < HARMLESS * self.expression[owners[found.windows]]
            faint[found.windows[harmless]] = True
            np.maximum.at(
                best, found.windows[~harmless], (found.identical.astype(int) * genes + found.genes)[~harmless]
            )
        return np.where(best < 0, -1, best % genes), faint

    def _screen(self, batch: list[tuple[int, str, np.ndarray, np.ndarray]]) -> Iterator[GeneSites]:
        rules, length, lengths = self.rules, self.rules.length, np.array([len(bases) + 1 for _, _, bases, _ in batch])
        query = np.concatenate([np.append(bases, np.uint8(UNKNOWN)) for _, _, bases, _ in batch])
        rivals, faint = self.rivals(query, np.repeat([gene for gene, *_ in batch], lengths))
        gc, melting = sequence.gc_percent(query, length), sequence.melting_temperatures(query, length)
        flags = (
            (gc < rules.min_gc) | (gc > rules.max_gc) | windows_with(query == UNKNOWN, length),
            (melting < rules.min_tm) | (melting > rules.max_tm),
            sequence.has_run(query, length, rules.max_run + 1),
            sequence.is_self_complementary(query, length, rules.max_stem + 1),
            self.index.repeats(query, length),
            self.index.structural(query, length),
            rivals >= 0,
        )
        for (gene, transcript, bases, shares), start in zip(batch, lengths.cumsum() - lengths, strict=True):
            count = max(0, len(bases) - rules.span + 1)
            arms, own_arms = (np.add.outer(first + np.array(rules.arms), np.arange(count)) for first in (start, 0))
            broken = {rule: own[arms].any(0) for rule, own in zip(RULES, flags, strict=True)}
            broken["repeats"] |= _is_repeated(bases, length)[own_arms].any(0)
            broken["self-complementarity"] |= _pairs_with_another_site(bases, length)[own_arms].any(0)
            yield GeneSites(
                gene, transcript, bases, rules, broken, faint[arms].any(0), rivals[arms].max(0), shares[own_arms].min(0)
            )


def _lead_transcript(transcriptome: Transcriptome, gene: int, length: int) -> tuple[str, np.ndarray, np.ndarray]:
    """The main isoform that has most in common with the others, and the share of them that has each window.

    Main isoforms are the coding ones if there are any, and of those the curated ones.
    """
    rows = transcriptome.transcripts_of(gene)
    isoforms = list(zip(*(rows[column].tolist() for column in ("transcript", "biotype", "start", "stop")), strict=True))
    standings = [(biotype in CODING, not name.startswith(("XM_", "XR_"))) for name, biotype, _, _ in isoforms]
    main = [
        (name, transcriptome.bases[start:stop])
        for (name, _, start, stop), own in zip(isoforms, standings, strict=True)
        if own == max(standings)
    ]
    if len(main) == 1:
        return *main[0], np.ones(len(main[0][1]))
    words = [kmers(bases, length) for _, bases in main]
    _, places, counts = np.unique(np.concatenate(words), return_inverse=True, return_counts=True)
    shares = np.split((counts[places] / len(main)).clip(max=1), np.cumsum(list(map(len, words)))[:-1])
    best = int(np.argmax([own.sum() for own in shares]))
    return *main[best], shares[best]


def _is_repeated(bases: np.ndarray, length: int) -> np.ndarray:
    ordered = np.sort(words := kmers(bases, length))
    return np.isin(words, ordered[1:][np.diff(ordered) == 0])


def _pairs_with_another_site(bases: np.ndarray, length: int) -> np.ndarray:
    """Two probes of one gene would then bind each other."""
    complete = max(0, len(bases) - STRUCTURAL_RUN + 1)
    words, complements = kmers(bases, STRUCTURAL_RUN), np.sort(complementary_kmers(bases, STRUCTURAL_RUN)[:complete])
    found = np.append(complements, np.uint32(2**32 - 1))[np.searchsorted(complements, words)] == words
    return windows_with(found, length, STRUCTURAL_RUN)
