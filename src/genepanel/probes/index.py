"""Finding where other genes match a sequence, exactly or nearly.

Every short seed of the transcriptome is indexed. A seed that two genes share is first judged by the bases on its sides,
and the few that pass are compared base by base. Gaps are not allowed for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from genepanel.probes.bases import UNKNOWN, kmers, window_sums, windows_with
from genepanel.probes.transcripts import MARGIN, Transcriptome

SEEDS_PER_KEY, SHORTEST_SEED, LONGEST_SEED = 8, 8, 12
FLANK, FLANK_MISMATCHES = 13, 4
STRIDE = 16  # one comparison serves all seeds of a match that lie this close
EXACT_RUN = 20  # bases in a row, which bind whatever the rest is
REPEAT_FOLD, FEWEST_REPEATS = 40, 500  # a seed that is so much commoner than the average one lies in a repeat
STRUCTURAL_RUN = 15  # bases in common with an rRNA or a tRNA
HITS_AT_ONCE, COMPARED_AT_ONCE = 2_000_000, 100_000


@dataclass(frozen=True)
class Matches:
    """A row for each window of a query that another gene matches."""

    windows: np.ndarray
    genes: np.ndarray
    identical: np.ndarray
    """Bases."""


@dataclass(frozen=True)
class SeedIndex:
    transcriptome: Transcriptome
    positions: np.ndarray
    """The positions of all seeds, sorted by their bases. What a gene's isoforms share is there once."""
    offsets: np.ndarray
    """For each possible seed, where its positions start."""

    @classmethod
    def build(cls, transcriptome: Transcriptome) -> "SeedIndex":
        bases, starts = transcriptome.bases, transcriptome.gene_starts
        seed = int(np.clip(round(np.log2(len(bases) / SEEDS_PER_KEY) / 2), SHORTEST_SEED, LONGEST_SEED))
        entries, filled, side = np.empty(len(bases), np.uint64), 0, (32 - seed) // 2
        for start, stop, isoforms in zip(
            starts[:-1], starts[1:], np.diff(transcriptome.first_transcripts), strict=True
        ):
            contexts = kmers(bases[start - side : stop + 32], 32)[: stop - start]
            places = np.flatnonzero(window_sums(bases[start:stop] == UNKNOWN, seed) == 0)
            if isoforms > 1:
                places = places[_one_of_each(contexts[places])]
            keys = contexts[places] >> 2 * (32 - side - seed) & 4**seed - 1
            entries[filled : (filled := filled + len(places))] = keys << 32 | (start + places).astype(np.uint64)
        entries = entries[:filled]
        entries.sort()
        offsets = np.searchsorted(entries, np.arange(4**seed + 1, dtype=np.uint64) << 32)
        return cls(transcriptome, entries.astype(np.uint32), offsets.astype(np.uint32))

    @property
    def seed(self) -> int:
        return (len(self.offsets) - 1).bit_length() // 2

    def repeats(self, query: np.ndarray, length: int) -> np.ndarray:
        """Flags the windows that hold a seed which is too common to follow up."""
        return windows_with(self._ranges(query)[1] > self._most_hits, length, self.seed)

    def structural(self, query: np.ndarray, length: int) -> np.ndarray:
        """Flags the windows that match an rRNA or a tRNA, which outnumber any other transcript."""
        words, known = kmers(query, STRUCTURAL_RUN), self.structural_words
        found = np.append(known, np.uint32(2**32 - 1))[np.searchsorted(known, words)] == words
        return windows_with(found & (window_sums(query == UNKNOWN, STRUCTURAL_RUN) == 0), length, STRUCTURAL_RUN)

    def matches(self, query: np.ndarray, owners: np.ndarray, length: int, identity: float) -> Iterator[Matches]:
        """`owners` gives each base of the query its own gene, whose transcripts do not count."""
        needed, reach = int(np.ceil(identity * length - 1e-9)), length + STRIDE
        padded = np.pad(np.where(query == UNKNOWN, UNKNOWN + 1, query), MARGIN, constant_values=UNKNOWN + 1)
        ours, theirs = (sliding_window_view(bases, 2 * reach) for bases in (padded, self.transcriptome.bases))
        for places, positions in self._promising(query):
            genes = self.transcriptome.genes_at(positions)
            foreign = np.flatnonzero(genes != owners[places])
            diagonals = (positions - places)[foreign] << 28 | places[foreign] // STRIDE
            distinct = foreign[_one_of_each(diagonals)]
            for some in np.array_split(distinct, 1 + len(distinct) // COMPARED_AT_ONCE):
                equal = ours[places[some] + MARGIN - reach] == theirs[positions[some] - reach]
                sums = np.zeros((len(some), 2 * reach + 1), np.int8)
                np.cumsum(equal, 1, out=sums[:, 1:], dtype=np.int8)
                identical = sums[:, length:] - sums[:, :-length]
                close = np.flatnonzero(identical.max(1, initial=0) >= min(needed, EXACT_RUN))
                runs = sums[close, EXACT_RUN:] - sums[close, :-EXACT_RUN] == EXACT_RUN
                binds = sliding_window_view(runs, length - EXACT_RUN + 1, 1).any(2) | (identical[close] >= needed)
                rows, shifts = np.nonzero(binds)
                windows, rows = places[some][close[rows]] - reach + shifts, close[rows]
                inside = (windows >= 0) & (windows < len(query))
                yield Matches(windows[inside], genes[some][rows][inside], identical[rows, shifts][inside])

    @cached_property
    def structural_words(self) -> np.ndarray:
        words = [
            kmers(own, STRUCTURAL_RUN)[: max(0, len(own) - STRUCTURAL_RUN + 1)]
            for own in self.transcriptome.structural_rna()
        ]
        return np.unique(np.concatenate([np.zeros(0, np.uint32), *words]))

    @property
    def _most_hits(self) -> int:
        return max(FEWEST_REPEATS, REPEAT_FOLD * len(self.positions) // len(self.offsets))

    def _ranges(self, query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each seed of the query, where its hits start in `positions`, and how many there are."""
        keys = kmers(query, self.seed)
        first = self.offsets[keys].astype(np.int64)
        return first, np.where(window_sums(query == UNKNOWN, self.seed) > 0, 0, self.offsets[keys + 1] - first)

    def _promising(self, query: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places in the query and positions in the transcriptome of the shared seeds whose sides agree too."""
        first, hits = self._ranges(query)
        hits[hits > self._most_hits] = 0
        flanks, ends = kmers(np.pad(query, (FLANK, self.seed)), FLANK), hits.cumsum()
        cuts = np.searchsorted(ends, np.arange(HITS_AT_ONCE, ends[-1], HITS_AT_ONCE))
        for some in np.split(np.arange(len(query)), cuts):
            own = hits[some]
            places = some.repeat(own)
            positions = self.positions[(first[some] - own.cumsum() + own).repeat(own) + np.arange(len(places))].astype(
                np.int64
            )
            left = _mismatches(flanks[some].repeat(own), self._flanks_at(positions - FLANK))
            right = _mismatches(flanks[some + FLANK + self.seed].repeat(own), self._flanks_at(positions + self.seed))
            nearest = np.bitwise_count(left & 4**7 - 1) + np.bitwise_count(right >> 2 * 7)
            fewest = np.minimum(np.minimum(np.bitwise_count(left), np.bitwise_count(right)), nearest)
            kept = np.flatnonzero(fewest <= FLANK_MISMATCHES)
            yield places[kept], positions[kept]

    def _flanks_at(self, positions: np.ndarray) -> np.ndarray:
        return self._packed[positions >> 2] << (2 * (positions & 3)).astype(np.uint32) >> 2 * (16 - FLANK)

    @cached_property
    def _packed(self) -> np.ndarray:
        """The 16 bases from every fourth position."""
        bases = self.transcriptome.bases
        quarters = [bases[place : len(bases) // 4 * 4 : 4] & 3 for place in range(4)]
        packed = quarters[0] << 6 | quarters[1] << 4 | quarters[2] << 2 | quarters[3]
        return np.ndarray(len(packed) - 3, ">u4", packed, strides=1).astype(np.uint32)


def _mismatches(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """With one bit set for each base that differs."""
    differences = first ^ second
    return (differences | differences >> 1) & 0x55555555


def _one_of_each(values: np.ndarray) -> np.ndarray:
    """A place of each distinct value. np.unique would need a stable sort, which is several times slower."""
    order = np.argsort(values)
    return order[np.append(True, np.diff(values[order]) != 0)[: len(order)]]
